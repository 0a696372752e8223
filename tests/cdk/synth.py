"""Synthesizes constructs as a user's app would, and reads the result."""

import copy
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest
from aws_cdk import App, Stack, Stage
from aws_cdk.assertions import Template

from decision_cdk import DecisionEndpoint, InvalidProps, Model
from tests.support import assemblies

ROOT = Path(__file__).parents[2]
# Without the settings that a user keeps there.
FEATURE_FLAGS = {
    key: value
    for key, value in json.loads((ROOT / "cdk.json").read_text())["context"].items()
    if key.startswith("@")
}

MODEL = "AWS::SageMaker::Model"
CONFIG = "AWS::SageMaker::EndpointConfig"
ENDPOINT = "AWS::SageMaker::Endpoint"
POLICY = "AWS::IAM::Policy"
ALARM = "AWS::CloudWatch::Alarm"
COMPONENT = "AWS::SageMaker::InferenceComponent"
SCALING = "Custom::EndpointScaling"


class Synthesized:
    def __init__(self, stack: Stack) -> None:
        self.template = dict(Template.from_stack(stack).to_json())
        self.outdir = Path(Stage.of(stack).outdir)
        self.resources = self.template["Resources"]

    def ids(self, kind: str) -> list[str]:
        return [key for key, resource in self.resources.items() if resource["Type"] == kind]

    def by_id(self, kind: str) -> dict[str, dict[str, Any]]:
        return {key: self.resources[key] for key in self.ids(kind)}

    def all(self, kind: str) -> list[dict[str, Any]]:
        return [self.resources[key].get("Properties", {}) for key in self.ids(kind)]

    def id(self, kind: str) -> str:
        [key] = self.ids(kind)
        return key

    def one(self, kind: str) -> dict[str, Any]:
        return self.resources[self.id(kind)]["Properties"]

    @property
    def container(self) -> dict[str, Any]:
        return self.one(MODEL)["PrimaryContainer"]

    @property
    def environment(self) -> dict[str, str]:
        return self.container["Environment"]

    @property
    def variant(self) -> dict[str, Any]:
        [variant] = self.one(CONFIG)["ProductionVariants"]
        return variant

    @property
    def saved_scaling(self) -> str:
        """The logical id of the parameter that holds the scaling settings."""
        [key] = [key for key in self.ids("AWS::SSM::Parameter") if "ScalingSettings" in key]
        return key

    @property
    def scaling_target(self) -> float:
        return self.one(SCALING)["TargetValue"]

    def depends_on(self, logical_id: str) -> set[str]:
        return set(self.resources[logical_id].get("DependsOn", []))

    def waits_for(self, logical_id: str) -> set[str]:
        """All that CloudFormation handles first, through references too."""
        found, unread = set(), [logical_id]
        while unread:
            key = unread.pop()
            named = re.findall(r'"(?:Ref|Fn::GetAtt)": \[?"(\w+)"', json.dumps(self.resources[key]))
            new = (set(named) & self.resources.keys() | self.depends_on(key)) - found
            found |= new
            unread += new
        return found

    def changed_from(self, before: "Synthesized") -> set[str]:
        """The types of the resources that differ. Those that merely refer to one are left out."""
        old, new = before.resources, self.resources
        return {(old | new)[key]["Type"] for key in old | new if old.get(key) != new.get(key)}

    def named(self, prefix: str) -> dict[str, Any]:
        """The properties of the one resource whose logical id is `prefix` and a hash."""
        [key] = [key for key in self.resources if key[:-8] == prefix]
        return self.resources[key]["Properties"]

    def allowed(self, prefix: str) -> dict[str, list[str]]:
        """A policy as action -> resources, with references written as <Name>."""
        allowed: dict[str, list[str]] = {}
        for statement in self.named(prefix)["PolicyDocument"]["Statement"]:
            for action in listed(statement["Action"]):
                allowed.setdefault(action, []).extend(map(text, listed(statement["Resource"])))
        return allowed

    def project_of(self, resource_type: str) -> dict:
        """Where the type has several resources, pass the logical id of one."""
        key = resource_type if resource_type in self.resources else self.id(resource_type)
        name = self.resources[key]["Properties"]["ProjectName"]["Ref"]
        return self.template["Resources"][name]["Properties"]

    def policies_of(self, role_id: str) -> dict[str, dict]:
        return {
            name: policy["Properties"]
            for name, policy in self.by_id("AWS::IAM::Policy").items()
            if {"Ref": role_id} in policy["Properties"]["Roles"]
        }

    def role_may(self, role_id: str, action: str) -> set[str]:
        """The resources on which the role may do `action`."""
        return {
            text(resource)
            for policy in self.policies_of(role_id).values()
            for statement in policy["PolicyDocument"]["Statement"]
            if action in listed(statement["Action"])
            for resource in listed(statement["Resource"])
        }

    def build_role_of(self, resource_type: str) -> str:
        return self.project_of(resource_type)["ServiceRole"]["Fn::GetAtt"][0]

    def source_of(self, resource_type: str) -> Path:
        """The folder that CodeBuild would unpack."""
        location = json.dumps(self.project_of(resource_type)["Source"]["Location"])
        (folder,) = (a for a in self.outdir.glob("asset.*") if a.suffix[1:] in location)
        return folder

    def run_build(self, resource_type: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run the buildspec's command on the shipped source, as CodeBuild would."""
        project = self.project_of(resource_type)
        fixed = project["Environment"].get("EnvironmentVariables", [])
        variables = {entry["Name"]: text(entry["Value"]) for entry in fixed} | variables
        spec = json.loads(project["Source"]["BuildSpec"])
        (command,) = spec["phases"]["build"]["commands"]
        _python, *arguments = shlex.split(command)
        return subprocess.run(
            [sys.executable, "-B", *arguments],
            cwd=self.source_of(resource_type),
            env=os.environ | {"no_proxy": "*"} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )


def text(value: Any) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return separator.join(map(text, parts))
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"<{name}.{attribute}>"
        case str():
            return value
        case _:
            return json.dumps(value)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def metrics_of(alarm: dict[str, Any]) -> dict[str, dict[str, str]]:
    """An alarm's metrics, as name -> dimensions."""
    queries = alarm.get("Metrics", [{"MetricStat": {"Metric": alarm}}])
    metrics = [query["MetricStat"]["Metric"] for query in queries if "MetricStat" in query]
    return {
        m["MetricName"]: {d["Name"]: text(d["Value"]) for d in m["Dimensions"]} for m in metrics
    }


def refused(message):
    """`…` stands for any text."""
    return pytest.raises(InvalidProps, match=".*".join(map(re.escape, message.split("…"))))


def new_app(*, validated: bool = False, **context: Any) -> App:
    """The CDK's validator takes a fifth of a synthesis, so only the tests about it ask for it."""
    return App(
        outdir=assemblies.new_folder(),
        context=FEATURE_FLAGS | context,
        builtin_cloud_formation_validation=validated,
        stack_traces=False,
        tree_metadata=False,
    )


def new_stack(*, validated: bool = False, **props: Any) -> Stack:
    return Stack(new_app(validated=validated), "Shop", **props)


def synth(kind: Callable[..., object] = DecisionEndpoint, **props: Any) -> Synthesized:
    """A stack named Shop with one endpoint named Router. Tests share it if the props are plain.

    A test that patches the library must make its own stack.
    """
    is_plain = all(isinstance(value, str | int | Model) for value in props.values())
    reads_a_file = any(prop.endswith("calibration") for prop in props)
    make = _synth if is_plain and not reads_a_file else _synth.__wrapped__
    return copy.deepcopy(make(kind, **props))


@lru_cache(maxsize=None, typed=True)
def _synth(kind: Callable[..., object], **props: Any) -> Synthesized:
    stack = new_stack()
    kind(stack, "Router", **props)
    return Synthesized(stack)
