"""Flags that several commands share, and the settings that they give."""

import argparse
from collections.abc import Sequence
from typing import TypeVar

Name = TypeVar("Name")


def share(text: str) -> float:
    """Reads 0.95 or 95%."""
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text} must be between 0 and 1, such as 0.95 or 95%")
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} must be 1 or more")
    return value


def add_overwrite_flag(parser: argparse.ArgumentParser, flag: str = "--out") -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help=f"replace whatever is at {flag}, even if edited"
    )


def strictest(shares: Sequence[tuple[Name, float]]) -> dict[Name, float]:
    """From a repeated OPTION=SHARE flag. An option that is named twice gets the higher share."""
    return {name: max(least for other, least in shares if other == name) for name, _ in shares}
