"""Infers whether each field of the states is a text, a number, a date, a set or a category."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any

from decision_core.classifier import FIELD_TYPES, Field, Kind
from decision_core.questions import as_text
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import is_prose
from decision_lab.tables.names import listed
from decision_runtime.trained.fields import checksum, is_blank, is_missing, member_names
from decision_runtime.trained.states import leaves, name_key
from decision_runtime.trained.values import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    PARSERS,
    Meanings,
    one_meaning,
    spelling,
)

_MOST_FIELDS, _MOST_TEXT_FIELDS, _MOST_CATEGORIES, _MOST_UNITS = 500, 8, 255, 12
_LONGEST_NAME, _SAMPLE = 1000, 1000
# A column of numbers may hold the odd "n/a".
_NEARLY_ALL = 0.9
# Where more of the values are rare, the model has learned what a new one means.
_OPEN_SHARE = 0.05
# These are matched against a name in lower case, with a space between its words.
_ID_NAME = re.compile(r"\b(id|uuid|(order|invoice|ticket|customer|account) ?(no|nr|number))\.?$|#$")
_CODE_NAME = re.compile(r"\b(zip|(zip|post|postal)?code)$")
_TIME_NAME = re.compile(r"\b(at|date|ts|time|timestamp|created|updated)$")
_WORD_GAPS = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
# With more rows for each value, an id names something that recurs, such as a store.
_MOST_ROWS_OF_AN_ID = 10
_LEADING_ZERO = re.compile(r"0\d+")
_EPOCH, _YYYYMMDD = re.compile(r"1\d{9}(\d{3})?"), re.compile(r"(19|20)\d{6}")
_SERIAL = re.compile(r"(\D{0,8})(\d{3,12})")
_CONSTANT = "it is the same in every case"


@dataclass
class Schema:
    fields: list[Field] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    constants: dict[str, int] = field(default_factory=dict)
    shared_id: str | None = None
    """A field that a few rows have in common, as the lines of an order have its number."""
    notes: list[str] = field(default_factory=list)

    def group_of(self, state: Any) -> str | None:
        """Such rows are not independent evidence, so they stay in one fold."""
        key = self.shared_id and name_key(self.shared_id)
        ids = (value for name, value in leaves(state) if name and name_key(name) == key)
        return (
            next((as_text(value) for value in ids if not is_missing(value)), None) if key else None
        )

    def describe(self) -> str:
        kinds = {"text": "Texts", "number": "Numbers", "date": "Dates", "set": "Sets"}
        return " ".join(
            f"{title}: {', '.join(names)}."
            for kind, title in (kinds | {"category": "Categories"}).items()
            if (names := [_titled(each) for each in self.fields if each.kind == kind])
        )


def _titled(field: Field) -> str:
    remark = "new values expected" if field.open else ""
    if field.kind in PARSERS and field.convention:
        remark = field.convention.replace("-", " ")
    return f"{field.name} ({remark})" if remark else str(field.name)


def infer_schema(states: Sequence[Any], types: Mapping[str, str] | None = None) -> Schema:
    """`types` are those that the user stated, by field."""
    found, types = _values_by_field(states), types or {}
    stated = {name_key(name): kind for name, kind in types.items()}
    keys = {name_key(name) for name in found if name}
    if unknown := [name for name in types if name_key(name) not in keys]:
        have = listed([name for name in found if name]) or "no fields"
        raise BadInputError(f"--field-type names {unknown[0]!r}, and the states have {have}")
    if set(found) == {None}:
        return Schema([Field(name=None, kind="text", optional=len(found[None]) < len(states))])
    if None in found:
        raise BadInputError("some states are objects and some are not; train on one kind")
    schema = Schema()
    for name, values in found.items():
        column = _Column(str(name), values, len(states), stated.get(name_key(str(name))))
        if isinstance(inferred := column.infer(), Field):
            schema.fields.append(inferred)
            schema.notes += column.notes
        else:
            schema.left_out.append(column.name)
            if column.constant is not None:
                schema.constants[column.name] = column.constant
            if column.is_shared_id and not schema.shared_id:
                schema.shared_id, inferred = (
                    column.name,
                    f"{inferred}. Rows that share it are a group",
                )
            schema.notes.append(f"{name!r} is left out: {inferred}.")
    if not schema.fields:
        raise BadInputError(" ".join(["the states have no field to learn from.", *schema.notes]))
    if (texts := sum(each.kind == "text" for each in schema.fields)) > _MOST_TEXT_FIELDS:
        raise BadInputError(
            f"the states have {texts} fields of text, and the limit is {_MOST_TEXT_FIELDS}; "
            "leave some out with --ignore-column"
        )
    return schema


def _values_by_field(states: Iterable[Any]) -> dict[str | None, list[Any]]:
    """Spellings of a name are one field, as in a request, unless a state has both."""
    found: dict[str | None, list[Any]] = {}
    first_spelling: dict[str, str] = {}
    for state in states:
        values = dict(leaves(state, _LONGEST_NAME + 1))
        for name, value in values.items():
            if name is not None and name not in found:
                if len(name) > _LONGEST_NAME:
                    raise BadInputError(
                        f"the name of the field {name[:40]!r} is over {_LONGEST_NAME:,} characters"
                    )
                first = first_spelling.setdefault(name_key(name), name)
                name = name if first in values else first
            if not is_blank(value):
                found.setdefault(name, []).append(value)
            elif name is not None:
                found.setdefault(name, [])
            if len(found) > _MOST_FIELDS:
                raise BadInputError(f"the states have more fields than the limit of {_MOST_FIELDS}")
    return found


class _Column:
    """One field's values. Each method gives a `Field`, or the reason to leave it out."""

    def __init__(self, name: str, values: Sequence[Any], cases: int, stated: str | None) -> None:
        self.name, self.notes, self._stated = name, list[str](), stated
        self._values = [value for value in values if not is_missing(value)]
        self._optional = len(self._values) < cases
        self._words = _WORD_GAPS.sub(" ", name).lower()
        self.constant: int | None = None
        self.is_shared_id = False
        self._sample = self._values[:: len(self._values) // _SAMPLE + 1]

    def infer(self) -> Field | str:
        if not self._values:
            return "it has no values"
        if not self._stated and self._looks_like_shared_id():
            self.is_shared_id = True
            return f"it is an id, and later requests will have others. {self._keep_as('category')}"
        kind = FIELD_TYPES[self._stated] if self._stated else self._guess_kind()
        if kind in PARSERS:
            return self._quantity(kind)
        if kind == "text":
            return self._field("text")
        return self._set() if kind == "set" else self._category()

    def _field(self, kind: Kind, **more: Any) -> Field:
        return Field(name=self.name, kind=kind, optional=self._optional, **more)

    def _keep_as(self, kind: Kind) -> str:
        return f"To keep it, add --field-type {f'{self.name}={kind}'!r}"

    def _looks_like_shared_id(self) -> bool:
        """By its name, or by serial numbers that stand in runs of neighbouring rows."""
        texts = list(map(as_text, self._values))
        distinct = len(set(texts))
        if distinct <= 20 or not len(texts) / _MOST_ROWS_OF_AN_ID < distinct < _NEARLY_ALL * len(
            texts
        ):
            return False
        is_in_runs = sum(1 for _ in groupby(texts)) == distinct
        return bool(_ID_NAME.search(self._words)) or (is_in_runs and _are_serial(set(texts)))

    def _guess_kind(self) -> Kind:
        texts = list(map(as_text, self._sample))
        is_padded = sum(bool(_LEADING_ZERO.fullmatch(text)) for text in texts) > 0.02 * len(texts)
        if not (is_padded or _ID_NAME.search(self._words) or _CODE_NAME.search(self._words)):
            is_epoch = _TIME_NAME.search(self._words) and all(map(_EPOCH.fullmatch, texts))
            could_be_date = is_epoch or all(map(_YYYYMMDD.fullmatch, texts))
            for kind in ("date", "number") if could_be_date else ("number", "date"):
                if self._is_quantity(kind):
                    return kind
        return "set" if self._is_set() else "category"

    def _is_quantity(self, kind: Kind) -> bool:
        parsed = [(value, PARSERS[kind](value)) for value in self._sample]
        found = [next(iter(meanings.values())) for _, meanings in parsed if meanings]
        words = Counter(spelling(value) for value, meanings in parsed if not meanings)
        # Beside many different numbers, a few words such as "n/a" may be common.
        usual_words = sum(count for _, count in words.most_common(3)) if len(set(found)) > 20 else 0
        is_most = len(found) + usual_words >= _NEARLY_ALL * len(parsed)
        return is_most and len({each.unit for each in found}) <= _MOST_UNITS

    def _is_set(self) -> bool:
        lists = [value for value in self._sample if isinstance(value, list)]
        if any(isinstance(member, dict | list) for value in lists for member in value):
            return False
        sets = list(map(member_names, self._sample))
        members = Counter(name for names in sets for name in names)
        if not members or is_prose(list(members), 5):
            return False
        if lists:
            return not is_prose(list(members), 3) or len(members) < members.total() / 2
        # "Springfield, IL" has a separator too, but then there are more parts than wholes.
        wholes = len(set(map(spelling, self._sample)))
        return len(members) < wholes and len(set(map(len, sets))) > 1

    def _quantity(self, kind: Kind) -> Field | str:
        by_text = {as_text(value): value for value in self._values}
        meanings = {text: PARSERS[kind](value) for text, value in by_text.items()}
        convention = self._stated if self._stated != kind else None
        convention = convention or self._convention(kind, meanings)
        texts = list(map(as_text, self._values))
        found = [one for text in texts if (one := one_meaning(meanings[text], convention))]
        words = [spelling(by_text[text]) for text in texts if not meanings[text]]
        if not found:
            raise BadInputError(f"no value of {self.name!r} is a {kind}, such as {texts[0][:40]!r}")
        if words:
            self.notes.append(f"{self.name!r} is not a {kind} in {len(words):,} cases.")
        numbers = [each.value for each in found]
        low, high = min(numbers), max(numbers)
        units = sorted({checksum(each.unit) for each in found})[:_MOST_CATEGORIES]
        if low == high and len(units) == 1 and not (self._optional or words):
            return _CONSTANT
        if not self._stated and _only_counts_up(numbers, kind):
            return f"it only numbers or dates the rows. {self._keep_as(kind)}"
        margin = high / 2 - low / 2
        if kind == "date":
            margin = max(margin, 31)
        return self._field(
            kind,
            usual=(low - margin, high + margin),
            convention=convention,
            units=units,
            values=_repeated(Counter(map(checksum, words))),
        )

    def _convention(self, kind: Kind, meanings: Mapping[str, Meanings]) -> str | None:
        """The one that the values show. It refuses values that could then mean two things."""
        shown = {name for each in meanings.values() if len(each) == 1 for name in each}
        unclear = [text for text, each in meanings.items() if len(set(each.values())) > 1]
        if not shown and kind == "number":
            shown = _separators_shown(meanings, unclear)
        if len(shown) == 1 or not unclear:
            return shown.pop() if len(shown) == 1 else None
        flags = [repr(f"{self.name}={name}") for name in meanings[unclear[0]]]
        raise BadInputError(
            f"{self.name!r} has values such as {unclear[0]!r}, which can be read in two ways; "
            f"say which with --field-type {' or '.join(flags)}"
        )

    def _set(self) -> Field | str:
        sets = [set(map(checksum, member_names(value))) for value in self._values]
        self._optional |= not all(sets)
        if not (known := _repeated(Counter(code for each in sets for code in sorted(each)))):
            return "none of its members occurs twice"
        if all(each == sets[0] for each in sets) and not self._optional:
            return _CONSTANT
        rare = sum(not each.issubset(known) for each in sets) / len(sets)
        return self._field("set", values=known, open=rare > _OPEN_SHARE)

    def _category(self) -> Field | str:
        counts = Counter(checksum(spelling(value)) for value in self._values)
        known = _repeated(counts)
        covered = sum(counts[code] for code in known) / len(self._values)
        if not self._stated:
            texts = list(map(as_text, self._sample))
            is_varied = covered < _NEARLY_ALL and is_prose(texts, 2)
            if is_varied or (len(counts) > 20 and is_prose(texts, 4)):
                return self._field("text")
        if not known or (covered < 0.2 and not self._stated):
            return "nearly every case has a value of its own, as with an id"
        if len(counts) == 1 and not self._optional:
            self.constant = known[0]
            return f"{_CONSTANT}. A request with another value will need review"
        has_numbers = any(isinstance(value, float) for value in self._sample)
        return self._field(
            "category",
            values=known,
            open=1 - covered > _OPEN_SHARE,
            convention=DECIMAL_POINT if has_numbers else None,
        )


def _are_serial(texts: set[str]) -> bool:
    """Such as #1001, #1002 and #1004: one prefix, and close numbers that are far from zero."""
    parts = [found for text in texts if (found := _SERIAL.fullmatch(text))]
    if len(parts) < len(texts) or len({found[1] for found in parts}) > 1:
        return False
    low, *_, high = sorted(int(found[2]) for found in parts)
    return high - low < 20 * len(parts) and (bool(parts[0][1]) or low > high - low)


def _repeated(counts: Counter[int]) -> list[int]:
    return [code for code, count in counts.most_common(_MOST_CATEGORIES) if count > 1]


def _separators_shown(meanings: Mapping[str, Meanings], unclear: Sequence[str]) -> set[str]:
    """What the plain numbers of a field say about its values such as "1,299"."""
    plain = [
        each[DECIMAL_POINT].value for each in meanings.values() if len(set(each.values())) == 1
    ]
    decimal = {DECIMAL_COMMA if "," in text else DECIMAL_POINT for text in unclear}
    are_small_counts = len(plain) > 5 and all(n.is_integer() and abs(n) < 1000 for n in plain)
    return {DECIMAL_POINT, DECIMAL_COMMA} - decimal if decimal and are_small_counts else set()


def _only_counts_up(numbers: Sequence[float], kind: Kind) -> bool:
    """Whether they are ids or timestamps, and not an amount by which the table was sorted."""
    count, low, span = len(numbers), min(numbers), max(numbers) - min(numbers)
    if count <= 20 or len(set(numbers)) < _NEARLY_ALL * count:
        return False
    steps = [after - before for before, after in pairwise(numbers) if after != before]
    rising = sum(step > 0 for step in steps) / len(steps)
    is_sorted = max(rising, 1 - rising) >= 0.95
    if kind == "date" or low > 1e9:  # seconds since 1970 are a date too
        return is_sorted
    # By chance, so many whole numbers in so small a range would have some ten ties.
    is_shuffled_ids = len(set(numbers)) == count and count**2 > 20 * span
    is_sorted_ids = is_sorted and (low > span or 20 * count > span)
    return all(number.is_integer() for number in numbers) and (is_shuffled_ids or is_sorted_ids)
