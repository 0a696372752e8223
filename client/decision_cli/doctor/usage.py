"""The endpoint instances that an account already runs."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from decision_cli.common.instances import instances_of
from decision_cli.doctor.account import Account
from decision_cli.doctor.demands import Fleet
from decision_client import InvalidRequestError, map_in_order
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_cloudformation import CloudFormationClient
    from mypy_boto3_sagemaker import SageMakerClient


def instances_in_use(account: Account, fleets: Sequence[Fleet]) -> Counter[str]:
    """By type, without those that `fleets` will keep, which their own maximum already counts."""
    sagemaker: SageMakerClient = account.client("sagemaker")
    with aws_errors("sagemaker:ListEndpoints"):
        listing = sagemaker.get_paginator("list_endpoints")
        pages = listing.paginate(PaginationConfig={"PageSize": 100})
        names = list(pages.search("Endpoints[?EndpointStatus != 'Failed'].EndpointName"))
    if not names:
        return Counter()
    cloudformation = account.client("cloudformation")
    kept = {
        (name, instance_type)
        for fleet in fleets
        if (name := _deployed_name(cloudformation, fleet))
        for instance_type in fleet.instance_types
    }
    used: Counter[str] = Counter()
    counted = map_in_order(lambda name: instances_of(sagemaker, name, for_quota=True), names)
    for name, running in zip(names, counted, strict=True):
        used.update({kind: n for kind, n in running.items() if (name.lower(), kind) not in kept})
    return used


def _deployed_name(cloudformation: "CloudFormationClient", fleet: Fleet) -> str | None:
    """In lower case, as an ARN may have it."""
    physical_id = fleet.stack
    try:
        with aws_errors("cloudformation:DescribeStackResource"):
            for logical_id in fleet.path:
                found = cloudformation.describe_stack_resource(
                    StackName=physical_id, LogicalResourceId=logical_id
                )
                if not (physical_id := found["StackResourceDetail"].get("PhysicalResourceId", "")):
                    return None
    except InvalidRequestError:  # not deployed yet
        return None
    return physical_id.rpartition("/")[2].lower()
