"""A release is hosted by plain CloudFormation, and serves as the stack that built it would."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from aws_cdk import App, Environment, Stack
from aws_cdk import aws_applicationautoscaling as autoscaling
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_kms as kms
from cfnlint.api import ManualArgs, lint

from decision_cdk import (
    Asynchronous,
    BuildSettings,
    ChatEndpoint,
    Check,
    DecisionBatch,
    DecisionEndpoint,
    Model,
    Release,
    Scaling,
    ScalingSchedule,
    Serverless,
)
from stacks import add_stacks
from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.synth import (
    ALARM,
    CONFIG,
    ENDPOINT,
    FEATURE_FLAGS,
    SCALING,
    Synthesized,
    new_app,
    new_stack,
    refused,
    synth,
    text,
)
from tests.cdk.test_compliance import synth_with_nag
from tests.support.releases import BUILDER, EXAMPLE, place

TARGET = "AWS::ApplicationAutoScaling::ScalableTarget"
SCALING_POLICY = "AWS::ApplicationAutoScaling::ScalingPolicy"
LOCK = "AWS::SSM::Parameter"
RELEASE = Release.from_file(EXAMPLE)
TRAINED = Model.from_hugging_face(
    "acme/team", file="team.gguf", revision="a" * 40, sha256="b" * 64, trained=True
)
MORNINGS = ScalingSchedule(
    schedule=autoscaling.Schedule.cron(hour="8", minute="0"), max_instances=6
)
MODES = {
    "RealTime": {"scaling": Scaling(schedules=[MORNINGS])},
    "Component": {"scaling": Scaling(min_instances=0)},
    "Queue": {"asynchronous": Asynchronous()},
    "Serverless": {"serverless": Serverless()},
}


def lint_messages(template):
    # CDK's own DependsOn beside a Ref is W3005.
    config = ManualArgs(regions=["us-east-1"], ignore_checks=["W3005"])
    return [str(match) for match in lint(json.dumps(template), config=config)]


def assert_plain(outdir):
    [path] = Path(outdir).glob("*.template.json")
    template = json.loads(path.read_text())
    kinds = Counter(resource["Type"] for resource in template["Resources"].values())
    assert not [k for k in kinds if k.startswith(("Custom::", "AWS::Lambda", "AWS::CodeBuild"))]
    assert not list(Path(outdir).glob("asset.*"))
    assert lint_messages(template) == []
    return template, kinds


def test_the_example_gives_a_small_clean_stack_that_needs_no_bootstrap(tmp_path):
    context = FEATURE_FLAGS | {"release": str(EXAMPLE)}
    app = App(outdir=str(tmp_path), context=context, analytics_reporting=True)
    add_stacks(app)

    assert synth_with_nag(app) == []
    template, kinds = assert_plain(tmp_path)
    assert kinds["AWS::CDK::Metadata"] == kinds["AWS::IAM::Role"] == 1
    guard = [name for name in template["Resources"] if name.startswith(("Guard", "Keep"))]
    assert {template["Resources"][name]["Type"] for name in guard} == {"AWS::SSM::Parameter"}
    assert (len(guard), kinds.total() - len(guard)) == (14, 18)
    assert "Parameters" not in template
    assert "cdk-hnb659fds" not in (tmp_path / "manifest.json").read_text()


def test_every_mode_and_a_batch_are_plain_and_clean(tmp_path):
    app = App(outdir=str(tmp_path), context=FEATURE_FLAGS)
    stack = Stack(app, "Shop", env=Environment(account=BUILDER, region="us-east-1"))
    key = kms.Key(stack, "Key", enable_key_rotation=True)
    for name, props in MODES.items():
        DecisionEndpoint(stack, name, release=RELEASE, dashboard=True, encryption_key=key, **props)
    DecisionBatch(stack, "Batch", release=RELEASE)

    assert synth_with_nag(app) == []
    _, kinds = assert_plain(tmp_path)
    assert (kinds[TARGET], kinds[SCALING_POLICY], kinds["AWS::IAM::Role"]) == (3, 5, 5)


CHECK = Check(state="Late.", question="Late?", options=["yes", "no"], expected="yes")


@pytest.mark.parametrize(
    ("kind", "built", "hosted"),
    [
        (DecisionEndpoint, {}, {"checks": [CHECK], "orders": 2}),
        (DecisionEndpoint, {"model": Model.OPENJEV}, {"accept_licence": "CC-BY-NC-4.0"}),
        (DecisionEndpoint, {"model": Model.LAYA}, MODES["Component"]),
        (DecisionEndpoint, {"model": Model.STRANDS_DECIDER_2B}, {}),
        (DecisionEndpoint, {"model": TRAINED}, {}),
        (
            DecisionEndpoint,
            {"model": TRAINED, "fallback": Model.JULIA_1},
            {"fallback_when_unsure": True},
        ),
        (ChatEndpoint, {"instance_type": "ml.c7g.8xlarge"}, MODES["Queue"]),
    ],
)
def test_it_serves_as_the_building_stack_would(release_of, kind, built, hosted):
    building = synth(kind, **built, **hosted)
    plain = synth(kind, release=release_of(chat=kind is ChatEndpoint, **built), **hosted)

    assert plain.environment == building.environment
    assert plain.variant == building.variant
    assert plain.id(ENDPOINT) == building.id(ENDPOINT)
    for output in building.template["Outputs"]:
        if output.startswith(("RouterEndpointName", "RouterModelSource", "RouterLicence")):
            assert plain.template["Outputs"][output] == building.template["Outputs"][output]
    alarms = {key for key in building.ids(ALARM) if "Alarms" in key}
    assert {key: plain.resources[key] for key in alarms} == {
        key: building.resources[key] for key in alarms
    }
    settings, target = building.one(SCALING), plain.one(TARGET)
    for key in ("ResourceId", "MinCapacity", "MaxCapacity"):
        assert target[key] == settings[key]
    tracking = plain.named("RouterScalingLoad")["TargetTrackingScalingPolicyConfiguration"]
    assert tracking["TargetValue"] == settings["TargetValue"]
    assert settings["Metric"] in json.dumps(tracking)
    if wake := settings.get("WakeMetric"):
        alarm = plain.named("RouterScalingWakeAlarm")
        assert (alarm["MetricName"], len(alarm["Dimensions"])) == (wake, 1)
        assert text(alarm["AlarmActions"][0]).startswith("<RouterScalingWake")


def test_a_sleeping_queue_starts_the_new_container_under_a_new_config():
    building, plain = (synth(**MODES["Queue"], **props) for props in ({}, {"release": RELEASE}))
    assert plain.one(ENDPOINT)["ExcludeRetainedVariantProperties"] == [
        {"VariantPropertyType": "DesiredInstanceCount"}
    ]
    assert plain.id(CONFIG) != building.id(CONFIG)
    assert plain.id("AWS::S3::Bucket") in building.resources


def test_the_lock_changes_hands_with_the_type_and_the_mode_but_not_the_release(release_of):
    def lock(**props):
        stack = synth(**props)
        [key] = [key for key in stack.ids(LOCK) if "PauseScalingFirst" in key]
        assert key in stack.waits_for(stack.id(ENDPOINT))
        return key, stack.resources[key]["Properties"]["Name"]

    first = lock(release=RELEASE)
    assert lock(release=release_of(), scaling=Scaling(max_instances=9)) == first
    for key, name in (lock(), lock(release=RELEASE, instance_type="ml.c7i.8xlarge")):
        assert (key != first[0], name) == (True, first[1])


@pytest.mark.parametrize("props", [{}, {"release": RELEASE}])
def test_pausing_removes_the_target_and_the_lock_and_starts_no_fleet(props):
    running, paused = synth(**props), synth(scaling=Scaling(paused=True), **props)
    assert not [
        key for key in paused.resources if "PauseScalingFirst" in key or key in running.ids(TARGET)
    ]
    assert "MaxCapacity" not in json.dumps(paused.resources)
    assert paused.one(ENDPOINT) == running.one(ENDPOINT)
    assert paused.by_id(CONFIG) == running.by_id(CONFIG)


def test_a_policy_of_the_users_attaches_to_the_target():
    stack = new_stack()
    endpoint = DecisionEndpoint(stack, "Router", release=RELEASE)
    autoscaling.TargetTrackingScalingPolicy(
        stack,
        "Mine",
        scaling_target=endpoint.scalable_target,
        custom_metric=cloudwatch.Metric(namespace="Shop", metric_name="Waiting"),
        target_value=5,
    )
    shown = Synthesized(stack)
    assert [each["ScalingTargetId"] for each in shown.all(SCALING_POLICY)] == [
        {"Ref": shown.id(TARGET)}
    ] * 2


def test_an_exported_target_takes_no_policy_that_its_pause_would_break():
    endpoint = DecisionEndpoint(new_stack(), "Router", release=RELEASE, template_parameters=True)
    with refused("only while the parameter PauseScaling is false"):
        assert endpoint.scalable_target


def test_a_setting_of_cdk_json_can_be_turned_off_for_an_export():
    [stack] = add_stacks(
        new_app(release=str(EXAMPLE), export="true", api="false", bootstrap="false")
    )
    assert "Name" in Synthesized(stack).template["Parameters"]


def test_one_template_reads_each_regions_own_copy(release_of):
    key = f"arn:aws:kms:eu-west-1:{BUILDER}:key/1234"
    places = [place("eu-west-1", key), place()]
    shown = synth(release=release_of(lambda _: {"places": places}))

    assert lint_messages(shown.template) == []
    [rule] = [rule for name, rule in shown.template["Rules"].items() if "Release" in name]
    assert rule["Assertions"][0]["Assert"]["Fn::Contains"][0] == ["eu-west-1", "us-east-1"]
    for there in places:
        deployed = Deployed(shown.template, there["region"])
        container = deployed.resolve(shown.container)
        assert container["Image"].startswith(f"{there['repository']}@sha256:")
        assert f"s3://{there['bucket']}/" in json.dumps(container)
        role = shown.id("AWS::IAM::Role")
        assert deployed.allows(role, "kms:Decrypt", key) == bool(there["key_arn"])


def older(fields):
    settings = [name for name in fields["image"]["settings"] if name != "SEMIF_CHECKS"]
    return {"image": fields["image"] | {"settings": settings}}


@pytest.mark.parametrize(
    ("built", "hosted", "message"),
    [
        (
            {},
            {"instance_type": "ml.g6.xlarge"},
            "built for x86_64 cpu, but instance_type…x86_64 cuda",
        ),
        (
            {},
            {"instance_type": "ml.c7g.8xlarge"},
            "needs arm64 cpu; use a type like ml.c6i.8xlarge",
        ),
        (
            {"model": Model.JULIA_1, "instance_type": "ml.g6.xlarge"},
            {"instance_type": "ml.g5.xlarge"},
            "compiled for the GPUs [89], but instance_type ('ml.g5.xlarge') needs 86",
        ),
        ({"model": Model.CLEF}, {"instance_type": "ml.g4dn.xlarge"}, "needs at least…MiB"),
        ({}, MODES["Serverless"], "uncompressed weights…serverless…archive=True"),
        ({"chat": True}, {}, "holds the llama-cpp container, which a ChatEndpoint hosts"),
        ({"model": Model.OPENJEV}, {}, "CC-BY-NC-4.0, which forbids commercial use"),
        ({"change": older}, {"checks": [CHECK] * 30}, "lacks SEMIF_CHECKS, which checks needs"),
        ({}, {"model": Model.KEV_4B}, "model has no effect beside release"),
        ({}, {"fallback": Model.KEV_4B}, "fallback has no effect beside release"),
        ({}, {"builds": BuildSettings()}, "builds has no effect beside release"),
        ({}, {"fallback_when_unsure": True}, "has no effect without fallback"),
        ({}, {"release": "release.json"}, "write it like Release.from_file("),
        ({}, {"release": None, "template_parameters": True}, "template_parameters needs release"),
    ],
)
def test_a_release_that_does_not_suit_fails_at_synth(release_of, built, hosted, message):
    with refused(message):
        DecisionEndpoint(new_stack(), "Router", **{"release": release_of(**built)} | hosted)


@pytest.mark.parametrize("kind", [DecisionEndpoint, DecisionBatch])
def test_the_default_model_is_refused_beside_a_release_like_any_other(kind):
    with refused("model has no effect beside release"):
        kind(new_stack(), "Router", release=RELEASE, model=Model.QWEN3_5_4B)


def test_a_serverless_endpoint_needs_a_copy_in_its_own_account():
    stack = new_stack(env=Environment(account="444455556666", region="us-east-1"))
    with refused("kept in another account…decisions release --from FILE"):
        DecisionEndpoint(stack, "Router", release=RELEASE, serverless=Serverless())


def test_a_release_of_another_region_names_the_copy_command():
    stack = new_stack(env=Environment(region="eu-west-1"))
    with refused("kept in us-east-1…decisions release --from FILE --region eu-west-1"):
        DecisionBatch(stack, "Batch", release=RELEASE)


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"stacks": "DecisionGpu"}, "is not built for DecisionGpu; add -c stacks=DecisionCpu"),
        ({"model": "QWEN3_5_4B"}, "model…has no effect beside release"),
        ({"stacks": "ReleaseCpu", "ReleaseCpu:api": "true"}, "api…has no effect on ReleaseCpu"),
        ({"export": "true", "endpoint_name": "a"}, "endpoint_name has no effect beside"),
    ],
)
def test_the_app_refuses_what_contradicts_the_release(context, message):
    with refused(message):
        add_stacks(new_app(release=str(EXAMPLE), **context))


@pytest.mark.parametrize(
    ("props", "capacity"),
    [
        ({}, ["MinInstances", "MaxInstances", "PauseScaling"]),
        ({"scaling": Scaling.fixed(2)}, ["Instances"]),
        (MODES["Component"], ["MaxInstances", "PauseScaling"]),
        (MODES["Queue"], ["MaxInstances", "PauseScaling"]),
        (MODES["Serverless"], ["MaxConcurrency"]),
    ],
)
def test_an_exported_template_uses_each_of_its_parameters(props, capacity):
    shown = synth(partial(DecisionEndpoint, release=RELEASE, template_parameters=True), **props)

    assert list(shown.template["Parameters"]) == [
        *("Name", *capacity, "AlarmTopicArn", "BootstrapVersion")
    ]
    assert lint_messages(shown.template) == []  # which an unused parameter would fail
    assert shown.one(ENDPOINT)["EndpointName"] == {"Ref": "Name"}
    assert "shop-router" not in json.dumps(shown.resources)
