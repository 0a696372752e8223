"""Walks the public signatures, so that a new prop cannot miss what holds for its type."""

import inspect
import json
import re
import types
from dataclasses import is_dataclass
from typing import Union, get_args, get_origin, get_type_hints

import pytest
from aws_cdk import CfnParameter, Duration
from aws_cdk import aws_applicationautoscaling as autoscaling
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

import decision_cdk as cdk
from decision_cdk import ChatEndpoint, DecisionEndpoint, InvalidProps, Model
from decision_client import YesNo
from tests.cdk.synth import Synthesized, new_stack, refused

NOISE = r"Token\[|e\+289"
COMMIT, SHA256 = "a" * 40, "b" * 64
FACTORIES = {
    Model: ("from_hugging_face", "from_s3", "from_s3_archive", "from_strands_checkpoint"),
    cdk.Candidate: ("shadow",),
    cdk.Deployment: ("canary",),
    cdk.ModelArtifact: ("shared",),
    cdk.BaseImage: ("shared",),
}
# Their constructors are for the library, which passes them values that it has checked.
INTERNAL = (
    Model,
    cdk.Release,
    cdk.Candidate,
    cdk.Deployment,
    cdk.EndpointAlarms,
    cdk.EndpointAutoscaling,
)
REQUIRED = {
    "accelerator": lambda stack: cdk.Accelerator.CPU,
    "base_repository": lambda stack: "acme/base",
    "base_revision": lambda stack: COMMIT,
    "bucket": lambda stack: s3.Bucket.from_bucket_name(stack, "Ours", "ours"),
    "construct_id": lambda stack: "It",
    "cores": lambda stack: 8,
    "endpoint": lambda stack: DecisionEndpoint.from_endpoint_name(stack, "Theirs", "theirs"),
    "expected": lambda stack: "yes",
    "file": lambda stack: "m.gguf",
    "instance_type": lambda stack: "ml.x1.4xlarge",
    "memory_mib": lambda stack: 65536,
    "model": lambda stack: Model.KEV_4B,
    "options": lambda stack: ["yes", "no"],
    "question": lambda stack: "Late?",
    "questions": lambda stack: {"late": YesNo("Late?")},
    "repository": lambda stack: "acme/tiny",
    "revision": lambda stack: COMMIT,
    "schedule": lambda stack: autoscaling.Schedule.cron(hour="8", minute="0"),
    "scope": lambda stack: stack,
    "sha256": lambda stack: SHA256,
    "state": lambda stack: "It is late.",
}
PASSED_AS = {
    cdk.Alarms: lambda it: {"alarms": it},
    cdk.Asynchronous: lambda it: {"asynchronous": it},
    cdk.BuildSettings: lambda it: {"builds": it},
    cdk.Candidate: lambda it: {"candidate": it},
    cdk.Check: lambda it: {"checks": [it]},
    cdk.DataCapture: lambda it: {"data_capture": it},
    cdk.Deployment: lambda it: {"deployment": it, "scaling": cdk.Scaling.fixed(4)},
    cdk.EngineSettings: lambda it: {"engine": it},
    cdk.Hardware: lambda it: {"instance_type": it},
    cdk.PrefixAwareRouting: lambda it: {"routing": it},
    cdk.Serverless: lambda it: {"serverless": it},
    cdk.Scaling: lambda it: {"scaling": it},
    cdk.ScalingSchedule: lambda it: {"scaling": cdk.Scaling(schedules=[it])},
    Model: lambda it: {"model": it},
}


def public_calls():
    for kind in (getattr(cdk, name) for name in cdk.__all__):
        if not isinstance(kind, type):
            continue
        if (is_dataclass(kind) or issubclass(kind, Construct)) and kind not in INTERNAL:
            yield kind
        yield from (getattr(kind, name) for name in FACTORIES.get(kind, ()))


def props_of(call):
    is_construct = isinstance(call, type) and not is_dataclass(call)
    hints = get_type_hints(inspect.unwrap(call.__init__) if is_construct else call)
    if "props" in hints:
        keywords = inspect.signature(call.__init__).parameters
        hints = {name: each.annotation for name, each in keywords.items() if name != "self"}
    for name, hint in hints.items():
        if name not in ("return", "construct_id", "id") or is_dataclass(call):
            yield name, hint


def props_that_take(*kinds):
    return [
        pytest.param(call, prop, kind, id=f"{call.__qualname__}-{prop}-{kind.__name__}")
        for call in public_calls()
        if call not in (cdk.Endpoint, cdk.DecisionEndpointBase)
        for prop, hint in props_of(call)
        for kind in (get_args(hint) if get_origin(hint) in (Union, types.UnionType) else [hint])
        if kind in kinds
    ]


def deploy(stack, call, prop, value):
    """Make it with that one prop, and put it to use."""
    signature = inspect.signature(call.__init__ if isinstance(call, type) else call)
    props = {
        name: REQUIRED[name](stack)
        for name, each in signature.parameters.items()
        if name in REQUIRED and each.default is each.empty and each.kind is not each.VAR_KEYWORD
    }
    if "key" in signature.parameters:
        props["key"] = "m.tar.gz" if call == Model.from_s3_archive else "m.gguf"
    if prop == "accept_licence":
        props["model"] = Model.OPENJEV
    made = call(**props | {prop: value})
    if isinstance(made, cdk.ApiKey):
        made = cdk.DecisionApi(stack, "Api", endpoint=REQUIRED["endpoint"](stack), keys=[made])
    if isinstance(made, cdk.DecisionTask):
        sfn.StateMachine(stack, "Machine", definition_body=sfn.DefinitionBody.from_chainable(made))
    if not isinstance(made, Construct):
        DecisionEndpoint(stack, "Router", **PASSED_AS[type(made)](made))
    return Synthesized(stack).template


@pytest.mark.parametrize(("call", "prop", "kind"), props_that_take(bool))
def test_text_is_never_taken_for_a_flag(call, prop, kind):
    with refused(f"{prop} ('false')"):
        deploy(new_stack(), call, prop, "false")


@pytest.mark.parametrize(("call", "prop", "kind"), props_that_take(bool, str, int, float, Duration))
def test_a_deploy_time_value_reaches_the_template_or_is_refused_by_name(call, prop, kind):
    stack = new_stack(validated=True)
    is_text = kind in (bool, str)
    parameter = CfnParameter(stack, "Chosen", type="String" if is_text else "Number")
    value = parameter.value_as_string if is_text else parameter.value_as_number
    try:
        template = deploy(stack, call, prop, Duration.seconds(value) if kind is Duration else value)
    except InvalidProps as error:
        outcome, wanted = str(error), rf"\b{prop}\b"
    else:
        outcome, wanted = json.dumps(template["Resources"]), '"Ref": "Chosen"'
    assert re.search(wanted, outcome), f"use {prop}, or refuse a deploy-time value by its name"
    assert not re.search(NOISE, outcome)


def test_a_deploy_time_duration_must_be_in_seconds():
    stack = new_stack()
    minutes = Duration.minutes(CfnParameter(stack, "Chosen", type="Number").value_as_number)
    with refused("startup_timeout is a deploy-time value in minutes…Duration.seconds("):
        ChatEndpoint(stack, "Chat", startup_timeout=minutes)
