"""What a cell means, so that the same table gives the same request in every kind of file."""

import datetime
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from decision_core.classifier import MISSING_WORDS

#: Leading zeros and very long runs of digits mark a code, which stays text.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][-+]\d{1,3})?", re.ASCII)
_WORDS = {"true": True, "false": False} | dict.fromkeys(("", *MISSING_WORDS))
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}", re.ASCII)


def cell_text(cell: Any) -> str:
    """Without surrounding spaces, and with one kind of line ending."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\r", "\n").strip()
    value = json_value(cell)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def cell_value(cell: Any, *, decimal_comma: bool = False) -> Any:
    """Text that spells a number, true or false becomes that. None is a missing value."""
    if not isinstance(cell, str):
        return json_value(cell)
    text = cell_text(cell)
    if decimal_comma and _MAYBE_THOUSANDS.fullmatch(text):
        return text  # a trained model knows from the field's other values what 1.299 means
    number = text.replace(",", ".") if decimal_comma else text
    if _NUMBER.fullmatch(number):
        return json_value(float(number))
    return word_value(text)


def word_value(text: str) -> str | bool | None:
    return _WORDS.get(text.lower(), text)


def json_value(cell: Any) -> Any:
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, float | Decimal):
        number = float(cell)
        return (int(number) if number.is_integer() else number) if math.isfinite(number) else None
    if isinstance(cell, Mapping):
        return {str(key): json_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [json_value(value) for value in cell]
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise ValueError("a cell holds binary data, not text") from None
    return str(cell)
