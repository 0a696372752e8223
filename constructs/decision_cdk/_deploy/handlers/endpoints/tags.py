"""The tags of what a custom resource makes, which CloudFormation itself never sees."""

from typing import Any


def dropped_tags(props: dict[str, Any], old: dict[str, Any]) -> list[str]:
    """Only ours, so that a tag which someone else has added stays."""
    return sorted(old.get("Tags", {}).keys() - props.get("Tags", {}).keys())


def sibling_arn(arn: str, service: str, resource: str) -> str:
    """In the partition, region and account of `arn`."""
    _, partition, _, region, account, _ = arn.split(":", 5)
    return f"arn:{partition}:{service}:{region}:{account}:{resource}"
