"""What a decision endpoint offers beyond any endpoint, whether this app deploys it or not."""

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from decision_cdk.endpoints.endpoint import VARIANT_NAME, Endpoint
from decision_cdk.endpoints.mode import EndpointMode
from decision_core.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric


class DecisionEndpointBase(Endpoint):
    """The metrics that the runtime writes to its log. `DecisionEndpoint.from_*` returns one."""

    @staticmethod
    def from_endpoint_name(
        scope: Construct,
        construct_id: str,
        endpoint_name: str,
        *,
        variant_name: str = VARIANT_NAME,
        mode: EndpointMode = EndpointMode.REAL_TIME,
    ) -> "DecisionEndpointBase":
        """A decision endpoint in the account and region of the stack."""
        return DecisionEndpointBase(scope, construct_id)._import_name(
            endpoint_name, variant_name, mode
        )

    @staticmethod
    def from_endpoint_arn(
        scope: Construct,
        construct_id: str,
        endpoint_arn: str,
        *,
        variant_name: str = VARIANT_NAME,
        mode: EndpointMode = EndpointMode.REAL_TIME,
    ) -> "DecisionEndpointBase":
        """Metrics need the name's true case, which an ARN may have lost."""
        return DecisionEndpointBase(scope, construct_id)._import_arn(
            endpoint_arn, variant_name, mode
        )

    def metric_decisions(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Questions answered. One request may hold many."""
        return self._runtime_metric(Metric.DECISIONS, statistic, period)

    def metric_queue_time(
        self, *, statistic: str = "p95", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Milliseconds that a request waited for a slot."""
        return self._runtime_metric(Metric.QUEUE_TIME, statistic, period)

    def metric_tokens_evaluated(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Prompt tokens that the engine computed."""
        return self._runtime_metric(Metric.TOKENS_EVALUATED, statistic, period)

    def metric_tokens_reused(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Prompt tokens taken from a saved prefix. Always 0 for a native model."""
        return self._runtime_metric(Metric.TOKENS_REUSED, statistic, period)

    def metric_refusals(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Requests turned away because the instance was too busy, too slow or not ready."""
        return self._runtime_metric(Metric.REFUSALS, statistic, period)

    def metric_reviews(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Answers flagged for a person, as they fell below a calibration's threshold."""
        return self._runtime_metric(Metric.REVIEWS, statistic, period)

    def metric_faults(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Requests that failed in the runtime or the engine."""
        return self._runtime_metric(Metric.FAULTS, statistic, period)

    def metric_top_probability(
        self, *, statistic: str = "Average", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """The probability of each decision's best option. A fall suggests that inputs drifted."""
        return self._runtime_metric(Metric.TOP_PROBABILITY, statistic, period)

    def metric_engine_restarts(
        self, *, statistic: str = "Sum", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """Times that a crashed or hung engine was started again."""
        return self._runtime_metric(Metric.ENGINE_RESTARTS, statistic, period)

    def metric_token_reuse(self, *, period: Duration | None = None) -> cloudwatch.MathExpression:
        """The percentage of prompt tokens that were reused."""
        # The expressions of one graph share their ids, so each endpoint needs its own.
        reused, evaluated = (f"{name}_{self.node.addr[-8:]}" for name in ("reused", "evaluated"))
        return cloudwatch.MathExpression(
            expression=f"100 * {reused} / ({reused} + {evaluated})",
            using_metrics={
                reused: self.metric_tokens_reused(period=period),
                evaluated: self.metric_tokens_evaluated(period=period),
            },
            label="Tokens reused (%)",
            period=period or Duration.minutes(1),
        )

    def metric_review_rate(self, *, period: Duration | None = None) -> cloudwatch.MathExpression:
        """The percentage of answers that were flagged for review."""
        reviews, decisions = (f"{name}_{self.node.addr[-8:]}" for name in ("reviews", "answers"))
        return cloudwatch.MathExpression(
            expression=f"100 * FILL({reviews}, 0) / {decisions}",
            using_metrics={
                reviews: self.metric_reviews(period=period),
                decisions: self.metric_decisions(period=period),
            },
            label="Answers flagged for review (%)",
            period=period or Duration.minutes(1),
        )

    def _runtime_metric(
        self, metric: Metric, statistic: str, period: Duration | None
    ) -> cloudwatch.Metric:
        dimensions = {METRIC_DIMENSION: self.physical_name}
        return self._metric(METRIC_NAMESPACE, metric.value, dimensions, statistic, period)
