"""Flags that several commands share, and the settings that they give."""

import argparse
from collections.abc import Sequence
from typing import TypeVar

from decision_lab.captures.span import parse_time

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


def moment(text: str) -> float:
    """Reads 12h as that long ago, or a date. Returns seconds since 1970."""
    try:
        return parse_time(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text} must be like 30m, 12h, 7d, 2026-03-01 or 2026-03-01T14:00+01:00"
        ) from None


def add_overwrite_flag(parser: argparse.ArgumentParser, flag: str = "--out") -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help=f"replace whatever is at {flag}, even if edited"
    )


def strictest(shares: Sequence[tuple[Name, float]]) -> dict[Name, float]:
    """From a repeated OPTION=SHARE flag. An option that is named twice gets the higher share."""
    return {name: max(least for other, least in shares if other == name) for name, _ in shares}
