"""Finds a trained model's fields in a state, and reads them. Training uses this same code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any

from decision_core.classifier import VERSION, Field
from decision_core.unicode_forms import normalized
from decision_runtime.errors import InvalidRequest
from decision_runtime.trained.fields import (
    FieldReading,
    checksum,
    is_missing,
    read_field,
    read_field_v1,
)
from decision_runtime.trained.values import spelling

#: How a state that is one plain text is named in an answer.
LONE_FIELD = "state"
# Of a state's other fields, so many are compared with the model's, and so many for typos.
_MOST_UNKNOWN, _MOST_TYPOS = 1000, 16
_COMPARED = 40  # characters of a name, since comparing takes quadratic time
_SPACING = re.compile(r"[\s_-]+")


class State:
    def __init__(
        self, fields: Mapping[str, FieldReading], changed_constants: Sequence[str] = ()
    ) -> None:
        self.fields = fields
        self.texts: list[str] = []
        """One for each text field. A missing one is empty."""
        self.columns: list[float] = []
        """The other fields, as the trees read them."""
        self.problems: dict[str, str] = {}
        """What is unlike the training data, by field."""
        for name, each in fields.items():
            self.columns += each.columns
            if each.text is not None:
                self.texts.append(each.text)
            if each.problem:
                self.problems[name] = each.problem
        for name in changed_constants:
            self.problems[name] = "always had another value in training"


class StateReader:
    def __init__(
        self,
        fields: Sequence[Field],
        left_out: Sequence[str] = (),
        constants: Mapping[str, int] | None = None,
        version: int = VERSION,
    ) -> None:
        self._fields, self._is_v1 = fields, version == 1
        self._constants = constants or {}
        self._lone_text = fields[0] if [each.kind for each in fields] == ["text"] else None
        names = [*(field.name for field in fields), *self._constants]
        self._keys = {name: name_key(name or "") for name in names}
        self._seen_in_training = {*self._keys, *left_out}
        # More than any known name needs with other spacing, so that a cut name passes for none.
        self._longest = 2 * max(len(name or "") for name in self._seen_in_training) + 1

    def read(self, state: Any) -> State:
        if self._lone_text and isinstance(state, str):
            return State({self._lone_text.name or LONE_FIELD: read_field(self._lone_text, state)})
        values, unknown = self._find(state)
        # A field that is not optional is flagged for being missing, whatever else is there.
        absent = [f.name for f in self._fields if f.optional and f.name and f.name not in values]
        typos = _typos(absent, unknown) if absent and unknown else {}
        readings = {}
        for field in self._fields:
            reading = (read_field_v1 if self._is_v1 else read_field)(field, values.get(field.name))
            if field.name in typos:
                problem = f"is missing, and the state has {typos[field.name]!r}; rename that"
                reading = reading._replace(problem=problem)
            readings[field.name or LONE_FIELD] = reading
        changed = [
            name
            for name, usual in self._constants.items()
            if not is_missing(values.get(name)) and checksum(spelling(values[name])) != usual
        ]
        return State(readings, changed)

    def _find(self, state: Any) -> tuple[dict[str | None, Any], list[str]]:
        """The values of the model's fields, and the names of fields that training never saw."""
        values: dict[str | None, Any] = {}
        unknown: dict[str, Any] = {}
        for name, value in leaves(state, self._longest):
            if name in self._keys:
                values[name] = value
            elif name and name not in self._seen_in_training and len(unknown) < _MOST_UNKNOWN:
                unknown[name] = value
        if unknown and len(values) < len(self._keys) and not self._is_v1:
            by_key: dict[str, list[str]] = {}
            for name in unknown:
                by_key.setdefault(name_key(name), []).append(name)
            for own, key in self._keys.items():
                if own and own not in values and len(by_key.get(key, ())) == 1:
                    values[own] = unknown.pop(by_key.pop(key)[0])
        if values.keys() - self._constants.keys():
            return values, [name for name, value in unknown.items() if value is not None]
        if first := self._lone_text:
            # A lone text is the same text, whether or not it comes with a name.
            if len(given := list(islice(leaves(state, self._longest), 2))) == 1:
                return {first.name: given[0][1]}, []
            if first.name is None:
                return {None: state}, []
        listed = ", ".join(str(name)[:40] for name in [field.name for field in self._fields[:20]])
        raise InvalidRequest(f"state must be an object with fields that the model knows: {listed}")


def name_key(name: str) -> str:
    """The same for `Cart Total`, `cart_total` and `cartTotal`."""
    return _SPACING.sub("", normalized("NFC", name).casefold())


def _typos(absent: Sequence[str], unknown: Sequence[str]) -> dict[str | None, str]:
    """For each absent field, an unknown one that is spelled alike, or is it below a new parent."""
    by_key = {name_key(name[-_COMPARED:]): name for name in absent}
    typos: dict[str | None, str] = {}
    for name in unknown[:_MOST_TYPOS]:
        own, key = name_key(name.rpartition(".")[2]), name_key(name[-_COMPARED:])
        for meant in [own] if own in by_key else get_close_matches(key, by_key, 1, 0.85):
            typos[by_key[meant]] = name[:80]
    return typos


def leaves(state: Any, longest: int | None = None) -> Iterator[tuple[str | None, Any]]:
    """An object's fields by their dotted names. Anything else is one field without a name.

    Each name repeats all the keys above it, so it is cut to `longest`.
    """
    levels: list[tuple[str, Iterator[tuple[Any, Any]]]] = [("", iter([("", state)]))]
    while levels:
        path, items = levels[-1]
        for key, value in items:
            name = (f"{path}.{key}" if path else str(key))[:longest]
            if isinstance(value, Mapping):
                levels.append((name, iter(value.items())))
                break
            yield name or None, value
        else:
            levels.pop()
