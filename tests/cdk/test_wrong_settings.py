"""Tokens, text for a flag, aliases and other regions, in an endpoint's groups of settings."""

import json

import pytest
from aws_cdk import CfnParameter, Duration, Environment, Stack
from aws_cdk import aws_applicationautoscaling as autoscaling
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns

from decision_cdk import (
    Alarms,
    Asynchronous,
    ChatEndpoint,
    DataCapture,
    DecisionEndpoint,
    Deployment,
    InvalidProps,
    Scaling,
    ScalingSchedule,
)
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import POLICY, SCALING, Synthesized, new_stack, refused, text

IRELAND = Environment(account="111122223333", region="eu-west-1")
NIGHTLY = autoscaling.Schedule.cron(hour="22", minute="0")


def schedule(**props):
    return ScalingSchedule(schedule=NIGHTLY, **props)


NUMBERS = {
    Alarms: [
        *("error_percent", "client_error_percent", "fallback_percent", "review_percent"),
        "concurrent_requests",
    ],
    Scaling: ["min_instances", "max_instances", "target_concurrency", "copy_cpu_cores"],
    schedule: ["min_instances", "max_instances"],
    Deployment.canary: ["instances", "percent"],
    Asynchronous: ["retention_days"],
}
DURATIONS = {
    Alarms: ["latency", "queue_age"],
    Deployment.canary: ["bake_time"],
    Asynchronous: ["timeout"],
}


@pytest.fixture(scope="module")
def number():
    return CfnParameter(new_stack(), "Number", type="Number").value_as_number


@pytest.mark.parametrize(
    ("make", "prop", "unit"),
    [
        (make, prop, unit)
        for table, units in ((NUMBERS, [float]), (DURATIONS, [Duration.seconds, Duration.minutes]))
        for make, props in table.items()
        for prop in props
        for unit in units
    ],
)
def test_a_token_that_is_needed_at_synth_is_refused_by_name_and_once(number, make, prop, unit):
    with pytest.raises(InvalidProps) as refusal:
        make(**{prop: unit(number)})

    assert f": {prop} is a deploy-time value, but it is needed at synth" in str(refusal.value)
    assert "e+289" not in str(refusal.value)


def test_tokens_for_the_cooldowns_and_a_time_zone_reach_the_template():
    stack = new_stack()
    seconds = Duration.seconds(CfnParameter(stack, "Wait", type="Number").value_as_number)
    nights = schedule(time_zone=CfnParameter(stack, "Zone").value_as_string)
    scaling = Scaling(scale_in_cooldown=seconds, scale_out_cooldown=seconds, schedules=[nights])
    ChatEndpoint(stack, "Chat", scaling=scaling)

    template = Synthesized(stack)

    settings = template.one(SCALING)
    assert settings["ScaleInCooldown"] == settings["ScaleOutCooldown"] == {"Ref": "Wait"}
    assert settings["Schedules"][0]["Timezone"] == {"Ref": "Zone"}
    saved = template.resources[template.saved_scaling]["Properties"]["Value"]
    assert '"ScaleInCooldown":<Wait>' in text(saved)


@pytest.mark.parametrize(("fewest", "warnings"), [(0, 1), (1, 0)])
def test_a_parameter_as_the_name_of_a_component_is_warned_of(fewest, warnings):
    stack = new_stack()
    name = CfnParameter(stack, "Name").value_as_string
    ChatEndpoint(stack, "Chat", endpoint_name=name, scaling=Scaling(min_instances=fewest))
    found = [each for each in our_warnings(stack) if "endpoint_name is a deploy-time" in each]
    assert len(found) == warnings


@pytest.mark.parametrize("prop", ["dashboard", "repeatable", "recent_engine"])
def test_a_parameter_as_an_endpoints_flag_is_refused_by_name(prop):
    stack = new_stack()
    with refused(f"{prop} is a deploy-time value…pass True or False"):
        DecisionEndpoint(stack, "It", **{prop: CfnParameter(stack, "Flag").value_as_string})


def test_a_flag_as_text_or_as_a_parameter_is_refused():
    with refused("auto_rollback ('false') is not valid; use True or False"):
        Deployment.blue_green(auto_rollback="false")
    with refused("auto_rollback is a deploy-time value"):
        Deployment.blue_green(auto_rollback=CfnParameter(new_stack(), "Flag").value_as_string)


@pytest.mark.parametrize(
    ("prop", "settings"),
    [
        ("alarms.topic", lambda topic, _: {"alarms": Alarms(topic=topic)}),
        (
            "asynchronous.success_topic",
            lambda topic, _: {"asynchronous": Asynchronous(success_topic=topic)},
        ),
        (
            "asynchronous.error_topic",
            lambda topic, _: {"asynchronous": Asynchronous(error_topic=topic)},
        ),
        (
            "deployment.alarms[0]",
            lambda _, alarm: {"deployment": Deployment.blue_green(alarms=[alarm])},
        ),
    ],
)
def test_a_topic_or_an_alarm_from_another_region_is_refused(prop, settings):
    stack, there = new_stack(env=IRELAND), "us-east-1:111122223333"
    topic = sns.Topic.from_topic_arn(stack, "Topic", f"arn:aws:sns:{there}:pager")
    far = Stack(stack, "Far", env=Environment(account="111122223333", region="us-east-1"))
    metric = cloudwatch.Metric(namespace="Shop", metric_name="Complaints")
    alarm = metric.create_alarm(far, "Alarm", threshold=1, evaluation_periods=1)

    with refused(f"{prop} (Shop/…) is in us-east-1…use one in eu-west-1"):
        ChatEndpoint(stack, "Chat", **settings(topic, alarm))


def test_an_alarm_that_is_imported_from_another_region_is_refused():
    stack = new_stack(env=IRELAND)
    arn = "arn:aws:cloudwatch:us-east-1:111122223333:alarm:complaints"
    alarm = cloudwatch.Alarm.from_alarm_arn(stack, "Alarm", arn)
    with refused("deployment.alarms[0] (Shop/Alarm) is in us-east-1…use one in eu-west-1"):
        ChatEndpoint(stack, "Chat", deployment=Deployment.blue_green(alarms=[alarm]))


@pytest.mark.parametrize("use", ["asynchronous", "data_capture"])
def test_a_bucket_under_a_keys_alias_gives_rights_on_the_key(use):
    stack = new_stack()
    alias = kms.Alias.from_alias_name(stack, "Key", "alias/ours")
    bucket = s3.Bucket.from_bucket_attributes(stack, "B", bucket_name="ours", encryption_key=alias)
    settings = (Asynchronous if use == "asynchronous" else DataCapture)(bucket=bucket)
    chat = ChatEndpoint(stack, "Chat", **{use: settings})
    chat.grant_invoke(iam.Role(stack, "Caller", assumed_by=iam.AccountRootPrincipal()))

    statements = [
        statement
        for policy in Synthesized(stack).all(POLICY)
        for statement in policy["PolicyDocument"]["Statement"]
        if "kms:GenerateDataKey" in statement["Action"]
    ]

    assert len(statements) == (2 if use == "asynchronous" else 1)
    for statement in statements:
        assert ":alias/" not in json.dumps(statement["Resource"])
        assert statement["Condition"] == {
            "ForAnyValue:StringEquals": {"kms:ResourceAliases": "alias/ours"}
        }
