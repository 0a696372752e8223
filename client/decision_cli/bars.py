"""Probabilities as bars, for a terminal."""

import sys
from collections.abc import Mapping

_WIDTH = 30


def probability_bars(probabilities: Mapping[str, float], *, likeliest_first: bool = True) -> str:
    """One line for each option."""
    block = "█" if "utf" in (sys.stdout.encoding or "").lower() else "#"
    rows = [(printable(option), value) for option, value in probabilities.items()]
    width = max(len(option) for option, _ in rows)
    return "\n".join(
        f"  {option:<{width}} {value:6.1%} {block * round(value * _WIDTH)}".rstrip()
        for option, value in (sorted(rows, key=lambda row: -row[1]) if likeliest_first else rows)
    )


def printable(text: str) -> str:
    """With control characters spelled out, so that text cannot command the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs(4)) for line in text.split("\n"))
