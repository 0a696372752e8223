"""The pieces of Markdown that the generated pages are made of."""

import re
from collections.abc import Iterable, Sequence

_NOTICE = "This page is generated from the code. To change it, edit that and run `make reference`."


def page(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, [f"# {title}", _NOTICE, *blocks])) + "\n"


def paragraphs(text: str | None) -> str:
    """Put each paragraph on one line, since Python versions indent docstrings differently."""
    return "\n\n".join(" ".join(each.split()) for each in re.split(r"\n\s*\n", text or "")).strip()


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table with no rows is left out."""
    lines = [_row(cells) for cells in rows]
    return "\n".join([_row(headings), "|---" * len(headings) + "|", *lines]) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def code(*values: object) -> str:
    return ", ".join(f"`{value}`" for value in values)
