"""What a cell means, so that the same table gives the same request in every kind of file."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from decision_client.values import json_scalar
from decision_core.classifier import MISSING_WORDS

#: Leading zeros and very long runs of digits mark a code, which stays text.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][-+]\d{1,3})?", re.ASCII)
_WORDS = {"true": True, "false": False} | dict.fromkeys(("", *MISSING_WORDS))
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
#: The numbers in which a mark can only stand before the decimals.
_SHOWS_MARK = {
    mark: re.compile(
        rf"[-+]?(\d+([{gap}]\d{{3}})+[{mark}]\d+|\d*[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{mark}]\d+)"
    )
    for mark, gap in (".,", ",.")
}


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


def decimal_marks(cell: Any) -> Iterable[str]:
    """The decimal mark that this cell shows beyond doubt, if any."""
    text = cell.strip() if isinstance(cell, str) and len(cell) < 40 else ""
    return (mark for mark, pattern in _SHOWS_MARK.items() if pattern.fullmatch(text))


def cell_value(cell: Any, *, decimal_comma: bool = False, mark: str | None = None) -> Any:
    """Text that spells a number, true or false becomes that. None is a missing value.

    `decimal_comma` is what this kind of file suggests. `mark` is the decimal mark that the column's
    other cells show, which decides what 1.299 and 1,299 mean.
    """
    if not isinstance(cell, str):
        return json_value(cell)
    text = cell_text(cell)
    if _MAYBE_THOUSANDS.fullmatch(text):
        if mark:
            return json_value(float(text.replace(text[-4], "." if text[-4] == mark else "")))
        if decimal_comma and "." in text:
            return text  # a trained model may know what it means, and flags it otherwise
    number = text.replace(",", ".") if decimal_comma else text
    if _NUMBER.fullmatch(number):
        return json_value(float(number))
    return word_value(text)


def word_value(text: str) -> str | bool | None:
    return _WORDS.get(text.lower(), text)


def json_value(cell: Any) -> Any:
    """The cell as it is sent. Raises ValueError if it cannot be."""
    if isinstance(cell, Mapping):
        return {str(key): json_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [json_value(value) for value in cell]
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise ValueError("a cell holds binary data, not text") from None
    value = json_scalar(cell)
    return value if value is None or isinstance(value, str | int | float) else str(value)
