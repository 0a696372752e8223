"""Alarms on the health of an endpoint and its API. Each names the command to run next."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Annotations, Duration, Stack
from aws_cdk import aws_apigateway as apigateway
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
from decision_cdk.monitoring import expressions
from decision_cdk.monitoring.notifications import Notifications

# Longer than a new instance takes to start, so a peak that scaling absorbs raises no alarm.
_SUSTAINED = (15, 20)
_DEFAULT_QUEUE_SECONDS = 1800
_BUSY_SHARE = 0.8
_ROLLBACK_MINUTES = (2, 3)
# Two minutes are enough for it to fire. The hour is how far back it sees the old fleet.
_JUMP_MINUTES = (2, 60)
MAX_ROLLBACK_ALARMS = 10
_FAILURES = "logs --failures"


@dataclass(frozen=True, kw_only=True)
class Alarms:
    """The thresholds of an endpoint's alarms, and the topic that they notify.

    An update is rolled back at the same `error_percent` and `latency`, and if the share of
    refused requests rises by `client_error_percent` points.
    """

    topic: sns.ITopic | None = None
    """An SNS topic that is notified when an alarm fires or clears. Default: nobody is notified."""
    error_percent: float = 1
    """The share of requests that may fail through no fault of the caller. Default: 1."""
    latency: Duration | None = None
    """For the 95th percentile. Default: three quarters of a request's limit, so 45 s of 60.

    For a trained model that callers wait for it is 5 s, without the time that a fallback takes.
    """
    concurrent_requests: float | None = None
    """Requests in flight on one instance. Default: twice the slots, or twice a higher target."""
    queue_age: Duration | None = None
    """How long a request may wait in an asynchronous endpoint's queue. Default: 30 minutes."""
    review_percent: float | None = None
    """The share of answers that a calibration may flag for review. Default: no such alarm."""
    client_error_percent: float = 25
    """The share of requests that may be refused with a 4xx. Default: 25."""
    fallback_percent: float | None = 50
    """The share of answers that a fallback may give, or None for no such alarm. Default: 50."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_percent("error_percent", self.error_percent)
        problems.check_percent("client_error_percent", self.client_error_percent)
        for prop in ("review_percent", "fallback_percent"):
            if (percent := getattr(self, prop)) is not None:
                problems.check_percent(prop, percent)
        for prop in ("latency", "queue_age"):
            _check_duration(problems, prop, getattr(self, prop))
        problems.check_positive("concurrent_requests", self.concurrent_requests)
        problems.check_not_text("topic", self.topic, "sns.Topic.from_topic_arn")
        problems.raise_if_any("Alarms")


def _check_duration(problems: Problems, prop: str, value: object) -> None:
    if value is None or not problems.check_known(prop, value, "a fixed Duration"):
        return
    if not isinstance(value, Duration):
        problems.add(f"{prop} ({value!r}) is not a Duration; write it like Duration.seconds(5)")
    elif value.to_milliseconds() == 0:
        problems.add(f"{prop} ({value.to_human_string()}) is not valid; use a Duration above 0")


@dataclass(frozen=True)
class LatencyLimits:
    """In seconds, for the 95th percentile."""

    request: float
    first_model: float | None = None
    """The limit that the model would have without its fallback, if that is a stricter one."""


class EndpointAlarms(Construct):
    """The alarms of one endpoint that are meant for people."""

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        settings: Alarms,
        limits: LatencyLimits,
        full_load: float,
        flags_reviews: bool,
        watches_fallback: bool,
    ) -> None:
        """
        :param endpoint: What is watched.
        :param settings: The thresholds and the topic.
        :param limits: How long answers may take.
        :param full_load: The number of requests in flight that is normal for a busy instance.
        :param flags_reviews: Whether the endpoint flags answers for review.
        :param watches_fallback: Whether a second model answers what the first one should.
        """
        super().__init__(endpoint, "Alarms")
        self.settings = settings
        name, status, logs = _title(endpoint), _run("status", endpoint), _run(_FAILURES, endpoint)

        self.errors = _alarm(
            self,
            "Errors",
            expressions.failed_percent(endpoint),
            threshold=settings.error_percent,
            periods=(3, 5),
            description=f"Over {settings.error_percent:g}% of the requests to {name} fail or time "
            f"out; callers' 4xx are not counted. {logs} If requests are refused as busy, add "
            "instances. If a deploy came just before, roll it back.",
        )
        self.client_errors = _alarm(
            self,
            "ClientErrors",
            expressions.refused_percent(endpoint),
            threshold=settings.client_error_percent,
            periods=(2, 3),
            description=f"Over {settings.client_error_percent:g}% of the requests to {name} are "
            f"refused with a 4xx. {logs} If a deploy came just before, the model may not know what "
            "callers ask, so roll it back. Otherwise find the caller that changed.",
        )
        metric, threshold, too_slow = _latency(endpoint, limits)
        self.latency = _alarm(
            self,
            "Latency",
            metric,
            threshold=threshold,
            periods=(3, 5),
            description=f"Over 5% of the requests to {name} {too_slow}. {status} If many are in "
            "flight, add instances. Otherwise shorten the prompts, or move to a larger or a GPU "
            "instance type.",
        )
        self.saturation = self._saturation(endpoint, settings, full_load)
        self.reviews: cloudwatch.Alarm | None = None
        if flags_reviews and settings.review_percent is not None:
            assert isinstance(endpoint, DecisionEndpointBase)
            self.reviews = _alarm(
                self,
                "Reviews",
                # One minute holds too few answers for a percentage.
                endpoint.metric_review_rate(period=Duration.minutes(15)),
                threshold=settings.review_percent,
                periods=(3, 4),
                description=f"Over {settings.review_percent:g}% of the answers of {name} are "
                f"flagged for review, so its inputs may have drifted. {status} Label a recent "
                "sample, score it with `decisions evaluate`, and run `decisions calibrate` again.",
            )
        self.fallbacks: cloudwatch.Alarm | None = None
        if watches_fallback and settings.fallback_percent is not None:
            self.fallbacks = _alarm(
                self,
                "Fallbacks",
                expressions.fallback_percent(endpoint),
                threshold=settings.fallback_percent,
                periods=(2, 3),
                description=f"The fallback gives over {settings.fallback_percent:g}% of the "
                f"answers of {name} because the first model is unsure, or does not know what "
                f"callers ask. {status} Train it on today's questions, or raise fallback_percent.",
            )
        _notify(endpoint, self, settings.topic)

    def _saturation(
        self, endpoint: Endpoint, settings: Alarms, full_load: float
    ) -> cloudwatch.Alarm:
        periods = (3, 5)
        status = _run("status", endpoint)
        advice = (
            f"{status} Raise max_instances. If the fleet is below it, look in the scaling "
            "activities for a quota or capacity failure."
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
                f"refuses requests beyond it. {status} Raise max_concurrency, or move to an "
                "instance, which costs less at this load."
            )
        else:
            metric, periods = endpoint.metric_concurrent_requests(), _SUSTAINED
            limit = settings.concurrent_requests or 2 * full_load
            text = (
                f"An instance of {_title(endpoint)} keeps having over {limit:g} requests in "
                f"flight, so they queue. {advice}"
            )
        return _alarm(
            self, "Saturation", metric, threshold=limit, periods=periods, description=text
        )


class ApiAlarms(Construct):
    """An HTTPS API can fail while its endpoint is healthy, and no other alarm sees that."""

    def __init__(
        self,
        owner: Construct,
        *,
        api: apigateway.RestApi,
        endpoint: Endpoint,
        settings: Alarms,
        log_group_name: str,
    ) -> None:
        super().__init__(owner, "Alarms")
        # The API answers 503 for as long as an instance takes to start.
        sleeps = endpoint.mode in (EndpointMode.COMPONENT, EndpointMode.ASYNCHRONOUS)
        logs = f"decisions {_FAILURES} --group {log_group_name} --region {Stack.of(self).region}"
        self.errors = _alarm(
            self,
            "Errors",
            api.metric_server_error(statistic="Average", period=Duration.minutes(1)),
            threshold=settings.error_percent / 100,
            periods=_SUSTAINED if sleeps else (3, 5),
            description=f"The HTTPS API of {endpoint.physical_name} answers over "
            f"{settings.error_percent:g}% of its requests with a 5xx. Run `{logs}`. If it shows "
            f"nothing, Lambda may be throttling the API. {_run('status', endpoint)}",
        )
        _notify(owner, self, settings.topic)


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
        has_room: bool,
        settings: Alarms,
        limits: LatencyLimits,
        execution_policy: iam.Policy,
    ) -> None:
        """`has_room` says whether SageMaker would take a third alarm beside the user's own."""
        super().__init__(endpoint, "Rollback")
        prefix = f"{endpoint.physical_name}-rollback-"
        whose = "" if endpoint.variant_name == VARIANT_NAME else "candidate-"
        fleet, logs = f"the newest fleet of {_title(endpoint)}", _run(_FAILURES, endpoint)
        rolls_back = "During an update SageMaker rolls back by itself."

        # The config's name is in each alarm's, so a new fleet gets new alarms with a clean state.
        self.errors = _alarm(
            self,
            "Errors",
            expressions.failed_percent(endpoint, config_name),
            name=f"{prefix}{whose}errors-{config_name}",
            threshold=settings.error_percent,
            periods=_ROLLBACK_MINUTES,
            description=f"Over {settings.error_percent:g}% of the requests to {fleet} fail; "
            f"callers' 4xx are not counted. {rolls_back} {logs}",
        )
        metric, threshold, too_slow = _latency(endpoint, limits, config_name)
        self.latency = _alarm(
            self,
            "Latency",
            metric,
            name=f"{prefix}{whose}latency-{config_name}",
            threshold=threshold,
            periods=_ROLLBACK_MINUTES,
            description=f"Over 5% of the requests to {fleet} {too_slow}. {rolls_back} "
            f"{_run('status', endpoint)} Deploy again with a faster instance type or model, or "
            "with a higher latency in Alarms.",
        )
        self.client_errors: cloudwatch.Alarm | None = None
        if has_room:
            self.client_errors = _alarm(
                self,
                "ClientErrors",
                expressions.refused_jump(endpoint, config_name),
                name=f"{prefix}{whose}client-errors-{config_name}",
                threshold=settings.client_error_percent,
                periods=_JUMP_MINUTES,
                description=f"The share of requests that {fleet} refuses with a 4xx is over "
                f"{settings.client_error_percent:g} points above the old fleet's. {rolls_back} "
                f"{logs} If that is meant, raise client_error_percent in Alarms.",
            )
        else:
            Annotations.of(endpoint).add_warning_v2(
                "decision-endpoints:rollback-alarms",
                "A jump in refused requests will not roll an update back, because SageMaker "
                f"watches at most {MAX_ROLLBACK_ALARMS} alarms. Remove one of deployment.alarms.",
            )
        watched = (self.errors, self.latency, self.client_errors, *own_alarms)
        self.names = [alarm.alarm_name for alarm in watched if alarm]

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


def _latency(
    endpoint: Endpoint, limits: LatencyLimits, config_name: str | None = None
) -> tuple[cloudwatch.IMetric, float, str]:
    """What to watch, its threshold, and the words for a breach."""
    too_slow = f"take more than {limits.request:g} s"
    if limits.first_model is None:
        microseconds = expressions.of_fleet(endpoint, "ModelLatency", "p95", config_name)
        return microseconds, round(limits.request * 1_000_000), too_slow
    percent = expressions.slower_of_two(endpoint, limits.request, limits.first_model, config_name)
    return percent, 100, f"{too_slow}, or {limits.first_model:g} s in the first model"


def _title(endpoint: Endpoint) -> str:
    name, variant = endpoint.physical_name, endpoint.variant_name
    return name if variant == VARIANT_NAME else f"{name}, variant {variant},"


def _run(command: str, endpoint: Endpoint) -> str:
    """`decisions status` also knows an API's alarm by this sentence."""
    return f"Run `decisions {command} {endpoint.physical_name} --region {endpoint.env.region}`."


def _notify(owner: Construct, alarms: Construct, topic: sns.ITopic | None) -> None:
    Notifications.shared(alarms).add(owner, alarms, topic)
    for alarm in alarms.node.children:
        if topic and isinstance(alarm, cloudwatch.Alarm):
            alarm.add_alarm_action(actions.SnsAction(topic))
            alarm.add_ok_action(actions.SnsAction(topic))


def _alarm(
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
