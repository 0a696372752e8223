import pytest
from aws_cdk import Duration
from aws_cdk import aws_applicationautoscaling as autoscaling
from aws_cdk import aws_sns as sns

from decision_cdk import (
    Alarms,
    ChatEndpoint,
    DecisionEndpoint,
    EngineSettings,
    Scaling,
    ScalingSchedule,
)
from tests.cdk.metric_math import Samples
from tests.cdk.synth import (
    ALARM,
    CONFIG,
    ENDPOINT,
    MODEL,
    SCALING,
    Synthesized,
    metrics_of,
    new_stack,
    synth,
)

HEALTH_ALARMS = [
    f"RouterAlarms{name}" for name in ("Errors", "ClientErrors", "Latency", "Saturation")
]


@pytest.fixture(scope="module")
def default():
    return synth()


def test_one_to_two_instances_track_concurrent_requests(default):
    settings, name = default.one(SCALING), default.one(ENDPOINT)["EndpointName"]
    assert (settings["MinCapacity"], settings["MaxCapacity"]) == (1, 2)
    assert default.variant["InitialInstanceCount"] == 1
    assert settings["ResourceId"] == f"endpoint/{name}/variant/{default.variant['VariantName']}"
    assert settings["Metric"] == "SageMakerVariantConcurrentRequestsPerModelHighResolution"
    assert "WakeMetric" not in settings


@pytest.mark.parametrize("kind", [ChatEndpoint, DecisionEndpoint])
@pytest.mark.parametrize("engine", [None, EngineSettings(parallel=7)])
def test_target_and_saturation_follow_the_slots_in_force(kind, engine):
    template = synth(kind, engine=engine)
    slots = int(template.environment["SM_LLAMA_CPP_PARALLEL"])
    assert template.scaling_target == slots
    assert template.named("RouterAlarmsSaturation")["Threshold"] == 2 * slots


def test_a_fleet_at_its_own_target_is_not_saturated():
    scaling = Scaling(
        min_instances=2,
        max_instances=5,
        target_concurrency=40,
        scale_in_cooldown=Duration.seconds(0),
    )
    template = synth(scaling=scaling)
    assert template.variant["InitialInstanceCount"] == 2
    assert template.one(SCALING).items() >= {"TargetValue": 40, "ScaleInCooldown": 0}.items()
    assert template.named("RouterAlarmsSaturation")["Threshold"] == 80


def test_a_fixed_fleet_has_no_autoscaling():
    template = synth(scaling=Scaling.fixed(3))
    assert template.variant["InitialInstanceCount"] == 3
    assert "MaxCapacity" not in template.one(SCALING)


def test_a_schedule_makes_even_a_fixed_fleet_scale():
    mornings, evenings = (autoscaling.Schedule.cron(hour=hour, minute="0") for hour in ("8", "19"))
    schedules = [
        ScalingSchedule(
            schedule=mornings, min_instances=3, max_instances=6, time_zone="Asia/Tokyo"
        ),
        ScalingSchedule(schedule=evenings),
    ]
    template = synth(scaling=Scaling(min_instances=1, max_instances=1, schedules=schedules))
    assert template.one(ENDPOINT)["RetainAllVariantProperties"] is True
    assert [tuple(each.values()) for each in template.one(SCALING)["Schedules"]] == [
        ("cron(0 8 * * ? *)", "Asia/Tokyo", 3, 6),
        ("cron(0 19 * * ? *)", "UTC", 1, 1),
    ]


@pytest.mark.parametrize("name", ["RouterAlarmsErrors", "RouterRollbackErrors"])
def test_the_error_alarms_take_callers_mistakes_out(default, name):
    def percent(**shares):
        samples, alarm = Samples(), default.named(name)
        for metric, dimensions in metrics_of(alarm).items():
            share = shares.get(metric, 0)  # None is a metric that is not published
            samples.put(metric, dimensions, [] if share is None else [share])
        return samples.watched(alarm, 0)[-1]

    assert percent(Invocation4XXErrors=1, InvocationModelErrors=1) == 0
    assert percent(Invocation4XXErrors=1, InvocationModelErrors=None) == 0
    assert percent(Invocation5XXErrors=0.25, InvocationModelErrors=0.25) == 25
    assert percent(Invocation5XXErrors=0.25, InvocationModelErrors=None) == 25
    assert percent(Invocation4XXErrors=0.25, InvocationModelErrors=0.75) == 50  # timeouts


def test_the_latency_threshold_is_in_microseconds():
    alarm = synth(alarms=Alarms(latency=Duration.millis(1500))).named("RouterAlarmsLatency")
    assert (alarm["MetricName"], alarm["ExtendedStatistic"]) == ("ModelLatency", "p95")
    assert alarm["Threshold"] == 1_500_000


def test_alarms_watch_the_variant_and_stay_quiet_when_idle(default):
    variant = {"EndpointName": default.one(ENDPOINT)["EndpointName"], "VariantName": "AllTraffic"}
    for alarm in map(default.named, HEALTH_ALARMS):
        assert all(dimensions == variant for dimensions in metrics_of(alarm).values())
        assert alarm["TreatMissingData"] == "notBreaching"
        assert "AlarmActions" not in alarm


def test_a_topic_hears_of_alarms_and_recoveries_without_touching_the_fleet(default):
    stack = new_stack()
    DecisionEndpoint(stack, "Router", alarms=Alarms(topic=sns.Topic(stack, "Pager")))
    template = Synthesized(stack)
    topic = [{"Ref": template.id("AWS::SNS::Topic")}]
    for alarm in map(template.named, HEALTH_ALARMS):
        assert (alarm["AlarmActions"], alarm["OKActions"]) == (topic, topic)
    for kind in (MODEL, CONFIG, ENDPOINT):
        assert template.one(kind) == default.one(kind)


def test_a_topic_with_a_policy_of_its_own_still_admits_the_alarms():
    stack = new_stack()
    strict = Alarms(topic=sns.Topic(stack, "Strict", enforce_ssl=True))
    ChatEndpoint(stack, "A", alarms=strict)
    ChatEndpoint(stack, "B", alarms=strict)
    ChatEndpoint(stack, "C", alarms=Alarms(topic=sns.Topic(stack, "Plain")))
    statements = Synthesized(stack).one("AWS::SNS::TopicPolicy")["PolicyDocument"]["Statement"]
    [allowed] = [statement for statement in statements if statement["Effect"] == "Allow"]
    assert allowed["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    assert allowed["Condition"] == {
        "StringEquals": {"aws:SourceAccount": {"Ref": "AWS::AccountId"}}
    }


def test_changing_an_alarm_changes_nothing_else(default):
    strict = synth(alarms=Alarms(error_percent=0, latency=Duration.seconds(2)))
    assert strict.changed_from(default) == {ALARM}
    assert strict.named("RouterRollbackLatency")["Threshold"] == 2_000_000


def test_leaving_alarms_out_keeps_updates_safe(default):
    template = synth(alarms=False)
    assert [key[:-8] for key in template.ids(ALARM)] == [
        "RouterRollbackErrors",
        "RouterRollbackLatency",
        "RouterRollbackClientErrors",
    ]
    assert template.changed_from(default) == {ALARM}
