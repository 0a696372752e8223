"""A question, and when two count as the same one.

A calibration holds only for the very prompt that it was fitted on, so it knows a question by
`question_hash`. Trained models, captures, reports and receipts use `loose_identity`, so that a
change of letter case or spacing does not make a new question.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any, Literal, NamedTuple, Self

_QUOTED_CHARACTERS = 60
_SIDES = {"true": "Yes", "false": "No"}
_DEFAULT_INSTRUCTIONS = {
    "choice": "Which option fits best?",
    "score": "Which level fits best?",
    "noul": "Which is the case?",
}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def quoted(wording: object) -> str:
    """How a message names a question."""
    return repr(as_text(wording)[:_QUOTED_CHARACTERS])


@dataclass(frozen=True, kw_only=True)
class Option:
    key: str
    description: Any
    text: str
    """How a plain instruct model is shown it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Question:
    """Hashed by identity, so that a parsed question can be the key of a cache."""

    field: str
    """Where the request holds it, for error messages."""
    key: str
    kind: Literal["choice", "score", "noul"] = "choice"
    instructions: Any
    options: Sequence[Option]
    """A score's levels run from the lowest; a noul has "true", then "false"."""

    @classmethod
    def of(cls, key: str, question: Mapping[str, Any], field: str | None = None) -> Self:
        """From a valid question in System One's form."""
        kind, criteria = question["type"], question.get("criteria") or {}
        if kind == "choice":
            options = [_option(name, name, text) for name, text in criteria.items()]
        elif kind == "score":
            options = [_level(str(number), text) for number, text in enumerate(criteria)]
        else:
            options = [_option(side, name, criteria.get(side)) for side, name in _SIDES.items()]
        wording = question.get("instructions") or _DEFAULT_INSTRUCTIONS[kind]
        return cls(field=field or key, key=key, kind=kind, instructions=wording, options=options)

    @cached_property
    def characters(self) -> int:
        return len(as_text(self.instructions)) + sum(len(option.text) for option in self.options)

    @cached_property
    def keys(self) -> list[str]:
        return [option.key for option in self.options]

    def orders(self, wanted: int) -> list[list[int]]:
        """Up to `wanted` orders of the options' indices. The first is the order given."""
        given = list(range(len(self.options)))
        if self.kind == "score":  # a scale makes sense only forwards or backwards
            return [given, given[::-1]][:wanted]
        count = min(wanted, len(given))
        starts = (turn * len(given) // count for turn in range(count))
        return [given[start:] + given[:start] for start in starts]


def _option(key: str, name: str, description: Any) -> Option:
    text = f"{name}: {as_text(description)}" if description else name
    return Option(key=key, description=description or None, text=text)


def _level(number: str, description: Any) -> Option:
    text = number if description in (None, "") else as_text(description)
    return Option(key=number, description=description, text=text)


def bare(question: Mapping[str, Any]) -> dict[str, Any]:
    """A System One question without any other key that a file of cases gave it."""
    return {key: question[key] for key in ("type", "instructions", "criteria") if key in question}


def question_hash(shown: object) -> str:
    """A hash of all that a model is shown of a question. Stored calibrations hold it."""
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:16]


class LooseIdentity(NamedTuple):
    wording: str
    options: frozenset[str]


def loose_identity(wording: object, options: Iterable[str]) -> LooseIdentity:
    """Options count in any order, but with their exact names, which answers and labels repeat."""
    return LooseIdentity(loosely(wording), frozenset(options))


def loosely(wording: object) -> str:
    """Text, or any JSON value as text, without its letter case and spacing."""
    return " ".join(as_text(wording).casefold().split())


def unique_names(names: Iterable[str]) -> list[str]:
    """Numbers each repeat: `team`, `team_2`. Cases in JSON can give two questions one name."""
    taken: list[str] = []
    for name in names:
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        taken.append(next(each for each in candidates if each not in taken))
    return taken
