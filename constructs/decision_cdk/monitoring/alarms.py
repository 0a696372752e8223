"""Alarms on an endpoint's health. A caller's bad request trips none of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from constructs import Construct

from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._validation import Problems
from decision_cdk.interface.decision_base import DecisionEndpointBase
from decision_cdk.interface.endpoint import VARIANT_NAME, Endpoint
from decision_cdk.interface.metrics import EndpointMode
from decision_cdk.monitoring.notifications import Notifications

# Longer than a new instance takes to start, so a peak that scaling absorbs raises no alarm.
_SUSTAINED = (15, 20)
_DEFAULT_QUEUE_SECONDS = 1800
_BUSY_SHARE = 0.8
_ROLLBACK_MINUTES = (2, 3)


@dataclass(frozen=True, kw_only=True)
class Alarms:
    """The thresholds of an endpoint's alarms, and the topic that they notify.

    An update is rolled back at the same `error_percent` and `latency`.
    """

    topic: sns.ITopic | None = None
    """An SNS topic that is notified when an alarm fires or clears. Default: nobody is notified."""
    error_percent: float = 1
    """The share of requests that may fail through no fault of the caller. Default: 1."""
    latency: Duration | None = None
    """For the 95th percentile. Default: three quarters of a request's limit, so 45 s of 60.

    For a trained model that callers wait for, and that has no slower fallback, it is 5 s.
    """
    concurrent_requests: float | None = None
    """Requests in flight on one instance. Default: twice the slots, or twice a higher target."""
    queue_age: Duration | None = None
    """How long a request may wait in an asynchronous endpoint's queue. Default: 30 minutes."""
    review_percent: float | None = None
    """The share of answers that a calibration may flag for review. Default: no such alarm."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_percent("error_percent", self.error_percent)
        if self.review_percent is not None:
            problems.check_percent("review_percent", self.review_percent)
        for prop in ("latency", "queue_age"):
            _check_duration(problems, prop, getattr(self, prop))
        problems.check_positive("concurrent_requests", self.concurrent_requests)
        problems.check_not_text("topic", self.topic, "sns.Topic.from_topic_arn")
        problems.raise_if_any("Alarms")

    def latency_seconds(self, request_seconds: float) -> float:
        return self.latency.to_milliseconds() / 1000 if self.latency else 0.75 * request_seconds


def _check_duration(problems: Problems, prop: str, value: object) -> None:
    if value is None or not problems.check_known(prop, value, "a fixed Duration"):
        return
    if not isinstance(value, Duration):
        problems.add(f"{prop} ({value!r}) is not a Duration; write it like Duration.seconds(5)")
    elif value.to_milliseconds() == 0:
        problems.add(f"{prop} ({value.to_human_string()}) is not valid; use a Duration above 0")


class EndpointAlarms(Construct):
    """The alarms of one endpoint that are meant for people."""

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        settings: Alarms,
        log_group_name: str,
        full_load: float,
        request_seconds: float,
        flags_reviews: bool,
    ) -> None:
        """
        :param endpoint: What is watched.
        :param settings: The thresholds and the topic.
        :param log_group_name: Where the alarms' descriptions send their reader.
        :param full_load: The number of requests in flight that is normal for a busy instance.
        :param request_seconds: How long SageMaker waits for an answer.
        :param flags_reviews: Whether the endpoint flags answers for review.
        """
        super().__init__(endpoint, "Alarms")
        Notifications.shared(self).add(endpoint, self, settings.topic)
        name = title_of(endpoint)

        self.errors = threshold_alarm(
            self,
            "Errors",
            fault_percent(endpoint.mode, lambda name, stat: endpoint.metric(name, statistic=stat)),
            threshold=settings.error_percent,
            periods=(3, 5),
            description=f"Over {settings.error_percent:g}% of the requests to {name} fail or time "
            f"out; callers' 4xx are not counted. Read the log group {log_group_name}. If requests "
            "are refused as busy, add instances. If a deploy came just before, roll it back.",
        )
        seconds = settings.latency_seconds(request_seconds)
        self.latency = threshold_alarm(
            self,
            "Latency",
            endpoint.metric_model_latency(statistic="p95"),
            threshold=round(seconds * 1_000_000),  # the metric is in microseconds
            periods=(3, 5),
            description=f"Over 5% of the requests to {name} take more than {seconds:g} s. If many "
            "are in flight, add instances. Otherwise shorten the prompts, or move to a larger or "
            "a GPU instance type.",
        )
        self.saturation = self._saturation(endpoint, settings, full_load)
        self.reviews: cloudwatch.Alarm | None = None
        if flags_reviews and settings.review_percent is not None:
            assert isinstance(endpoint, DecisionEndpointBase)
            self.reviews = threshold_alarm(
                self,
                "Reviews",
                # One minute holds too few answers for a percentage.
                endpoint.metric_review_rate(period=Duration.minutes(15)),
                threshold=settings.review_percent,
                periods=(3, 4),
                description=f"Over {settings.review_percent:g}% of the answers of {name} are "
                "flagged for review, so its inputs may have drifted. Label a recent sample, score "
                "it with `decisions evaluate`, and run `decisions calibrate` again.",
            )
        if settings.topic is not None:
            action = actions.SnsAction(settings.topic)
            for alarm in filter(None, (self.errors, self.latency, self.saturation, self.reviews)):
                alarm.add_alarm_action(action)
                alarm.add_ok_action(action)

    def _saturation(
        self, endpoint: Endpoint, settings: Alarms, full_load: float
    ) -> cloudwatch.Alarm:
        periods = (3, 5)
        advice = (
            "Raise max_instances. If the fleet is below it, look in the scaling activities for a "
            "quota or capacity failure."
        )
        if endpoint.mode is EndpointMode.ASYNCHRONOUS:
            metric, age = endpoint.metric_queue_age(), settings.queue_age
            limit = age.to_milliseconds() / 1000 if age else _DEFAULT_QUEUE_SECONDS
            text = (
                f"A request to {endpoint.physical_name} has been queued for over {limit:g} s, and "
                f"expires after 6 hours. {advice}"
            )
        elif endpoint.mode is EndpointMode.SERVERLESS:
            # On average, because one request fills a small limit for a moment.
            metric, limit = endpoint.metric_concurrency_used(statistic="Average"), _BUSY_SHARE
            text = (
                f"{endpoint.physical_name} uses over {limit:.0%} of its concurrency, and SageMaker "
                "refuses requests beyond it. Raise max_concurrency, or move to an instance, which "
                "costs less at this load."
            )
        else:
            metric, periods = endpoint.metric_concurrent_requests(), _SUSTAINED
            limit = settings.concurrent_requests or 2 * full_load
            text = (
                f"An instance of {title_of(endpoint)} keeps having over {limit:g} requests in "
                f"flight, so they queue. {advice}"
            )
        return threshold_alarm(
            self, "Saturation", metric, threshold=limit, periods=periods, description=text
        )


def title_of(endpoint: Endpoint) -> str:
    name, variant = endpoint.physical_name, endpoint.variant_name
    return name if variant == VARIANT_NAME else f"{name}, variant {variant},"


def threshold_alarm(
    scope: Construct,
    construct_id: str,
    metric: cloudwatch.IMetric,
    *,
    threshold: float,
    periods: tuple[int, int],
    description: str,
    name: str | None = None,
) -> cloudwatch.Alarm:
    """Fires when the metric is above `threshold` in so many of the last so many periods."""
    breaching, out_of = periods
    return cloudwatch.Alarm(
        scope,
        construct_id,
        metric=metric,
        alarm_name=name,
        alarm_description=description,
        threshold=threshold,
        comparison_operator=cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
        datapoints_to_alarm=breaching,
        evaluation_periods=out_of,
        # An idle endpoint publishes nothing.
        treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
    )


def fault_percent(
    mode: EndpointMode, metric: Callable[[str, str], cloudwatch.Metric]
) -> cloudwatch.MathExpression:
    """`metric` takes a name and a statistic. Each of these, averaged, is a share of requests."""
    shares = {"server": metric("Invocation5XXErrors", "Average")}
    share = "server"
    if mode in (EndpointMode.REAL_TIME, EndpointMode.COMPONENT):
        # A dead or hung container sends no 5xx. Only InvocationModelErrors counts that, and it
        # counts 4xx too. FILL keeps the 5xx in view wherever SageMaker does not publish it.
        shares["failed"] = metric("InvocationModelErrors", "Average")
        shares["refused"] = metric("Invocation4XXErrors", "Average")
        share = "IF(FILL(failed, 0) - refused > server, FILL(failed, 0) - refused, server)"
    return cloudwatch.MathExpression(
        expression=f"100 * {share}",
        using_metrics=dict(shares),
        label="Failed requests (%)",
        period=Duration.minutes(1),
    )


class RollbackAlarms(Construct):
    """The alarms on which SageMaker rolls an update back.

    They watch only the new EndpointConfig, so a failing old fleet cannot block the update that
    fixes it. They name the endpoint in plain text, so that the Endpoint can depend on them.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        config_name: str,
        own_alarms: Sequence[cloudwatch.IAlarm],
        settings: Alarms,
        request_seconds: float,
        execution_policy: iam.Policy,
    ) -> None:
        super().__init__(endpoint, "Rollback")
        name, prefix = title_of(endpoint), f"{endpoint.physical_name}-rollback-"
        whose = "" if endpoint.variant_name == VARIANT_NAME else "candidate-"

        def of_new_fleet(metric_name: str, statistic: str) -> cloudwatch.Metric:
            metric = endpoint.metric(metric_name, statistic=statistic)
            dimensions = {**(metric.dimensions or {}), "EndpointConfigName": config_name}
            return metric.with_(dimensions_map=dimensions)

        # The config's name is in each alarm's, so a new fleet gets new alarms with a clean state.
        self.errors = threshold_alarm(
            self,
            "Errors",
            fault_percent(endpoint.mode, of_new_fleet),
            name=f"{prefix}{whose}errors-{config_name}",
            threshold=settings.error_percent,
            periods=_ROLLBACK_MINUTES,
            description=f"Over {settings.error_percent:g}% of the requests to the newest fleet of "
            f"{name} fail; callers' 4xx are not counted. During an update SageMaker rolls back by "
            "itself. Find the cause in the endpoint's log group before you deploy again.",
        )
        seconds = settings.latency_seconds(request_seconds)
        self.latency = threshold_alarm(
            self,
            "Latency",
            of_new_fleet("ModelLatency", "p95"),
            name=f"{prefix}{whose}latency-{config_name}",
            threshold=round(seconds * 1_000_000),
            periods=_ROLLBACK_MINUTES,
            description=f"Over 5% of the requests to the newest fleet of {name} take more than "
            f"{seconds:g} s. During an update SageMaker rolls back by itself. Deploy again with a "
            "faster instance type or model, or with a higher latency in Alarms.",
        )
        self.names = [a.alarm_name for a in (self.errors, self.latency, *own_alarms)]

        # A pattern covers the old fleet's alarms too, and makes the policy wait for none of them.
        ours = Stack.of(self).format_arn(service="cloudwatch", resource=f"alarm:{prefix}*")
        theirs = [
            # CloudWatch shows a composite alarm only to those who may see every alarm.
            "*" if isinstance(alarm, cloudwatch.CompositeAlarm) else alarm.alarm_arn
            for alarm in own_alarms
        ]
        execution_policy.add_statements(
            iam.PolicyStatement(actions=["cloudwatch:DescribeAlarms"], resources=[ours, *theirs])
        )
        acknowledge_wildcards(execution_policy, [ours], "Each fleet has its own rollback alarms.")
