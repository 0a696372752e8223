"""Converts a cell for another kind of file, without losing a digit."""

import base64
import datetime
import json
from typing import Any

_PLAIN = (bool, float, datetime.date, datetime.datetime, datetime.time)
#: Excel keeps 15 digits of a number.
_EXACT_BELOW = 10**15


def kind_of(cell: Any) -> type:
    """The type to write it as: its own if both xlsx and Parquet can hold that, or else `str`."""
    kind = type(cell)
    if kind is int:
        return int if abs(cell) < _EXACT_BELOW else str
    return kind if kind in _PLAIN and getattr(cell, "tzinfo", None) is None else str


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return as_json(cell) if isinstance(cell, dict | list | tuple) else str(cell)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=as_text)
