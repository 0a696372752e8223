"""How long each variant took. A captured record does not say, so CloudWatch is asked."""

import math
import time
from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from decision_client.connections.failures import aws_errors
from decision_lab.captures.span import DAY, HOUR

_SHARES = {"p50": 0.5, "p95": 0.95}


class Durations(Counter[float]):
    """A histogram of seconds, rounded to three digits so that it stays small."""

    def add(self, seconds: float | None) -> None:
        if seconds is not None and math.isfinite(seconds):
            self[float(f"{seconds:.3g}")] += 1

    def percentiles(self) -> dict[str, float]:
        values = sorted(self)
        ranks = list(accumulate(self[value] for value in values))
        found = {name: values[bisect_left(ranks, p * ranks[-1])] for name, p in _SHARES.items()}
        return found | {"count": ranks[-1]}


def measured_by_sagemaker(
    cloudwatch: Any, endpoint: str, variant: str, first: float, last: float
) -> dict[str, Any]:
    """A variant's server errors and latency, over all its requests, whether captured or not."""
    # CloudWatch keeps older figures in coarser steps.
    age = time.time() - first
    step = 60 if age < 14 * DAY else 300 if age < 62 * DAY else HOUR
    start, end = int(first // step * step), int((last // step + 1) * step)

    def point(metric: str, **statistics: list[str]) -> dict[str, Any]:
        with aws_errors("cloudwatch:GetMetricStatistics"):
            points = cloudwatch.get_metric_statistics(
                Namespace="AWS/SageMaker",
                MetricName=metric,
                Dimensions=[
                    {"Name": "EndpointName", "Value": endpoint},
                    {"Name": "VariantName", "Value": variant},
                ],
                StartTime=datetime.fromtimestamp(start, UTC),
                EndTime=datetime.fromtimestamp(end, UTC),
                Period=end - start,
                **statistics,
            )["Datapoints"]
        return dict(points[0]) if points else {}

    errors = point("Invocation5XXErrors", Statistics=["Sum"]).get("Sum")
    latency = point("ModelLatency", ExtendedStatistics=list(_SHARES)).get("ExtendedStatistics")
    return {
        "server_errors": None if errors is None else int(errors),
        "latency": latency and {name: latency[name] / 1e6 for name in _SHARES},
    }
