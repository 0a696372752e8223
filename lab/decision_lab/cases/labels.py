"""Matches labels, as people type them, to options."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from decision_lab.cases.case import OFF_TOPIC, YES_NO, as_text
from decision_lab.tables.cells import cell_text
from decision_lab.tables.names import folded, listed, tidy

_YES_NO_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "1"), "true"),
    **dict.fromkeys(("false", "no", "n", "0"), "false"),
}
#: A comma before exactly three digits may mark thousands, so that is not read as a number.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d+|,(?!\d{3}$)0+)?|\.\d+)", re.ASCII)
#: Any other number may be a code, in which each digit counts, as in 2.10 or 0389.
_WHOLE = re.compile(r"\+?(-?(?:0|[1-9]\d*))(\.0+|,(?!000$)0+)?", re.ASCII)
_EXCEL_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")


def label_in(cell: Any) -> str:
    """Empty if the cell has none. Raises ValueError if it is a list of several."""
    if isinstance(cell, list):
        if len(cell) > 1:
            raise ValueError(
                f"it has several labels, {listed([cell_text(item) for item in cell])}; "
                "give each a column and a yes-or-no question"
            )
        cell = next(iter(cell), None)
    return "" if (text := tidy(cell_text(cell))) in _EXCEL_ERRORS else text


def number_in(label: str) -> Decimal | None:
    text = folded(label)
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def meaning(label: str) -> str:
    """The same for all spellings of a label, and for all ways to write a whole number."""
    return whole[1] if (whole := _WHOLE.fullmatch(text := folded(label))) else text


def labels_found(labels: Iterable[str]) -> list[str]:
    """Those that name an option, each in its commonest spelling.

    They are sorted, so that the rows' order changes nothing.
    """
    counts = Counter(labels)
    rarest_first = sorted(
        counts, key=lambda spelling: (counts[spelling], spelling == folded(spelling), spelling)
    )
    spellings = {folded(spelling): spelling for spelling in rarest_first}
    spellings.pop(OFF_TOPIC, None)
    # 1.0 is the 1 that stands beside it, but 250.0 and 250.00 alone are two diagnoses.
    own = [key for key in spellings if (plain := meaning(key)) == key or plain not in spellings]
    return [spellings[key] for key in sorted(own)]


def several_in(labels: Sequence[str]) -> str | None:
    """The first of these that seems to be a list of labels."""
    known = set(map(folded, labels))
    for label in labels:
        parts = [folded(part) for part in re.split(r"[,;/+&]", label)]
        are_labels = any if ";" in label else all
        if re.search(r".\|.|^\[.*,.*\]$", label) or (
            len(parts) > 1 and are_labels(part in known for part in parts)
        ):
            return label
    return None


def option_for(label: object, options: Sequence[str]) -> str:
    """One of the options, or `OFF_TOPIC`. Raises ValueError with the cause."""
    text = as_text(int(label) if isinstance(label, float) and label.is_integer() else label)
    if text in options:
        return text
    wanted = meaning(text)
    matches = [option for option in options if folded(option) == folded(text)]
    matches = matches or [option for option in options if meaning(option) == wanted]
    if not matches and type(label) in (int, float):  # JSON has kept no spelling
        matches = [option for option in options if number_in(option) == Decimal(text)]
    if not matches and wanted in _YES_NO_WORDS and len(options) == 2:
        sides = {_YES_NO_WORDS.get(meaning(option)): option for option in options}
        matches = [sides[_YES_NO_WORDS[wanted]]] if set(sides) == set(YES_NO) else []
    if len(matches) > 1:
        raise ValueError(f"the label {text!r} could mean any of {listed(matches)}")
    if not matches and wanted == OFF_TOPIC:
        return OFF_TOPIC
    if not matches:
        raise ValueError(f"the label {text[:80]!r} is none of the options: {listed(options)}")
    return matches[0]
