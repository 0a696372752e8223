"""Custom::SettingsGuard: stops a deploy of the ready-made app that leaves out a deployed setting.

It runs before the stack's record of its settings is updated, so the record is still the old one.
The record is a parameter, because a stack that is being updated may show no outputs.
"""

import json
from typing import Any

import boto3

from .direct import Refusal
from .stack import is_rolling_back, stack_resources


def handle(event: dict[str, Any]) -> None:
    props = event["ResourceProperties"]
    if event["RequestType"] == "Delete" or is_rolling_back(props):
        return
    ssm = boto3.client("ssm")
    try:
        deployed = json.loads(ssm.get_parameter(Name=props["Record"])["Parameter"]["Value"])
    except ssm.exceptions.ParameterNotFound:
        _check_resources(event["StackId"], props["Resources"])
    else:
        _check_settings(deployed, json.loads(props["Settings"]))


def _check_settings(deployed: dict[str, Any], given: dict[str, Any]) -> None:
    left_out = [lines for key in deployed if (lines := _missing(key, deployed[key] or {}, given))]
    if left_out:
        keep = ", ".join(json.dumps(lines)[1:-1] for lines in left_out)
        names = [next(iter(lines)) for lines in left_out]
        raise _refusal(names, keep)


def _missing(key: str, lines: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Which of a deployed setting's lines are left out."""
    # A key of two words is a default that the stack chose, and its first word is the setting.
    if not {key, key.split()[0]} & given.keys():
        return {name: value for name, value in lines.items() if value is not None}
    # Related settings, such as a model's version, are required only while the value stays.
    now = {name.rpartition(":")[2]: value for name, value in (given.get(key) or {}).items()}
    if not lines or now.get(key) != next(iter(lines.values())):
        return {}
    return {n: v for n, v in lines.items() if v is not None and n.rpartition(":")[2] not in now}


def _check_resources(stack_id: str, expected: list[dict[str, Any]]) -> None:
    """A stack with no record yet is checked by its resources, for the costliest omissions."""
    found = stack_resources(stack_id)
    lost = {
        each["Setting"]: name
        for each in expected
        for kind, logical_id, name in found
        # An endpoint's physical id is an ARN that ends in its name.
        if kind == each["Type"]
        and not {logical_id.partition("Staged")[0], name.rpartition("/")[2]} & set(each["Kept"])
    }
    if lost:
        shown = " and ".join(f"{setting} (for {name})" for setting, name in lost.items())
        raise _refusal(list(lost), f"the settings that you deployed with, such as {shown}")


def _refusal(names: list[str], keep: str) -> Refusal:
    # What to keep comes last, because it can be long enough to be cut off.
    return Refusal(
        f"This deploy leaves out {', '.join(names)}, which the stack has, so it changed nothing. "
        f"To remove on purpose, deploy once with {' '.join(f'-c {name}=none' for name in names)} . "
        f'To keep, add under "context" in cdk.json: {keep}'
    )
