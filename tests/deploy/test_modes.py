"""One stack in each mode, deployed, updated and destroyed with the real CDK CLI.

The tests share the stacks. Each starts from whatever the last one left serving.
"""

import json
import time

import pytest

from decision_cdk import __version__
from tests.deploy.account import inventory, log_groups, outputs, served_weights
from tests.support.stand_ins.cloud import BASE_BUILT

WEIGHTS = b"GGUF first weights"
NEW_WEIGHTS = b"GGUF second weights"
VARIANT = "endpoint/{}/variant/AllTraffic"
COMPONENT, QUEUE, REAL_TIME = "DecisionCpu", "DecisionGpu", "ChatCpu"


@pytest.fixture(scope="module")
def bases(cloud):
    return {
        kind: cloud.publish_base_image(f"server-sagemaker-{kind}-v1", f"{kind} today")
        for kind in ("cpu", "cuda")
    }


@pytest.fixture(scope="module")
def context(cloud, bases, hub, deploy, destroy):
    before, builds = inventory(cloud), len(cloud.builds.all)
    context = hub(WEIGHTS) | {"stacks": f"{COMPONENT},{QUEUE},{REAL_TIME}", "tags": "team=search"}
    context |= {f"{COMPONENT}:min_instances": "0", f"{QUEUE}:asynchronous": "true"}
    context |= {f"{REAL_TIME}:dashboard": "true"}
    deploy("--all", "--concurrency=3", **context)
    assert len(cloud.builds.all) - builds == 3 + 2  # weights for each, and two images

    yield context

    cloud.components.wake(name_of(cloud, COMPONENT))  # a late caller must not keep it billing
    destroy("--all", **context)
    # By then a renamed endpoint's old log group is not the stack's to delete.
    left = inventory(cloud) - before
    assert [name for name in left if "/InferenceComponents/" not in name] == []
    assert len(left) <= 1


def name_of(cloud, stack):
    return outputs(cloud, stack)["EndpointName"]


def only(stack, context):
    """So that the app synthesizes no other."""
    own = {key.removeprefix(f"{stack}:"): value for key, value in context.items()}
    return {key: value for key, value in own.items() if ":" not in key} | {"stacks": stack}


@pytest.mark.parametrize(
    ("stack", "instance_type", "base", "target", "least"),
    [
        (COMPONENT, "ml.c6i.8xlarge", "cpu", "inference-component/{}", 0),
        (QUEUE, "ml.g6e.xlarge", "cuda", VARIANT, 0),
        (REAL_TIME, "ml.c6i.8xlarge", "cpu", VARIANT, 1),
    ],
)
@pytest.mark.usefixtures("context")
def test_each_mode_serves_its_weights_and_scales(
    cloud, bases, stack, instance_type, base, target, least
):
    shown = outputs(cloud, stack)
    name = shown["EndpointName"]
    assert cloud.endpoints.variant_of(name)["InstanceType"] == instance_type
    assert served_weights(cloud, name) == WEIGHTS
    assert cloud.endpoints.container_of(name)["Image"] == shown["Image"]
    base_uri = f"763104351884.dkr.ecr.us-east-1.amazonaws.com/llama-cpp@{bases[base]}"
    assert base_uri in shown.values()
    assert (shown["Image"] == base_uri) == (stack == REAL_TIME)
    assert cloud.targets.items[target.format(name)]["MinCapacity"] == least
    assert ("Wake" in cloud.targets.policies[target.format(name)]) == (least == 0)
    assert log_groups(cloud)[shown["LogGroup"]] == 30


@pytest.mark.usefixtures("context")
def test_tags_reach_what_the_handler_makes(cloud):
    shown, tags = outputs(cloud, QUEUE), {"team": "search"}
    name, here = shown["EndpointName"], "us-east-1:000000000000"
    group = f"arn:aws:logs:{here}:log-group:{shown['LogGroup']}"
    alarm = f"arn:aws:cloudwatch:{here}:alarm:{name}-wake"

    assert cloud.client("logs").list_tags_for_resource(resourceArn=group)["tags"] == tags
    assert (
        cloud.targets.tags[cloud.targets.items[VARIANT.format(name)]["ScalableTargetARN"]] == tags
    )
    assert cloud.client("cloudwatch").list_tags_for_resource(ResourceARN=alarm)["Tags"] == [
        {"Key": "team", "Value": "search"}
    ]


@pytest.mark.parametrize(
    ("stack", "mode", "usd", "alarms"),
    [
        (COMPONENT, "component", 1191, 4),
        (QUEUE, "asynchronous", 1902, 7),
        (REAL_TIME, "real-time", 1191, 7),
    ],
)
def test_status_and_logs_know_each_mode(
    cloud, context, decisions, status, stack, mode, usd, alarms
):
    name, group = name_of(cloud, stack), outputs(cloud, stack)["LogGroup"]
    line = {"timestamp": int(1000 * time.time()), "message": f"a line of {stack}"}
    cloud.client("logs").create_log_stream(logGroupName=group, logStreamName="AllTraffic/i-1")
    cloud.client("logs").put_log_events(
        logGroupName=group, logStreamName="AllTraffic/i-1", logEvents=[line]
    )

    shown = status(name)

    assert (shown["mode"], shown["stack"], shown["library_version"]) == (mode, stack, __version__)
    assert (round(shown["monthly_usd"]), len(shown["alarms"])) == (usd, alarms)
    [variant] = shown["variants"]
    assert [each["sha256"] for each in variant["models"]] == [context["model_sha256"]]
    assert variant["base_image_built"] == BASE_BUILT
    assert decisions("logs", name).endswith(f"AllTraffic/i-1  a line of {stack}\n")


@pytest.mark.usefixtures("context")
def test_status_lists_them_all(cloud, decisions):
    listed = json.loads(decisions("status", "--json"))["endpoints"]
    assert {each["name"] for each in listed} == set(cloud.endpoints.items)
    assert {each["stack"] for each in listed} >= {COMPONENT, QUEUE, REAL_TIME}


def test_one_deploy_takes_a_single_instance_to_a_canary_of_two(cloud, context, deploy):
    name = name_of(cloud, REAL_TIME)
    assert cloud.endpoints.instances[name] == 1
    change = {"deployment": "canary", "min_instances": "2", "max_instances": "4"}

    deploy(**only(REAL_TIME, context) | change)

    policy = cloud.endpoints.items[name]["DeploymentConfig"]["BlueGreenUpdatePolicy"]
    assert policy["TrafficRoutingConfiguration"]["Type"] == "CANARY"
    assert cloud.endpoints.instances[name] == 2
    assert cloud.targets.items[VARIANT.format(name)]["MinCapacity"] == 2


@pytest.mark.parametrize("stack", [QUEUE, COMPONENT])
def test_a_new_container_starts_once_although_the_endpoint_sleeps(
    cloud, context, hub, deploy, stack
):
    name, starts = name_of(cloud, stack), cloud.containers.starts
    (cloud.components.copies if stack == COMPONENT else cloud.endpoints.instances)[name] = 0
    change = {f"{stack}:{key}": value for key, value in hub(NEW_WEIGHTS).items()}

    deploy(**only(stack, context | change))
    context |= change

    assert cloud.containers.starts == starts + 1
    assert served_weights(cloud, name) == NEW_WEIGHTS


def test_a_new_type_removes_the_old_component_although_it_is_waking(cloud, context, deploy):
    old = name_of(cloud, COMPONENT)
    cloud.components.wake(old)

    deploy(**only(COMPONENT, context) | {"instance_type": "ml.c6i.2xlarge"})

    new = name_of(cloud, COMPONENT)
    assert cloud.endpoints.variant_of(new)["InstanceType"] == "ml.c6i.2xlarge"
    assert list(cloud.components.items) == [new]
    assert old not in cloud.endpoints.items
    assert f"inference-component/{old}" not in cloud.targets.items
