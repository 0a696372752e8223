"""Counts the instances of a deployed endpoint, or its serverless concurrency."""

from collections import Counter
from typing import Any

from decision_client import EndpointError, InvalidRequestError
from decision_client.connections.aws import aws_session, service_client
from decision_client.connections.failures import aws_errors


def instances_of(sagemaker: Any, name: str, *, for_quota: bool = False) -> Counter[str]:
    """Counts the instances by type. A quota also counts shadows, and those that are starting."""

    def variants_of(described: dict[str, Any]) -> list[dict[str, Any]]:
        shadows = described.get("ShadowProductionVariants", []) if for_quota else []
        return [*described.get("ProductionVariants", ()), *shadows]

    if (endpoint := _described(sagemaker, name)) is None:
        return Counter()
    running: Counter[str] = Counter()
    counts = {}
    for variant in (variants := variants_of(endpoint)):
        if pools := variant.get("InstancePools"):
            running.update({pool["InstanceType"]: pool["CurrentInstanceCount"] for pool in pools})
        else:
            desired = variant.get("DesiredInstanceCount", 0) if for_quota else 0
            counts[variant["VariantName"]] = max(variant.get("CurrentInstanceCount", 0), desired)
    starting = for_quota and not variants  # an endpoint that is being created lists none yet
    if not (starting or any(counts.values())):
        return +running
    try:
        with aws_errors("sagemaker:DescribeEndpointConfig"):
            config = sagemaker.describe_endpoint_config(
                EndpointConfigName=endpoint["EndpointConfigName"]
            )
    except InvalidRequestError as error:
        raise EndpointError(
            f"endpoint {name} has lost its config, so its type is unknown"
        ) from error
    for planned in variants_of(config):
        if "InstanceType" in planned:
            initial = planned.get("InitialInstanceCount", 0) if starting else 0
            running[planned["InstanceType"]] += counts.get(planned["VariantName"], initial)
    return +running


def deployed_instances(endpoint: str, region: str | None, profile: str | None) -> dict[str, int]:
    """The instances by type, or none if the caller may only invoke the endpoint, as is common."""
    sagemaker = service_client(aws_session(profile), "sagemaker", region)
    try:
        return dict(instances_of(sagemaker, endpoint))
    except (EndpointError, KeyError):
        return {}


def concurrency_of(sagemaker: Any, name: str) -> int:
    """The most concurrent requests of a serverless endpoint, and 0 for any other."""
    variants = (_described(sagemaker, name) or {}).get("ProductionVariants", ())
    return sum(
        max(
            variant.get(config, {}).get("MaxConcurrency", 0)
            for config in ("CurrentServerlessConfig", "DesiredServerlessConfig")
        )
        for variant in variants
    )


def _described(sagemaker: Any, name: str) -> dict[str, Any] | None:
    """The endpoint's description, or None if it has been deleted."""
    try:
        with aws_errors("sagemaker:DescribeEndpoint"):
            return dict(sagemaker.describe_endpoint(EndpointName=name))
    except InvalidRequestError:
        return None
