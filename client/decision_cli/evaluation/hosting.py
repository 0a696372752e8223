"""What the instances behind an endpoint cost."""

from collections import Counter
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from decision_client.connections.aws import aws_session, service_client


def priced(instances: Mapping[str, int], each_usd: float | None) -> dict[str, Any]:
    """`instances` counts them by type. `each_usd` is the user's own price for one, by the hour."""
    hosting: dict[str, Any] = {"instances": dict(instances), "hourly_usd": None}
    if each_usd is not None:
        return hosting | {"hourly_usd": each_usd * sum(instances.values()), "price": "your price"}
    if not instances or find_spec("decision_runtime") is None:
        return hosting
    from decision_core.provisioning.prices import hourly_price

    prices = [(price, count) for kind, count in instances.items() if (price := hourly_price(kind))]
    if len(prices) < len(instances):
        return hosting
    sources = {
        f"{'estimated' if price.estimated else 'on-demand'} price in {price.region}, {price.date}"
        for price, _ in prices
    }
    total = sum(price.usd * count for price, count in prices)
    return hosting | {"hourly_usd": total, "price": "; ".join(sorted(sources))}


def deployed_instances(endpoint: str, region: str | None, profile: str | None) -> dict[str, int]:
    """Empty if SageMaker will not say: a caller often may invoke an endpoint and nothing else."""
    sagemaker = service_client(aws_session(profile, None), "sagemaker", region)
    instances: Counter[str] = Counter()
    try:
        live = sagemaker.describe_endpoint(EndpointName=endpoint)
        planned = sagemaker.describe_endpoint_config(EndpointConfigName=live["EndpointConfigName"])
        types = {v["VariantName"]: v.get("InstanceType") for v in planned["ProductionVariants"]}
        for variant in live["ProductionVariants"]:
            only = {"InstanceType": types[variant["VariantName"]], **variant}
            for pool in variant.get("InstancePools") or [only]:
                instances[pool["InstanceType"]] += pool["CurrentInstanceCount"]
    except (BotoCoreError, ClientError, KeyError):
        return {}
    return dict(+instances) if all(instances) else {}
