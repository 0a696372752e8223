"""Text for a terminal: tables, bars, and users' text made harmless."""

import sys
from collections.abc import Iterable, Mapping, Sequence

_WIDTH = 30


def aligned(rows: Iterable[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [
        max(len(row[at]) for row in cells if at < len(row)) for at in range(max(map(len, cells)))
    ]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def probability_bars(probabilities: Mapping[str, float], *, likeliest_first: bool = True) -> str:
    """A bar chart with one line for each option."""
    block = "█" if "utf" in (sys.stdout.encoding or "").lower() else "#"
    rows = [(printable(option), value) for option, value in probabilities.items()]
    width = max(len(option) for option, _ in rows)
    return "\n".join(
        f"  {option:<{width}} {value:6.1%} {block * round(value * _WIDTH)}".rstrip()
        for option, value in (sorted(rows, key=lambda row: -row[1]) if likeliest_first else rows)
    )


def printable(text: str) -> str:
    """Spells out control characters, so that a user's text cannot command the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs(4)) for line in text.split("\n"))
