"""Flags and number types that the commands of this loop share."""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from decision_lab.evaluation.hosting import OWN_PRICE, priced
from decision_lab.files.io import write_whole, writing

_HIDDEN = ".hide-cases"


def share(text: str) -> float:
    """0.95 or 95%."""
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text} must be between 0 and 1, such as 0.95 or 95%")
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} must be 1 or more")
    return value


def dollars(text: str) -> float:
    if not 0 < (value := float(text.removeprefix("$"))) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} must be above 0")
    return value


def add_cost_flags(parser: argparse.ArgumentParser) -> None:
    cost = parser.add_argument_group("cost")
    cost.add_argument("--instance-type", metavar="TYPE", help="such as ml.c6i.8xlarge")
    cost.add_argument("--instances", type=count, metavar="N", help="how many serve the endpoint")
    cost.add_argument("--hourly-price", type=dollars, metavar="USD", help="of one instance")


def add_hide_flag(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--hide-cases",
        action="store_true",
        help="leave the cases' text, file names and hosts out of the folder's pages from now on",
    )
    add("--show-cases", action="store_true", help="undo --hide-cases")


def hides_cases(arguments: argparse.Namespace, folder: Path) -> bool:
    """The folder keeps the choice, since its page may be where others read it."""
    mark = folder / _HIDDEN
    if arguments.hide_cases:
        write_whole(mark, [])
    elif arguments.show_cases and mark.exists():
        with writing(mark):
            mark.unlink()
    return mark.exists()


def hosting_for(
    arguments: argparse.Namespace,
    known: Mapping[str, int],
    earlier: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The flags go before what is `known` of the instances, and that before an `earlier` run."""
    earlier = earlier or {}
    before = earlier.get("instances", {})
    instances = dict(known := known or before)
    if arguments.instance_type or arguments.instances or (arguments.hourly_price and not known):
        kind = arguments.instance_type or next(iter(known), "instance")
        instances = {kind: arguments.instances or sum(known.values()) or 1}
    price = arguments.hourly_price
    is_priced = (
        earlier.get("price") == OWN_PRICE and earlier.get("hourly_usd") and any(before.values())
    )
    if price is None and is_priced and before.keys() == instances.keys():
        price = earlier["hourly_usd"] / sum(before.values())
    return priced(instances, price)
