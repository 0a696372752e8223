"""Custom resources that keep autoscaling out of an update's way, and in force after it.

SageMaker refuses a new instance type while a scalable target is registered, so three resources
stand around the Endpoint, in this order: recovery, pause, Endpoint, settings.

    An update succeeds:      pause deregisters, and settings registers.
    A later resource fails:  both do the same again, around the Endpoint's way back.
    The Endpoint fails:      settings has not started, so the rollback sends it nothing. But
                             recovery is new with each instance type, so the rollback's clean-up
                             deletes it, and then it registers the settings that were last applied.

Pause comes before every other update too. It waits until the fleet has stopped scaling, and says
whether the new fleet can keep the old one's size. In a rollback it neither wakes a fleet nor fails
on a busy one: that may be what failed the update, and a failed rollback leaves the stack stuck.
"""

import json
import math
from contextlib import suppress
from typing import Any

import boto3

from ..retries import with_retries
from ..stack import is_rolling_back
from .fleet import Fleet, StillBusy
from .scalable_target import ScalableTarget


class ScalingLost(Exception):
    """A rollback has left an endpoint without its autoscaling."""


def handle_pause(event: dict[str, Any]) -> dict[str, str] | None:
    if event["RequestType"] == "Delete":
        return None
    new = event["ResourceProperties"]
    # A Create meets a fleet too, if an upgrade of this library has added the resource.
    old = event.get("OldResourceProperties", new | {"Model": None})
    size = None
    # Under a new name the old endpoint is not updated, and serves until it is deleted.
    # A fleet that was and stays fixed needs nothing, and the role may not even look at it.
    if old["ResourceId"] == new["ResourceId"] and not ("Fixed" in old and "Fixed" in new):
        try:
            size = _prepare(new, old)
        except StillBusy:
            if not is_rolling_back(old | new):  # An earlier version's properties name no stack.
                raise
    return {"NotRetained": _not_retained(new, size)} if "FewestToKeep" in new else None


def _not_retained(props: dict[str, Any], size: int | None) -> str:
    """The variant property that the update takes from its config, and not from the old fleet."""
    saved = _saved_settings(props)
    if saved.get("Config") == props["Config"]:
        # A rollback. Another answer would update the Endpoint to the config that it may still have.
        return str(saved["NotRetained"])
    fewest, most = int(props["FewestToKeep"]), float(props.get("MostToKeep", math.inf))
    # To keep the size, name the weight, which has no effect on an endpoint's only variant.
    return "DesiredWeight" if size is None or fewest <= size <= most else "DesiredInstanceCount"


def _prepare(new: dict[str, Any], old: dict[str, Any]) -> int | None:
    """Returns the size of the fleet, once it can be updated."""
    if old["InstanceTypes"] != new["InstanceTypes"]:
        ScalableTarget(new).deregister()
    # SageMaker removes no variant that scales, and the candidate's own resources go only later.
    if "Candidate" in old and "Candidate" not in new:
        ScalableTarget(new | {"ResourceId": old["Candidate"]}).deregister()
    fleet = Fleet(new)
    size = fleet.wait_until_stable()
    has_new_copies = any(old.get(key) != new.get(key) for key in ("Model", "Copy"))
    # With no copy to replace, the update would pass without starting the new container.
    if size == 0 and has_new_copies and fleet.can_wake() and not is_rolling_back(old | new):
        fleet.start_one_copy()
        size = fleet.wait_until_stable()
    return size


def handle_settings(event: dict[str, Any]) -> None:
    settings = event["ResourceProperties"]
    old = event.get("OldResourceProperties", settings)
    target = ScalableTarget(settings)
    if event["RequestType"] == "Delete" or not _is_automatic(settings):
        if _is_automatic(old):
            target.deregister()
        # The update has kept the size of every variant, also that of a candidate with a new one.
        if event["RequestType"] != "Delete" and "Instances" in settings:
            Fleet(settings).resize(int(settings["Instances"]))
    elif _differ_in_tags_only(settings, old) and (arn := target.find_arn()):
        # Registering would undo the bounds that a schedule has set.
        target.retag(arn, old)
    else:
        target.register(old)


def _differ_in_tags_only(new: dict[str, Any], old: dict[str, Any]) -> bool:
    return {key for key in new | old if new.get(key) != old.get(key)} == {"Tags"}


def handle_recovery(event: dict[str, Any]) -> None:
    if event["RequestType"] != "Delete":
        return
    props = event["ResourceProperties"]
    # When the endpoint itself is removed, the parameter goes first.
    while saved := _saved_settings(props):
        _recover(saved | {"Tags": props.get("Tags", {})})  # Tags might not fit in the parameter.
        if "CandidateParameter" not in saved:
            break
        props = props | {"SettingsParameter": saved["CandidateParameter"]}


def _saved_settings(props: dict[str, Any]) -> dict[str, Any]:
    ssm = boto3.client("ssm")
    with suppress(ssm.exceptions.ParameterNotFound):
        return dict(
            json.loads(ssm.get_parameter(Name=props["SettingsParameter"])["Parameter"]["Value"])
        )
    return {}


def _recover(settings: dict[str, Any]) -> None:
    target = ScalableTarget(settings)
    if not _is_automatic(settings) or target.find_arn():
        return
    try:
        if with_retries(Fleet(settings).wait_until_stable) is not None:
            with_retries(lambda: target.register(settings))
    except Exception as error:
        raise ScalingLost(
            f"autoscaling is off; change any setting of Scaling and deploy again. Cause: {error}"
        ) from error


def _is_automatic(settings: dict[str, Any]) -> bool:
    return "MaxCapacity" in settings
