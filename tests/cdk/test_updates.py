"""What an update does, and what it leaves alone."""

import pytest
from aws_cdk import Duration
from aws_cdk import aws_applicationautoscaling as autoscaling
from aws_cdk import aws_cloudwatch as cloudwatch

from decision_cdk import ChatEndpoint, DecisionEndpoint, Deployment, Model, Scaling, ScalingSchedule
from tests.cdk.synth import (
    ALARM,
    CONFIG,
    ENDPOINT,
    MODEL,
    SCALING,
    Synthesized,
    metrics_of,
    new_stack,
    refused,
    synth,
    text,
)
from tests.support.stand_ins.api_model import check_request

FOUR = Scaling(min_instances=4, max_instances=8)
IMAGES = {"Custom::RuntimeImage", "Custom::EngineImage"}


@pytest.fixture(scope="module")
def default():
    return synth()


def test_the_default_is_blue_green_with_rollback_on_the_new_fleets_alarms(default):
    config = default.one(ENDPOINT)["DeploymentConfig"]
    policy = config["BlueGreenUpdatePolicy"]
    assert policy["TrafficRoutingConfiguration"]["Type"] == "ALL_AT_ONCE"
    new_fleet = f"<{default.id(CONFIG)}.EndpointConfigName>"
    watched = [each["AlarmName"]["Ref"] for each in config["AutoRollbackConfiguration"]["Alarms"]]
    assert [key[:-8] for key in watched] == [
        f"RouterRollback{name}" for name in ("Errors", "Latency", "ClientErrors")
    ]
    [readable] = default.allowed("RouterRolePolicy")["cloudwatch:DescribeAlarms"]
    for key in watched:
        alarm = default.resources[key]["Properties"]
        if "ClientErrors" not in key:  # which looks back, to compare it with the old fleet
            assert {d["EndpointConfigName"] for d in metrics_of(alarm).values()} == {new_fleet}
            assert 60 * alarm["EvaluationPeriods"] < policy["TerminationWaitInSeconds"]
        name = text(alarm["AlarmName"])
        assert name.endswith(new_fleet)  # so no fleet inherits the state of the last one's alarm
        assert name.startswith(readable.split(":alarm:")[1].removesuffix("*"))
        assert default.id(ENDPOINT) not in default.waits_for(key)


@pytest.mark.parametrize(
    ("deployment", "policy", "step"),
    [
        (Deployment.canary(), "CanarySize", ("INSTANCE_COUNT", 1)),
        (Deployment.linear(percent=25), "LinearStepSize", ("CAPACITY_PERCENT", 25)),
        (Deployment.rolling(instances=2), "MaximumBatchSize", ("INSTANCE_COUNT", 2)),
    ],
)
def test_gradual_deployments_are_valid_requests(deployment, policy, step):
    config = new_stack().resolve(deployment.config(["alarm"]))
    config = capitalized(config)
    check_request(
        "sagemaker",
        "UpdateEndpoint",
        {"EndpointName": "e", "EndpointConfigName": "c", "DeploymentConfig": config},
    )
    steps = (
        config.get("RollingUpdatePolicy")
        or config["BlueGreenUpdatePolicy"]["TrafficRoutingConfiguration"]
    )
    assert (steps[policy]["Type"], steps[policy]["Value"]) == step


def capitalized(value):
    if isinstance(value, dict):
        return {key[0].upper() + key[1:]: capitalized(item) for key, item in value.items()}
    return list(map(capitalized, value)) if isinstance(value, list) else value


NIGHTS = ScalingSchedule(schedule=autoscaling.Schedule.cron(hour="22", minute="0"), min_instances=1)


@pytest.mark.parametrize(
    ("deployment", "scaling", "message"),
    [
        (Deployment.canary(), Scaling(), "min_instances is 1; raise it to 2"),
        (Deployment.rolling(), Scaling(min_instances=0), "min_instances is 0"),
        (Deployment.linear(), Scaling(min_instances=2, schedules=[NIGHTS]), "min_instances is 1"),
        (Deployment.canary(instances=3), FOUR, "more than half…use instances=2"),
        (Deployment.canary(percent=10), FOUR, "less than one of 4…percent=25"),
        (Deployment.linear(), Scaling(min_instances=2, max_instances=11), "10% or more"),
        (Deployment.rolling(), Scaling(min_instances=2, max_instances=21), "5% or more"),
        (Deployment.linear(bake_time=Duration.hours(1)), FOUR, "9.0 hours in all…after 8"),
    ],
)
def test_a_step_must_suit_the_fleet_at_every_size(deployment, scaling, message):
    with refused(message):
        ChatEndpoint(new_stack(), "Chat", deployment=deployment, scaling=scaling)


def test_the_users_alarms_roll_back_too():
    stack = new_stack()
    metric = cloudwatch.Metric(namespace="Shop", metric_name="Complaints")
    ours = cloudwatch.Alarm(stack, "Complaints", metric=metric, threshold=1, evaluation_periods=1)
    ChatEndpoint(stack, "Router", deployment=Deployment.blue_green(alarms=[ours]))
    template = Synthesized(stack)
    watched = template.one(ENDPOINT)["DeploymentConfig"]["AutoRollbackConfiguration"]["Alarms"]
    assert watched[3:] == [{"AlarmName": stack.resolve(ours.alarm_name)}]
    readable = template.allowed("RouterRolePolicy")["cloudwatch:DescribeAlarms"]
    assert text(stack.resolve(ours.alarm_arn)) in readable


@pytest.mark.parametrize(
    "props",
    [
        {"deployment": Deployment.blue_green(bake_time=Duration.minutes(9))},
        {"deployment": Deployment.blue_green(auto_rollback=False)},
        {"scaling": Scaling.fixed(1)},
    ],
)
def test_an_endpoint_is_never_updated_to_the_config_that_it_has(default, props):
    template = synth(**props)
    assert template.id(CONFIG) != default.id(CONFIG)
    assert template.one(MODEL) == default.one(MODEL)


def test_without_alarms_and_rollback_no_alarm_is_made():
    template = synth(
        ChatEndpoint, alarms=False, deployment=Deployment.blue_green(auto_rollback=False)
    )
    assert template.ids(ALARM) == []
    assert "AutoRollbackConfiguration" not in template.one(ENDPOINT)["DeploymentConfig"]


def test_new_bounds_start_no_new_fleet(default):
    changed = synth(scaling=Scaling(max_instances=9)).changed_from(default)
    assert changed == {SCALING, "AWS::SSM::Parameter", "AWS::CloudFormation::WaitConditionHandle"}


def test_a_new_model_rebuilds_no_image_unless_it_needs_another_engine(default):
    instruct = Model.from_hugging_face("a/b", file="c.gguf", revision="a" * 40, sha256="b" * 64)
    first, second = [
        model
        for model in vars(Model).values()
        if isinstance(model, Model)
        and model.is_native
        and not model.is_strands
        and model.facts.commercial
    ][:2]
    native, other_native = (
        synth(DecisionEndpoint, model=model, instance_type="ml.c6i.8xlarge", max_tokens=512)
        for model in (first, second)
    )
    assert synth(model=instruct).changed_from(default) & (IMAGES | {MODEL}) == {MODEL}
    assert other_native.changed_from(native) & (IMAGES | {MODEL}) == {MODEL}
    assert native.changed_from(default) >= IMAGES


def test_the_rights_that_registering_a_target_tries_out_name_no_resource(default):
    allowed = default.allowed("DecisionScalingPolicy")
    for action in (
        "cloudwatch:DeleteAlarms",
        "cloudwatch:DescribeAlarms",
        "cloudwatch:PutMetricAlarm",
        "sagemaker:DescribeEndpoint",
        "sagemaker:DescribeEndpointConfig",
        "sagemaker:UpdateEndpointWeightsAndCapacities",
    ):
        assert "*" in allowed[action]
