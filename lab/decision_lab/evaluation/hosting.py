"""What the instances behind an endpoint cost."""

from collections.abc import Mapping
from typing import Any

from decision_cli.instances import instances_of
from decision_client import EndpointError
from decision_client.connections.aws import aws_session, service_client
from decision_core.provisioning.prices import hourly_price

OWN_PRICE = "your price"


def priced(instances: Mapping[str, int], each_usd: float | None) -> dict[str, Any]:
    """`instances` counts them by type. `each_usd` is the user's own price for one, by the hour."""
    hosting: dict[str, Any] = {"instances": dict(instances), "hourly_usd": None}
    if each_usd is not None:
        return hosting | {"hourly_usd": each_usd * sum(instances.values()), "price": OWN_PRICE}
    prices = [(price, count) for kind, count in instances.items() if (price := hourly_price(kind))]
    if not prices or len(prices) < len(instances):
        return hosting
    sources = {
        f"{'estimated' if price.estimated else 'on-demand'} price in {price.region}, {price.date}"
        for price, _ in prices
    }
    total = sum(price.usd * count for price, count in prices)
    return hosting | {"hourly_usd": total, "price": "; ".join(sorted(sources))}


def deployed_instances(endpoint: str, region: str | None, profile: str | None) -> dict[str, int]:
    """Empty if SageMaker will not say: a caller often may invoke an endpoint and nothing else."""
    sagemaker = service_client(aws_session(profile), "sagemaker", region)
    try:
        return dict(instances_of(sagemaker, endpoint))
    except (EndpointError, KeyError):
        return {}
