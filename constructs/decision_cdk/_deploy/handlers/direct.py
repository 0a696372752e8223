"""A resource whose function answers CloudFormation itself, once the work is done."""

import json
import traceback
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import boto3

from .endpoints.fleet import StillBusy
from .endpoints.scaling import ScalingLost
from .retries import with_retries

# How many invocations may wait for a busy fleet. Together they fit in CloudFormation's hour.
ROUNDS = 9


class Refusal(Exception):
    """Fails the request with a reason that is complete in itself."""


@dataclass(frozen=True)
class Direct:
    action: Callable[[dict[str, Any]], dict[str, str] | None]
    named_by: str
    """The property that is its physical id."""

    def __call__(self, event: dict[str, Any], context: Any) -> None:
        name = event["ResourceProperties"][self.named_by]
        deleting = event["RequestType"] == "Delete"
        reply = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")} | {
            "PhysicalResourceId": event["PhysicalResourceId"] if deleting else name,
            "Status": "SUCCESS",
        }
        try:
            try:
                reply["Data"] = with_retries(lambda: self.action(event)) or {}
            except Exception as error:
                if not isinstance(error.__cause__ or error, StillBusy) or _round(event) == ROUNDS:
                    raise
                with_retries(lambda: _continue(event, context.invoked_function_arn))
                return
        except Exception as error:
            traceback.print_exc()
            # What is left behind must not block a stack's deletion, but lost scaling must be seen.
            if not deleting or isinstance(error, ScalingLost):
                intro = "" if isinstance(error, Refusal) else f"Could not set up {name}: "
                reply |= {"Status": "FAILED", "Reason": f"{intro}{error}"[:1000]}
        with_retries(lambda: _send(event["ResponseURL"], reply))


def _round(event: dict[str, Any]) -> int:
    return int(event.get("Round", 1))


def _continue(event: dict[str, Any], function: str) -> None:
    """Invoke this function again, because an instance can start more slowly than it may run."""
    payload = json.dumps(event | {"Round": _round(event) + 1})
    boto3.client("lambda").invoke(FunctionName=function, InvocationType="Event", Payload=payload)


def _send(url: str, reply: dict[str, Any]) -> None:
    # The URL is signed for an empty content type.
    request = urllib.request.Request(
        url, json.dumps(reply).encode(), {"Content-Type": ""}, method="PUT"
    )
    urllib.request.urlopen(request, timeout=10).close()
