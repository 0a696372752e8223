"""The endpoint instances and the serverless concurrency that an account already has."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from decision_cli.app.account import Account
from decision_cli.doctor.demands import Fleet, ServerlessVariant
from decision_cli.instances import concurrency_of, instances_of
from decision_client import InvalidRequestError, map_in_order
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_cloudformation import CloudFormationClient
    from mypy_boto3_sagemaker import SageMakerClient


def instances_in_use(account: Account, fleets: Sequence[Fleet]) -> Counter[str]:
    """Running instances by type, without those of `fleets`, which would count twice."""
    sagemaker: SageMakerClient = account.client("sagemaker")
    if not (names := _endpoint_names(sagemaker)):
        return Counter()
    cloudformation = account.client("cloudformation")
    kept = {
        (name, instance_type)
        for fleet in fleets
        if (name := _deployed_name(cloudformation, fleet.path))
        for instance_type in fleet.instance_types
    }
    used: Counter[str] = Counter()
    counted = map_in_order(lambda name: instances_of(sagemaker, name, for_quota=True), names)
    for name, running in zip(names, counted, strict=True):
        used.update({kind: n for kind, n in running.items() if (name.lower(), kind) not in kept})
    return used


def concurrency_in_use(account: Account, ours: Sequence[ServerlessVariant]) -> list[int]:
    """The concurrency of each serverless endpoint that is not among `ours`."""
    sagemaker: SageMakerClient = account.client("sagemaker")
    if not (names := _endpoint_names(sagemaker)):
        return []
    cloudformation = account.client("cloudformation")
    kept = {_deployed_name(cloudformation, variant.path) for variant in ours}
    others = [name for name in names if name.lower() not in kept]
    return [n for n in map_in_order(lambda name: concurrency_of(sagemaker, name), others) if n]


def _endpoint_names(sagemaker: "SageMakerClient") -> list[str]:
    with aws_errors("sagemaker:ListEndpoints"):
        listing = sagemaker.get_paginator("list_endpoints")
        pages = listing.paginate(PaginationConfig={"PageSize": 100})
        return list(pages.search("Endpoints[?EndpointStatus != 'Failed'].EndpointName"))


def _deployed_name(cloudformation: "CloudFormationClient", path: Sequence[str]) -> str | None:
    """The endpoint's name if it is deployed, in lower case as an ARN may have it."""
    physical_id, *logical_ids = path
    try:
        with aws_errors("cloudformation:DescribeStackResource"):
            for logical_id in logical_ids:
                found = cloudformation.describe_stack_resource(
                    StackName=physical_id, LogicalResourceId=logical_id
                )
                if not (physical_id := found["StackResourceDetail"].get("PhysicalResourceId", "")):
                    return None
    except InvalidRequestError:  # not deployed yet
        return None
    return physical_id.rpartition("/")[2].lower()
