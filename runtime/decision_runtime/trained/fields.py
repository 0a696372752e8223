"""Reads one field's value as the text, number, date, set or category that it was in training."""

import math
import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from itertools import repeat
from typing import Any, NamedTuple

from decision_core.classifier import MISSING_WORDS, Field
from decision_core.questions import as_text
from decision_core.unicode_forms import normalized
from decision_runtime.trained.values import (
    DECIMAL_POINT,
    EPOCH,
    MOST_MEMBERS,
    PARSERS,
    members_of,
    one_meaning,
    spelling,
)

_SHOWN_CHARACTERS = 100
_YEAR_DAYS = 365
_ZEROS_AT_END = re.compile(r"^(-?\d{1,15}\.\d{0,14}[1-9])0+$")
_MISSING = "is missing, which it never was in training"
_NEW = "has a value that was rare or unseen in training"
_OUT_OF_RANGE = "is far outside the range that training saw"


class FieldReading(NamedTuple):
    shown: Any
    """What the value was taken for. None if it is missing or cannot be read."""
    columns: Sequence[float] = ()
    """What the trees read, with NaN for a missing number."""
    problem: str | None = None
    """How it is unlike the training data, in words that follow the field's name."""
    text: str | None = None
    """What the encoder reads, in a text field."""


def read_field(field: Field, value: Any) -> FieldReading:
    if is_blank(value) or (field.kind != "text" and is_missing(value)):
        return _missing(field)
    if field.kind == "text":
        return _text(value)
    if field.kind == "category":
        return _category(field, value)
    return _set(field, value) if field.kind == "set" else _quantity(field, value)


def read_field_v1(field: Field, value: Any) -> FieldReading:
    """A model of format version 1 keeps its own readings, so that its probabilities stay."""
    if is_blank(value) or field.kind == "text":
        return read_field(field, value)
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    is_number = math.isfinite(number)
    if field.kind == "number" and not is_number:
        return FieldReading(None, [math.nan], "is not a plain number")
    if field.kind == "number":
        return FieldReading(number, [number], _range_problem(field, number))
    name = repr(number) if is_number else normalized("NFC", as_text(value)).strip().casefold()
    return _among_categories(field, name)


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def is_missing(value: Any) -> bool:
    """Whether it is blank, or a word such as `null` or `NaN`."""
    return is_blank(value) or (isinstance(value, str) and value.strip().lower() in MISSING_WORDS)


def member_names(value: Any) -> set[str]:
    return set(map(spelling, members_of(value)[: MOST_MEMBERS + 1])) - {""}


def checksum(text: str) -> int:
    """A model's file holds this in place of a category or a word, and so quotes no case."""
    return zlib.crc32(text.encode(errors="replace"))


def checksums(texts: Iterable[str], prefix: str = "") -> Iterable[int]:
    """The same for many texts, each after `prefix`, without a call in Python for each."""
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("replace"))
    return map(zlib.crc32, encoded, repeat(checksum(prefix)))


def _missing(field: Field) -> FieldReading:
    columns = _one_hot(field.values, ())
    if field.kind == "set":
        columns.append(0)
    elif field.kind in PARSERS:
        columns = [*_numeric_columns(field, math.nan, None), *columns]
    problem = None if field.optional else _MISSING
    return FieldReading(None, columns, problem, "" if field.kind == "text" else None)


def _text(value: Any) -> FieldReading:
    # An accent may be a character of its own, as on a Mac, and the word is still the same.
    text = normalized("NFC", as_text(value))
    return FieldReading(text[:_SHOWN_CHARACTERS], text=text)


def _category(field: Field, value: Any) -> FieldReading:
    name = spelling(value)
    if isinstance(value, float) and not value.is_integer():
        # A JSON number has lost the zeros at its end, which count in a code.
        known = [code for code in (name, f"{name}0", f"{name}00") if checksum(code) in field.values]
        if len(known) > 1:
            problem = f"could be {' or '.join(known)}; send the code as text"
            return _missing(field)._replace(problem=problem)
        name = next(iter(known), name)
    elif field.convention == DECIMAL_POINT and checksum(name) not in field.values:
        # Training was given numbers, so it knows the cell 12.50 as 12.5.
        name = _ZEROS_AT_END.sub(r"\1", name)
    return _among_categories(field, name)


def _among_categories(field: Field, name: str) -> FieldReading:
    columns = _one_hot(field.values, {checksum(name)})
    problem = None if field.open or any(columns) else _NEW
    return FieldReading(name[:_SHOWN_CHARACTERS], columns, problem)


def _set(field: Field, value: Any) -> FieldReading:
    if len(members_of(value)) > MOST_MEMBERS:
        return _missing(field)._replace(problem=f"has over {MOST_MEMBERS} members")
    if not (names := member_names(value)):
        return _missing(field)
    columns = _one_hot(field.values, set(map(checksum, names)))
    problem = None if field.open or sum(columns) == len(names) else _NEW
    shown = sorted(name[:_SHOWN_CHARACTERS] for name in names)
    return FieldReading(shown, [*columns, len(names)], problem)


def _quantity(field: Field, value: Any) -> FieldReading:
    """A number or a date. `field.values` are the words that stood in its place, such as "n/a"."""
    meanings = PARSERS[field.kind](value)
    if (found := one_meaning(meanings, field.convention)) is None:
        plain = "YYYY-MM-DD" if field.kind == "date" else "a JSON number"
        word = _among_categories(field, spelling(value))
        columns = [*_numeric_columns(field, math.nan, None), *word.columns]
        if meanings:
            return FieldReading(None, columns, f"can be read in two ways; send it as {plain}")
        if word.problem:
            return FieldReading(None, columns, f"is not a {field.kind}")
        return word._replace(columns=columns)
    # Where training saw one unit, a bare number is in that unit.
    is_implied = not found.unit and len(field.units) == 1
    problem = _range_problem(field, found.value)
    if not (is_implied or checksum(found.unit) in field.units):
        problem = "has another unit than in training" if found.unit else "needs its unit"
    shown: Any = f"{found.value!r} {found.unit}" if found.unit else found.value
    if field.kind == "date":
        shown = (EPOCH + timedelta(seconds=round(found.value * 86_400))).isoformat(" ")
    columns = [
        *_numeric_columns(field, found.value, checksum(found.unit)),
        *_one_hot(field.values, ()),
    ]
    return FieldReading(shown, columns, problem)


def _numeric_columns(field: Field, value: float, unit: int | None) -> list[float]:
    """A number and its unit. For a date, also its hour, weekday, day of the month and month."""
    if field.kind == "number":
        return [value, *_one_hot(field.units, {unit})] if len(field.units) > 1 else [value]
    if math.isnan(value):
        return [value] * 5
    date = EPOCH + timedelta(days=math.floor(value))
    # In less than a year of data, a month would only stand for a trend.
    has_seasons = field.usual[1] - field.usual[0] >= 2 * _YEAR_DAYS
    return [value, value % 1 * 24, date.weekday(), date.day, date.month if has_seasons else 0]


def _range_problem(field: Field, value: float) -> str | None:
    # Requests come after training, so their dates are expected to be later.
    later = 10 * _YEAR_DAYS if field.kind == "date" else 0
    return None if field.usual[0] <= value <= field.usual[1] + later else _OUT_OF_RANGE


def _one_hot(known: Sequence[int], given: Collection[int | None]) -> list[float]:
    return [float(code in given) for code in known]
