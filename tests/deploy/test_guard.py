"""A setting that is merely left out changes nothing, with the real CDK CLI on the emulator.

The tests share one deployed stack, and run in order.
"""

import json
import re
from dataclasses import dataclass

import pytest

from stacks.guard import LATCHED
from tests.deploy.account import deployed_state, describe, outputs
from tests.deploy.questions import DECISION
from tests.released.pin import PINNED
from tests.support.stand_ins.api_model import Refused

STACK, NAME = "DecisionCpu", "guarded"
WEIGHTS = b"GGUF guarded weights"


@dataclass
class Deployed:
    cloud: object
    deploy: object
    context: dict

    def without(self, *keys):
        return {key: value for key, value in self.context.items() if not key.startswith(keys)}

    def refuses(self, context):
        """What the deploy printed, once it is seen to have left the stack as it was."""
        before = deployed_state(self.cloud, STACK)
        client = self.cloud.client("cloudformation")
        seen = len(events(client))

        shown = self.deploy(**context, succeeds=False)

        assert describe(self.cloud, STACK)["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
        assert deployed_state(self.cloud, STACK) == before
        touched = {event["LogicalResourceId"] for event in events(client)[:-seen]}
        guards = (STACK, "Guard", "Keep", "CDKMetadata")
        assert not [name for name in touched if not name.startswith(guards)]
        return shown

    def becomes(self, context):
        self.deploy(**context)
        self.context = context


def events(client):
    """The latest first."""
    pages = client.get_paginator("describe_stack_events").paginate(StackName=STACK)
    return list(pages.search("StackEvents[]"))


@pytest.fixture(scope="module")
def model(hub):
    return hub(WEIGHTS)


@pytest.fixture(scope="module")
def protections(cloud, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    calibration = json.loads((PINNED / "ec5f61b/calibration.json").read_text())
    calibration["scoring"]["model_sha256"] = model["model_sha256"]
    (folder / "calibration.json").write_text(json.dumps(calibration))
    (folder / "checks.json").write_text(json.dumps([DECISION | {"expected": "shipping"}]))
    cloud.client("s3").create_bucket(Bucket="guarded-captures")
    return {
        "endpoint_name": NAME,
        "api": "true",
        "api_keys": "web,partner",
        "calibration": folder / "calibration.json",
        "checks": folder / "checks.json",
        "data_capture_bucket": "guarded-captures",
        "alarm_topic_arn": cloud.client("sns").create_topic(Name="guarded")["TopicArn"],
        "encryption_key_arn": cloud.client("kms").create_key()["KeyMetadata"]["Arn"],
    }


@pytest.fixture(scope="module")
def stack(cloud, deploy, destroy, model, protections, forget_kept):
    context = model | protections | {"keep_artifacts": "true"}
    deploy(**context)
    kept = outputs(cloud, STACK)
    yield Deployed(cloud, deploy, context)
    destroy()
    forget_kept(kept)


NOT_SET = ("serverless", "asynchronous", "min_instances", "questions", "min_accuracy")
SETTINGS = [key for key in LATCHED if key not in NOT_SET]


@pytest.mark.parametrize("key", [*SETTINGS, "model", "keep_artifacts"])
def test_a_setting_that_is_left_out_stops_the_deploy(stack, key):
    context = stack.without(key)
    if key == "model":  # whose calibration the default model would refuse
        context["calibration"] = "none"

    shown = stack.refuses(context)

    assert f"-c {key}=none" in shown
    keep = json.loads("{" + re.search(r'in cdk.json: ("[^\n]*")', shown)[1] + "}")
    assert keep == {
        name: value if isinstance(value, str) else f".../{value.name}"
        for name, value in stack.context.items()
        if name.startswith(key)
    }


def test_the_doctor_finds_it_first(stack, decisions):
    settings = [f"--context={key}={value}" for key, value in stack.without("endpoint_name").items()]

    shown = decisions("doctor", *settings, status=1)

    assert (
        f'"endpoint_name": "{NAME}". To remove it, deploy once with -c endpoint_name=none' in shown
    )


def test_a_setting_is_removed_on_purpose_and_then_needs_no_mention(cloud, stack):
    stack.becomes(stack.context | {"data_capture_bucket": "none"})
    stack.becomes(stack.without("data_capture_bucket"))

    config = cloud.endpoints.config_of(NAME)
    assert "DataCaptureConfig" not in config


def fails_late(cloud, stack, monkeypatch, context):
    """The endpoint's update is refused once, so the stack must go back to having no capture."""

    def refuse(*_arguments):
        monkeypatch.undo()
        raise Refused("No capacity today")

    monkeypatch.setattr(cloud.endpoints, "_check_update", refuse)
    before = deployed_state(cloud, STACK)
    assert "No capacity today" in stack.deploy(**context, succeeds=False)
    assert describe(cloud, STACK)["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
    assert deployed_state(cloud, STACK) == before


def test_the_rollback_of_a_new_setting_is_not_stopped(cloud, stack, protections, monkeypatch):
    fails_late(cloud, stack, monkeypatch, stack.context | protections)


@pytest.fixture(scope="module")
def released(stack, decisions, tmp_path_factory):
    """The same stack from here on hosts its own release, and so has no function for the guard."""
    file = tmp_path_factory.mktemp("release") / "release.json"
    stack.becomes(stack.context | {"pause_scaling": "true", "data_capture_bucket": "none"})
    decisions("release", STACK, "--out", file)
    context = stack.without("model", "keep_artifacts", "pause_scaling", "data_capture_bucket")
    context |= {"release": file, "keep_logs": "true"}

    forgetful = {key: value for key, value in context.items() if key != "checks"}
    assert "-c checks=none" in stack.deploy(
        "--import-existing-resources", **forgetful, succeeds=False
    )

    stack.deploy("--import-existing-resources", **context)
    stack.context = context
    yield stack
    stack.cloud.client("logs").delete_log_group(logGroupName=f"/aws/sagemaker/Endpoints/{NAME}")


def test_a_releases_rollback_of_a_new_setting_is_not_stopped(
    cloud, released, protections, monkeypatch
):
    fails_late(cloud, released, monkeypatch, released.context | protections)
    released.becomes(released.context | protections)


@pytest.mark.parametrize("key", SETTINGS)
def test_a_setting_that_is_left_out_stops_a_releases_deploy(cloud, released, key):
    shown = released.refuses(released.without(key))

    assert (
        f"keep it with its line from the output Settings, or remove it with -c {key}=none" in shown
    )
    assert key in json.loads(outputs(cloud, STACK)["Settings"])[key]


def test_leaving_out_the_release_itself_stops_the_deploy(released):
    shown = released.refuses(released.without("release", "calibration") | {"calibration": "none"})

    assert "-c release=none" in shown


def test_a_releases_api_is_removed_on_purpose_and_then_needs_no_mention(cloud, released):
    released.becomes(released.without("api") | {"api": "none"})
    released.becomes(released.without("api"))

    assert "ApiUrl" not in outputs(cloud, STACK)
