"""What the instances behind an endpoint cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from decision_client import ConfigurationError
from decision_core.provisioning.prices import hourly_price

_OWN_PRICE = "your price"


@dataclass(frozen=True, kw_only=True)
class Hosting:
    """What serves the endpoint, so that a report can say what 1,000 decisions cost."""

    instance_type: str | None = None
    """Such as `ml.c6i.8xlarge`."""
    instances: int | None = None
    """How many serve the endpoint."""
    hourly_price: float | None = None
    """Of one instance, in USD. By default it is the type's on-demand price."""
    deployed: Mapping[str, int] = field(default_factory=dict)
    """The instances that SageMaker says it runs, counted by type. The fields above override it."""

    def __post_init__(self) -> None:
        if self.instances is not None and self.instances < 1:
            raise ConfigurationError(f"--instances ({self.instances}) must be 1 or more")
        if self.hourly_price is not None and not 0 < self.hourly_price < math.inf:
            raise ConfigurationError(f"--hourly-price ({self.hourly_price}) must be above 0")

    @property
    def instance_types(self) -> str | None:
        """What a resumed run must share with the earlier one, if both know it."""
        return " and ".join(sorted(self.deployed)) or self.instance_type

    def to_json(self, earlier: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """As metrics.json has it. What is not given comes from an `earlier` run's, if any."""
        earlier = earlier or {}
        before = earlier.get("instances", {})
        instances, price = self.deployed or before, self.hourly_price
        if self.instance_type or self.instances or (price and not instances):
            kind = self.instance_type or next(iter(instances), "instance")
            instances = {kind: self.instances or sum(instances.values()) or 1}
        had_own_price = earlier.get("price") == _OWN_PRICE and earlier.get("hourly_usd")
        if not price and had_own_price and any(before.values()) and set(before) == set(instances):
            price = earlier["hourly_usd"] / sum(before.values())
        return priced(instances, price)


def priced(instances: Mapping[str, int], each_usd: float | None) -> dict[str, Any]:
    """`instances` counts them by type. `each_usd` is the user's own price for one, by the hour."""
    hosting: dict[str, Any] = {"instances": dict(instances), "hourly_usd": None}
    if each_usd is not None:
        return hosting | {"hourly_usd": each_usd * sum(instances.values()), "price": _OWN_PRICE}
    prices = [(price, count) for kind, count in instances.items() if (price := hourly_price(kind))]
    if not prices or len(prices) < len(instances):
        return hosting
    sources = {
        f"{'estimated' if price.estimated else 'on-demand'} price in {price.region}, {price.date}"
        for price, _ in prices
    }
    total = sum(price.usd * count for price, count in prices)
    return hosting | {"hourly_usd": total, "price": "; ".join(sorted(sources))}
