"""Matches labels, as people type them, to options."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from decision_client import ConfigurationError
from decision_core.questions import as_text
from decision_lab.cases.case import OFF_TOPIC, YES_NO, criteria_of, is_off_topic
from decision_lab.progress import log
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
    """A cell's label, or empty text. Raises ValueError if it is a list of several."""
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


def _canonical(label: str) -> str:
    """One form for all spellings of a label, and for all ways to write a whole number."""
    return whole[1] if (whole := _WHOLE.fullmatch(text := folded(label))) else text


def labels_found(labels: Iterable[str]) -> list[str]:
    """The distinct labels, to be a question's options, each in its commonest spelling.

    They are sorted, so that the rows' order changes nothing.
    """
    counts = Counter(labels)
    rarest_first = sorted(
        counts, key=lambda spelling: (counts[spelling], spelling == folded(spelling), spelling)
    )
    spellings = {folded(spelling): spelling for spelling in rarest_first}
    spellings.pop(OFF_TOPIC, None)
    # 1.0 is the 1 that stands beside it, but 250.0 and 250.00 alone are two diagnoses.
    own = [key for key in spellings if (plain := _canonical(key)) == key or plain not in spellings]
    return [spellings[key] for key in sorted(own)]


def several_in(labels: Sequence[str]) -> str | None:
    """The first of these labels that seems to be a list of several, such as `a;b`."""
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
    wanted = _canonical(text)
    matches = [option for option in options if folded(option) == folded(text)]
    matches = matches or [option for option in options if _canonical(option) == wanted]
    if not matches and type(label) in (int, float):  # JSON has kept no spelling
        matches = [option for option in options if number_in(option) == Decimal(text)]
    if not matches and wanted in _YES_NO_WORDS and len(options) == 2:
        sides = {_YES_NO_WORDS.get(_canonical(option)): option for option in options}
        matches = [sides[_YES_NO_WORDS[wanted]]] if set(sides) == set(YES_NO) else []
    if len(matches) > 1:
        raise ValueError(f"the label {text!r} could mean any of {listed(matches)}")
    if not matches and wanted == OFF_TOPIC:
        return OFF_TOPIC
    if not matches:
        raise ValueError(f"the label {text[:80]!r} is none of the options: {listed(options)}")
    return matches[0]


class LabelMap:
    """The user's LABEL=OPTION pairs. Each holds for every question that has its option."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._targets: dict[object, list[str]] = {}
        for flag in flags:
            label, _, option = map(tidy, flag.rpartition("="))
            if not (label and option):
                raise ConfigurationError(f"--map-label {flag!r} must be LABEL=OPTION")
            self._targets.setdefault(_canonical(label), []).append(option)

    def targets(self, label: str) -> Sequence[str]:
        return self._targets.get(_canonical(label), ()) if self._targets else ()

    def renamed(self, label: str) -> str:
        return _only(label, set(self.targets(label))) or label

    def require_known(self, questions: Iterable["LabelMatcher"]) -> None:
        questions = list(questions)
        for target in (target for targets in self._targets.values() for target in targets):
            if not any(options.named(target) for options in questions):
                names = list(dict.fromkeys(name for options in questions for name in options.names))
                raise ConfigurationError(
                    f"--map-label names {target!r}, which is none of the options: {listed(names)}"
                )


class LabelMatcher:
    """Finds the option of one question that a label stands for.

    `names` are the options as labels call them, and `keys` as answers do: a score's are numbers.
    """

    def __init__(self, question: Mapping[str, Any], mapping: LabelMap, labels: list[str]) -> None:
        self._map, self._is_score = mapping, question["type"] == "score"
        self.keys = list(map(as_text, criteria_of(question)))
        self.names = list(map(as_text, question["criteria"])) if self._is_score else self.keys
        self._lowest = self._lowest_level(labels) if self._is_score else None

    def named(self, name: str) -> str | None:
        with suppress(ValueError):
            return self._key_of(name)
        return None

    def key_for(self, label: str) -> str:
        """The option's key, or `OFF_TOPIC`. Raises ValueError with the cause."""
        if key := self._mapped(label):
            return key
        if self._lowest is not None and (number := number_in(label)) is not None:
            return str(int(number) - self._lowest)
        try:
            return self._key_of(label)
        except ValueError as error:
            hint = (
                ". It looks like several labels"
                if several_in([label, *self.names]) == label
                else ""
            )
            raise ValueError(f"{error}{hint}; say which it is with --map-label") from error

    def _key_of(self, label: str) -> str:
        name = option_for(label, self.names)
        return name if is_off_topic(name, self.names) else self.keys[self.names.index(name)]

    def _mapped(self, label: str) -> str | None:
        return _only(label, {key for name in self._map.targets(label) if (key := self.named(name))})

    def _lowest_level(self, labels: list[str]) -> int | None:
        """Whether numbers count the levels from 0 or from 1, where only one of these fits."""
        if any(number_in(name) is not None for name in self.names):
            return None
        numbers = {number_in(label) for label in labels if not self._mapped(label)} - {None}
        fits = [low for low in (0, 1) if numbers <= set(range(low, low + len(self.names)))]
        if len(fits) != 1:
            return None
        log.warning(f"The labels count the levels from {fits[0]}, which is {self.names[0][:40]!r}.")
        return fits[0]


def _only(label: str, options: set[str]) -> str | None:
    if len(options) > 1:
        raise ConfigurationError(f"--map-label gives {label!r} more than one option of a question")
    return next(iter(options), None)
