"""Which changes of settings the guard stops. tests/deploy/test_guard.py deploys some of them."""

import json
from functools import cache

import boto3
import pytest
from botocore.stub import Stubber

from decision_cdk import Model, __version__
from stacks import add_stacks
from stacks.context import refuse_repeated_keys
from stacks.guard import GUARDED, LATCHED
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import ENDPOINT, ROOT, Synthesized, new_app, refused
from tests.released.pin import PINNED
from tests.support.releases import EXAMPLE

GUARD, PARAMETER = "Custom::SettingsGuard", "AWS::SSM::Parameter"
RELEASE = {"release": str(EXAMPLE)}
IN_S3 = {"model": "s3://ours/a.gguf"}
TRAINED = IN_S3 | {"model_version_id": "7", "model_trained": True}
BOTH = TRAINED | {"fallback": "QWEN3_5_4B"}
OUR_IMAGE = "111122223333.dkr.ecr.us-east-1.amazonaws.com/ours:cpu"
ZERO = {"min_instances": "0"}


def synthesized(**context):
    [stack] = add_stacks(new_app(**context))
    return Synthesized(stack)


@cache
def recorded(context_json):
    """Without synthesizing, which takes seconds."""
    [stack] = add_stacks(new_app(**json.loads(context_json)))
    return stack.node.find_child("Settings").value


@pytest.fixture
def update(call_handler, monkeypatch):
    """The reason for which the handler stops a deploy of `new` over `old`, if it does."""
    clients = {name: boto3.client(name) for name in ("ssm", "cloudformation")}
    monkeypatch.setattr(boto3, "client", clients.__getitem__)

    def reason(old, new, status="UPDATE_IN_PROGRESS"):
        old, new = (recorded(json.dumps(each)) for each in (old, new))
        stack = {"StackName": "root", "StackStatus": status, "CreationTime": "2026-01-01"}
        with Stubber(clients["ssm"]) as ssm, Stubber(clients["cloudformation"]) as stacks:
            stacks.add_response("describe_stacks", {"Stacks": [stack]})
            ssm.add_response("get_parameter", {"Parameter": {"Value": old}})
            props = {"Record": "/settings", "RootStackId": "root", "Settings": new}
            return call_handler(GUARD, "Update", props).get("Reason")

    return reason


@pytest.mark.parametrize(
    ("old", "new", "keep", "remove"),
    [
        ({"api": True}, {"max_instances": 3}, '"api": true', "api"),
        ({"DecisionCpu:api": True}, {}, '"DecisionCpu:api": true', "DecisionCpu:api"),
        ({"api": True, "api_cloudfront": True}, {"api": True}, "true", "api_cloudfront"),
        ({"model": "KEV_4B"}, {"candidate": "JULIA_1"}, '"model": "KEV_4B"', "model"),
        ({"serverless": True, "model": "JULIA_1"}, {"model": "JULIA_1"}, "true", "serverless"),
        ({"asynchronous": True}, {}, '"asynchronous": true', "asynchronous"),
        (ZERO, {}, '"min_instances": "0"', "min_instances"),
        (ZERO | {"instance_type": "ml.c7i.8xlarge"}, ZERO, '"ml.c7i.8xlarge"', "instance_type"),
        (ZERO, ZERO | {"model": "JULIA_1"}, '"instance_type": "ml.c6i.8xlarge"', "instance_type"),
        (RELEASE | {"model": "none"}, {"model": "none"}, '"release": ', "release"),
        (IN_S3 | {"model_version_id": "7"}, IN_S3, '"model_version_id": "7"', "model_version_id"),
        (BOTH, TRAINED, '"fallback": "QWEN3_5_4B"', "fallback"),
        (BOTH | {"fallback_when_unsure": True}, BOTH, "true", "fallback_when_unsure"),
        (TRAINED | {"review_percent": 20}, TRAINED, '"review_percent": 20', "review_percent"),
        ({"keep_logs": True}, {}, '"keep_logs": true', "keep_logs"),
        ({"base_image_uri": OUR_IMAGE}, {}, OUR_IMAGE, "base_image_uri"),
        ({"permissions_boundary": "Ours"}, {}, '"Ours"', "permissions_boundary"),
        (
            {"stacks": "ReleaseCpu", "readers": ["444455556666"]},
            {"stacks": "ReleaseCpu"},
            '"readers": ["444455556666"]',
            "readers",
        ),
    ],
)
def test_an_omission_is_stopped_with_both_lines_and_none_passes(update, old, new, keep, remove):
    reason = update(old, new)

    assert f"-c {remove}=none" in reason
    assert keep in reason.partition("in cdk.json: ")[2]
    assert update(old, new | {remove: "none"}) is None
    assert update(old, new, "UPDATE_ROLLBACK_IN_PROGRESS") is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"api": True, "endpoint_name": "ours", "model": "KEV_4B"}),
        ({"endpoint_name": "ours"}, {"endpoint_name": "theirs"}),
        ({"api": True, "api_keys": "web,partner"}, {"api": True, "api_keys": "web"}),
        ({"api": True, "api_keys": "web"}, {"api": False}),
        ({"api": True, "api_keys": "default"}, {"api": True}),
        ({"api": "false", "calibration": "none", "model": "qwen3.5-4b"}, {}),
        (IN_S3 | {"model_version_id": "7"}, {"model": "KEV_4B"}),
        ({"min_instances": 2, "instance_type": "ml.c7i.8xlarge", "candidate": "KEV_4B"}, {}),
        (ZERO, ZERO | {"max_instances": 3}),
        (ZERO, ZERO | {"instance_type": "ml.c7i.8xlarge"}),
        (ZERO, {"min_instances": 1}),
        (RELEASE, {"model": "QWEN3_5_4B"}),
    ],
)
def test_what_is_stated_or_loses_nothing_passes(update, old, new):
    assert update(old, new) is None


def test_leaving_out_the_fallbacks_calibration_is_stopped(update, tmp_path):
    calibration = json.loads((PINNED / "ec5f61b/calibration.json").read_text())
    calibration["scoring"]["model_sha256"] = Model.QWEN3_5_4B.sha256
    (file := tmp_path / "second.json").write_text(json.dumps(calibration))
    old = BOTH | {"fallback_calibration": str(file)}

    assert "-c fallback_calibration=none" in update(old, BOTH)
    assert update(old, BOTH | {"fallback_calibration": "none"}) is None


def test_none_asks_for_the_default_over_a_general_setting():
    overridden = synthesized(model="KEV_4B", **{"DecisionCpu:model": "none", "api": "None"})
    assert overridden.environment == synthesized().environment


def test_nothing_but_its_own_function_comes_before_the_guard():
    template = synthesized(api=True)
    check = template.id(GUARD)

    early = {name for name in template.resources if check not in template.waits_for(name)}

    assert all(name.startswith("GuardHandler") for name in early - {check})
    assert template.template["Outputs"]["LibraryVersion"]["Value"] == __version__


def test_a_releases_latches_come_first_when_they_refuse_and_last_when_they_cannot_be_undone():
    template = synthesized(**RELEASE, endpoint_name="ours", checks="none")
    tiers = {name: props["Properties"].get("Tier") for name, props in template.resources.items()
             if "Properties" in props}  # fmt: skip
    [last] = (name for name, tier in tiers.items() if tier == "Advanced")
    first = {name for name, tier in tiers.items() if tier == "Standard"}

    assert len(first) == len(LATCHED) - 2
    assert template.waits_for(last) == template.resources.keys() - {last}
    for name in template.resources.keys() - first:
        assert first <= template.waits_for(name)


def test_a_building_stack_is_latched_against_a_sudden_release():
    built, hosted = synthesized(api=True), synthesized(**RELEASE)

    tiers = [
        each.resources["KeepApiOrSetItToNone"]["Properties"]["Tier"] for each in (built, hosted)
    ]

    assert tiers == ["Advanced", "Standard"]


def test_a_stack_with_no_record_has_its_name_checked_whatever_its_size():
    expected = synthesized(min_instances=2).one(GUARD)["Resources"]

    kept = {each["Setting"]: each["Kept"] for each in expected}

    assert kept["endpoint_name"] == ["decisioncpu-endpoint-17e08e71"]
    assert kept["model"] == ["DecisionWeightsdc525b47Build"]  # as in stacks of version 0.1.0


def test_an_exported_template_has_no_guard():
    template = synthesized(**RELEASE, export=True)
    assert not [name for name in template.resources if name.startswith(("Guard", "Keep"))]
    assert template.ids(ENDPOINT)


def test_a_build_shares_cdk_json_with_an_endpoint():
    context = {"api": True, "calibration": "missing.json", "model": "KEV_4B"}
    [stack] = add_stacks(new_app(stacks="ReleaseCpu", **context))

    [warning] = our_warnings(stack)
    assert "no effect on ReleaseCpu, which has no endpoint: api, calibration." in warning
    assert "api" not in json.loads(stack.node.find_child("Settings").value)


def test_a_setting_that_is_in_cdk_json_twice_is_refused(tmp_path):
    (tmp_path / "cdk.json").write_text('{"context": {"model": "new.gguf", "model": "old.gguf"}}')
    with refused("model is in cdk.json 2 times"):
        refuse_repeated_keys(tmp_path / "cdk.json")


def test_the_manual_lists_every_guarded_setting():
    rows = (ROOT / "docs/reference/context.md").read_text().splitlines()
    marked = [row.split("`")[1] for row in rows if row.endswith(("Always |", "a release |"))]
    assert sorted(marked) == sorted(GUARDED)
