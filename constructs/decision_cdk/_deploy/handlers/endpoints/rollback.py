"""Tells a rollback from a deploy, as CloudFormation's events look the same in both."""

from typing import Any

import boto3


def is_rolling_back(props: dict[str, Any]) -> bool:
    stacks = boto3.client("cloudformation").describe_stacks(StackName=props["RootStackId"])
    return "ROLLBACK" in stacks["Stacks"][0]["StackStatus"]
