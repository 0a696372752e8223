"""On-demand prices of SageMaker hosting, for the constructs and the command line.

They are as third parties quoted AWS's price list, so check them for your region and date.
"""

import re
from dataclasses import dataclass

HOURS_A_MONTH = 730


@dataclass(frozen=True, kw_only=True)
class Price:
    usd: float
    """For one instance and one hour."""
    date: str
    """When it was quoted, as YYYY-MM."""
    region: str = "us-east-1"
    estimated: bool = False
    """Not quoted, but scaled from another size of the same family, or from earlier prices."""


_QUOTED = {
    "2026-10": {
        "c6i.2xlarge": 0.408,
        "c7i.2xlarge": 0.428,
        "c7g.2xlarge": 0.348,
        "g6e.xlarge": 2.6054,
        "g6e.2xlarge": 2.8026,
        "g6.xlarge": 1.1267,
        "g6.2xlarge": 1.222,
        "g5.xlarge": 1.408,
        "g5.2xlarge": 1.515,
    },
    "2025-01": {
        "g6.12xlarge": 5.752,
        "g6.16xlarge": 4.246,
        "g6.24xlarge": 8.344,
        "g6.48xlarge": 16.688,
        "g5.4xlarge": 2.03,
        "g5.8xlarge": 3.06,
        "g5.12xlarge": 7.09,
        "g5.24xlarge": 10.18,
        "g5.48xlarge": 20.36,
        "g4dn.xlarge": 0.7364,
        "g4dn.2xlarge": 0.94,
        "g4dn.4xlarge": 1.505,
        "g4dn.8xlarge": 2.72,
        "g4dn.12xlarge": 4.89,
        "g4dn.16xlarge": 5.44,
    },
}
_PRICES = {
    f"ml.{name}": Price(usd=usd, date=date)
    for date, prices in _QUOTED.items()
    for name, usd in prices.items()
}


def hourly_price(instance_type: str) -> Price | None:
    """None if it is unknown."""
    if instance_type in _PRICES:
        return _PRICES[instance_type]
    # The price of a CPU type is proportional to its size; that of a GPU type is not.
    cpu = re.fullmatch(r"ml\.(c\w+)\.(?:large|(\d*)(x)large)", instance_type)
    if not cpu or not (known := _PRICES.get(f"ml.{cpu[1]}.2xlarge")):
        return None
    size = int(cpu[2] or 1) if cpu[3] else 0.5
    return Price(usd=round(known.usd * size / 2, 4), date=known.date, estimated=True)


def serverless_price(memory_mib: int, *, idle: bool = False) -> Price:
    """For one container that is busy for an hour, or that is kept warm and `idle` for one."""
    usd_per_gib_second = 0.000005 if idle else 0.00002
    return Price(usd=usd_per_gib_second * 3600 * memory_mib / 1024, date="2026-12", estimated=True)
