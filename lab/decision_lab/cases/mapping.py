"""Finds the option that a table's label stands for."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from decision_client import ConfigurationError
from decision_lab.cases.case import YES_NO, as_text, is_off_topic
from decision_lab.cases.labels import meaning, number_in, option_for, several_in
from decision_lab.progress import log
from decision_lab.tables.names import listed, tidy


class LabelMap:
    """From each --map-label. One holds for every question that has its option."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._targets: dict[object, list[str]] = {}
        for flag in flags:
            label, _, option = map(tidy, flag.rpartition("="))
            if not (label and option):
                raise ConfigurationError(f"--map-label {flag!r} must be LABEL=OPTION")
            self._targets.setdefault(meaning(label), []).append(option)

    def targets(self, label: str) -> Sequence[str]:
        return self._targets.get(meaning(label), ()) if self._targets else ()

    def renamed(self, label: str) -> str:
        return _only(label, set(self.targets(label))) or label

    def require_known(self, questions: Iterable["Options"]) -> None:
        questions = list(questions)
        for target in (target for targets in self._targets.values() for target in targets):
            if not any(options.named(target) for options in questions):
                names = list(dict.fromkeys(name for options in questions for name in options.names))
                raise ConfigurationError(
                    f"--map-label names {target!r}, which is none of the options: {listed(names)}"
                )


class Options:
    """Of one question, with `names` as labels call them and `keys` as answers do."""

    def __init__(self, question: Mapping[str, Any], mapping: LabelMap, labels: list[str]) -> None:
        self._map, self._is_score = mapping, question["type"] == "score"
        criteria = YES_NO if question["type"] == "noul" else question["criteria"]
        self.names = [as_text(name) for name in criteria]
        self.keys = [str(at) for at in range(len(criteria))] if self._is_score else self.names
        self._lowest = self._lowest_level(labels) if self._is_score else None

    def named(self, name: str) -> str | None:
        with suppress(ValueError):
            return self._key_of(name)
        return None

    def key_for(self, label: str) -> str:
        """Raises ValueError with the cause."""
        if key := self._mapped(label):
            return key
        if self._lowest is not None and (number := number_in(label)) is not None:
            return str(int(number) - self._lowest)
        try:
            return self._key_of(label)
        except ValueError as error:
            hint = ". It looks like several labels" * (several_in([label, *self.names]) == label)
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
        log.info(f"The labels count the levels from {fits[0]}, which is {self.names[0][:40]!r}.")
        return fits[0]


def _only(label: str, options: set[str]) -> str | None:
    if len(options) > 1:
        raise ConfigurationError(f"--map-label gives {label!r} more than one option of a question")
    return next(iter(options), None)
