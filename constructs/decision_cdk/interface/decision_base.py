"""What a decision endpoint offers beyond any endpoint, whether this app deploys it or not."""

from typing import Unpack

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from decision_cdk._validation import InvalidProps
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import GraphOptions, MetricMethod, metric_method
from decision_core.names import METRIC_NAMESPACE, Metric


class DecisionEndpointBase(Endpoint):
    """The metrics that the runtime writes to its log. `DecisionEndpoint.from_*` returns one."""

    runtime_metrics = frozenset(Metric)
    """The metrics that its container reports."""

    @staticmethod
    def _import_as() -> type["DecisionEndpointBase"]:
        return DecisionEndpointBase

    metric_decisions = metric_method(Metric.DECISIONS, "Sum", METRIC_NAMESPACE)
    """Questions answered. One request may hold many."""
    metric_queue_time = metric_method(Metric.QUEUE_TIME, "p95", METRIC_NAMESPACE)
    """Milliseconds that a request waited for a slot."""
    metric_tokens_evaluated = metric_method(Metric.TOKENS_EVALUATED, "Sum", METRIC_NAMESPACE)
    """Prompt tokens that the engine computed."""
    metric_tokens_reused = metric_method(Metric.TOKENS_REUSED, "Sum", METRIC_NAMESPACE)
    """Prompt tokens taken from a saved prefix. Always 0 for a native model."""
    metric_refusals = metric_method(Metric.REFUSALS, "Sum", METRIC_NAMESPACE)
    """Requests turned away because the instance was too busy, too slow or not ready."""
    metric_reviews = metric_method(Metric.REVIEWS, "Sum", METRIC_NAMESPACE)
    """Answers flagged for a person, as they fell below a calibration's threshold."""
    metric_fallbacks = metric_method(Metric.FALLBACKS, "Sum", METRIC_NAMESPACE)
    """Questions that the fallback answered."""
    metric_first_model_time = metric_method(Metric.FIRST_MODEL_TIME, "p95", METRIC_NAMESPACE)
    """Milliseconds until the first model had answered. Reported only beside a fallback."""
    metric_faults = metric_method(Metric.FAULTS, "Sum", METRIC_NAMESPACE)
    """Requests that failed in the runtime or the engine."""
    metric_top_probability = metric_method(Metric.TOP_PROBABILITY, "Average", METRIC_NAMESPACE)
    """The probability of each decision's best option. A fall suggests that inputs drifted."""
    metric_engine_restarts = metric_method(Metric.ENGINE_RESTARTS, "Sum", METRIC_NAMESPACE)
    """Times that a crashed or hung engine was started again."""

    def metric_token_reuse(
        self, *, period: Duration | None = None, **options: Unpack[GraphOptions]
    ) -> cloudwatch.MathExpression:
        """The percentage of prompt tokens that were reused."""
        parts = {"reused": self.metric_tokens_reused, "evaluated": self.metric_tokens_evaluated}
        share = self._percent("{0} / ({0} + {1})", parts, "Tokens reused (%)", period)
        return share.with_(**options)

    def metric_review_rate(
        self, *, period: Duration | None = None, **options: Unpack[GraphOptions]
    ) -> cloudwatch.MathExpression:
        """The percentage of answers that were flagged for review."""
        parts = {"reviews": self.metric_reviews, "answers": self.metric_decisions}
        share = self._percent("FILL({0}, 0) / {1}", parts, "Answers flagged for review (%)", period)
        return share.with_(**options)

    def metric_fallback_rate(
        self, *, period: Duration | None = None, **options: Unpack[GraphOptions]
    ) -> cloudwatch.MathExpression:
        """The percentage of answers that the fallback gave."""
        parts = {"fallbacks": self.metric_fallbacks, "decisions": self.metric_decisions}
        share = self._percent("FILL({0}, 0) / {1}", parts, "Answered by the fallback (%)", period)
        return share.with_(**options)

    def _percent(
        self, share: str, parts: dict[str, MetricMethod], label: str, period: Duration | None
    ) -> cloudwatch.MathExpression:
        # The expressions of one graph share their ids, so each endpoint needs its own.
        metrics = {f"{name}_{self.node.addr[-8:]}": of(period=period) for name, of in parts.items()}
        return cloudwatch.MathExpression(
            expression=f"100 * {share.format(*metrics)}",
            using_metrics=dict(metrics),
            label=label,
            period=period or Duration.minutes(1),
        )

    def _dimensions(self, namespace: str, name: str) -> dict[str, str]:
        if namespace == METRIC_NAMESPACE and name in set(Metric) - self.runtime_metrics:
            raise InvalidProps(
                f"{self.node.path}: this model's container does not report {name}; "
                "use SageMaker's metrics, such as metric_invocations"
            )
        return super()._dimensions(namespace, name)
