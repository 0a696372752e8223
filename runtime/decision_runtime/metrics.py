"""CloudWatch metrics, written in batches as embedded metric format (EMF) lines."""

import asyncio
import time
from collections import Counter, defaultdict

from decision_core.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from decision_runtime.errors import RequestError, TooSlow, Unavailable
from decision_runtime.logs import write_line
from decision_runtime.usage import Usage

FLUSH_SECONDS = 10
_MAX_VALUES = 100  # EMF's limit for one metric in one line
_UNITS = {
    Metric.FIRST_MODEL_TIME: "Milliseconds",
    Metric.QUEUE_TIME: "Milliseconds",
    Metric.TOP_PROBABILITY: "None",
}


class Metrics:
    def __init__(self, endpoint_name: str) -> None:
        self._endpoint_name = endpoint_name
        self._counts: Counter[Metric] = Counter()
        self._samples: defaultdict[Metric, list[float]] = defaultdict(list)

    def count(self, metric: Metric, amount: int = 1) -> None:
        self._counts[metric] += amount

    def observe(self, metric: Metric, value: float) -> None:
        self._samples[metric].append(round(value, 4))
        if len(self._samples[metric]) == _MAX_VALUES:
            self.flush()

    def record(self, usage: Usage) -> None:
        if decisions := len(usage.top_probabilities) + usage.rankings:
            self.count(Metric.DECISIONS, decisions)
            self.count(Metric.REVIEWS, usage.reviews)
            self.count(Metric.TOKENS_EVALUATED, usage.evaluated_tokens)
            self.count(Metric.TOKENS_REUSED, usage.reused_tokens)
        if usage.fallbacks is not None:
            self.count(Metric.FALLBACKS, usage.fallbacks)
        if usage.first_model_seconds is not None:
            self.observe(Metric.FIRST_MODEL_TIME, 1000 * usage.first_model_seconds)
        if usage.queue_seconds is not None:
            self.observe(Metric.QUEUE_TIME, 1000 * usage.queue_seconds)
        for probability in usage.top_probabilities:
            self.observe(Metric.TOP_PROBABILITY, probability)

    def record_error(self, error: RequestError) -> None:
        if isinstance(error, Unavailable | TooSlow):
            self.count(Metric.REFUSALS)
        elif error.status >= 500:
            self.count(Metric.FAULTS)

    def flush(self) -> None:
        values: dict[Metric, object] = {**self._counts, **self._samples}
        if not values:
            return
        self._counts, self._samples = Counter(), defaultdict(list)
        directive = {
            "Namespace": METRIC_NAMESPACE,
            "Dimensions": [[METRIC_DIMENSION]],
            "Metrics": [{"Name": name, "Unit": _UNITS.get(name, "Count")} for name in values],
        }
        write_line(
            {
                "_aws": {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [directive]},
                METRIC_DIMENSION: self._endpoint_name,
                **{str(name): value for name, value in values.items()},
            }
        )

    async def flush_forever(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            self.flush()
