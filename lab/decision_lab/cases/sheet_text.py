"""Puts a state in a cell so that a person can read it, and the very same state comes back."""

import json
import re
from collections.abc import Mapping
from typing import Any

from decision_lab.tables.cells import cell_text
from decision_lab.tables.names import tidy
from decision_lab.tables.writers.delimited import is_changed_by_spreadsheets

#: A spreadsheet may hide an apostrophe in front, and respells a truth value.
_RESPELLED = re.compile(r"['=+\-@]|(true|false)\Z", re.I)
#: Control characters, those that a file cannot hold or its readers drop, and xlsx's own escape.
_FRAGILE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)


def to_cell(state: Any) -> tuple[str, dict[str, Any]]:
    """The cell, and the form that `from_cell` needs. A text that could change is put as JSON."""
    if isinstance(state, str):
        text, start = cell_text(state), len(state) - len(state.lstrip())
        form = {
            "before": state[:start],
            "after": state[len(state.rstrip()) :],
            "crlf": "\r\n" in state.strip(),
        }
        risks = (is_changed_by_spreadsheets, _RESPELLED.match, _FRAGILE.search)
        if tidy(text) and not any(risk(text) for risk in risks) and from_cell(text, form) == state:
            return text, {name: value for name, value in form.items() if value}
    return sturdy(json.dumps(state, ensure_ascii=False)), {"json": True}


def sturdy(json_text: str) -> str:
    """The same JSON, spelled so that saving a spreadsheet cannot change it."""
    return _FRAGILE.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def from_cell(cell: Any, form: Mapping[str, Any]) -> Any:
    """Raises ValueError with the cause."""
    if not (text := cell_text(cell)):
        raise ValueError("its text is missing; restore it, or empty its label")
    if not form.get("json"):
        lines = text.replace("\n", "\r\n") if form.get("crlf") else text
        return f"{form.get('before', '')}{lines}{form.get('after', '')}"
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise ValueError("its text was JSON, and is no longer; restore its quotes") from None
