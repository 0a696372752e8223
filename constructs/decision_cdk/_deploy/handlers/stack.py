"""What a handler must ask of its stack or work out itself, because its event does not say."""

from collections.abc import Mapping
from typing import Any

import boto3


def is_rolling_back(props: Mapping[str, Any]) -> bool:
    stacks = boto3.client("cloudformation").describe_stacks(StackName=props["RootStackId"])
    return "ROLLBACK" in stacks["Stacks"][0]["StackStatus"]


def stack_resources(stack_id: str) -> list[tuple[str, str, str]]:
    """The type, logical id and physical id of each resource."""
    stacks = boto3.client("cloudformation")
    pages = stacks.get_paginator("list_stack_resources").paginate(StackName=stack_id)
    return [
        (each["ResourceType"], each["LogicalResourceId"], each.get("PhysicalResourceId", ""))
        for page in pages
        for each in page["StackResourceSummaries"]
    ]


def dropped_tags(props: dict[str, Any], old: dict[str, Any]) -> list[str]:
    """The tags that the template no longer has. Those that someone else has added stay."""
    return sorted(old.get("Tags", {}).keys() - props.get("Tags", {}).keys())


def sibling_arn(arn: str, service: str, resource: str) -> str:
    """An ARN in the partition, region and account of `arn`."""
    _, partition, _, region, account, _ = arn.split(":", 5)
    return f"arn:{partition}:{service}:{region}:{account}:{resource}"
