"""Stops or warns when a command does not cover a stack that is deployed and billing."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from decision_cdk import InvalidProps
from stacks.context import Context

_SHORT_TIMEOUTS = Config(connect_timeout=3, read_timeout=5, retries={"total_max_attempts": 2})


def check_deployed(values: Mapping[str, object], billing: Sequence[str], chosen: list[str]) -> None:
    is_default = not Context(values, "").is_set("stacks")
    # The CDK does not tell an app its command, but one that makes no template bundles no stack.
    may_destroy = values.get("aws:cdk:bundling-stacks") == []
    if not (is_default or may_destroy) or "CDK_DEFAULT_ACCOUNT" not in os.environ:
        return
    deployed = [name for name in billing if _is_deployed(name)]
    others = [name for name in deployed if name not in chosen]
    if not others:
        return
    message = (
        f"This command does not cover {' or '.join(others)}, which is deployed and billing. "
        f'Add -c stacks={others[0]}, or put "stacks": "{others[0]}" under "context" in cdk.json.'
    )
    if others == deployed and is_default:
        advice = f"If you mean {chosen[0]}, add -c stacks={chosen[0]}."
        raise InvalidProps(f"Context: stacks is not set. {message} {advice}")
    print(message, file=sys.stderr)


def _is_deployed(name: str) -> bool:
    """False too if it cannot be told: the app is not given the credentials of `--profile`."""
    with suppress(BotoCoreError, ClientError):
        client = boto3.client(
            "cloudformation", os.getenv("CDK_DEFAULT_REGION"), config=_SHORT_TIMEOUTS
        )
        stack = client.describe_stacks(StackName=name)["Stacks"][0]
        is_empty = stack["StackStatus"] in ("ROLLBACK_COMPLETE", "REVIEW_IN_PROGRESS")
        return not is_empty and stack["StackId"].split(":")[4] == os.environ["CDK_DEFAULT_ACCOUNT"]
    return False
