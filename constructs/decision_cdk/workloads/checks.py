"""Decisions with known answers, which a new instance must get right before it takes traffic."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decision_cdk._validation import InvalidProps, Problems
from decision_core.limits import MAX_OPTIONS
from decision_core.unique_keys import unique_keys

_REQUIRED = ("state", "question", "options", "expected")
_FIELDS = ("id", *_REQUIRED, "min_probability")


@dataclass(frozen=True, kw_only=True)
class Check:
    """Every new instance asks it, also when the fleet scales out, so choose a clear case."""

    state: str | Mapping[str, Any] | Sequence[Any]
    """The situation, as a request would give it."""
    question: str
    """What is asked about it."""
    options: Mapping[str, str] | Sequence[str]
    """Each option's description by its id, or a list of texts that serve as both."""
    expected: str
    """The id of the option that must win."""
    min_probability: float | None = None
    """The least that the expected option must get. Default: winning is enough."""
    id: str | None = None
    """Names it in the log. Default: check-1, check-2 and so on."""

    def __post_init__(self) -> None:
        problems = Problems()
        if not (isinstance(self.state, str | dict | list | tuple) and self.state):
            problems.add(f"state ({self.state!r}) is not valid; use text, a dict or a list")
        for prop in ("question", *(["id"] if self.id is not None else [])):
            if not (isinstance(value := getattr(self, prop), str) and value.strip()):
                problems.add(f"{prop} ({value!r}) has no text")
        self._check_options(problems)
        floor = self.min_probability
        if floor is not None and (
            isinstance(floor, bool) or not (isinstance(floor, int | float) and 0 <= floor <= 1)
        ):
            problems.add(f"min_probability ({floor!r}) is not valid; use a number from 0 to 1")
        problems.raise_if_any("Check")
        try:
            for prop, value in self.to_json(1).items():
                problems.check_known(prop, json.dumps(value, allow_nan=False), "plain text")
        except (TypeError, ValueError) as error:
            problems.add(f"state cannot be written as JSON: {error}")
        problems.raise_if_any("Check")

    def to_json(self, number: int) -> dict[str, Any]:
        """As the runtime reads it. `number` is its place in the list, from 1."""
        options = self.options
        described = options if isinstance(options, Mapping) else {text: text for text in options}
        floor = {} if self.min_probability is None else {"min_probability": self.min_probability}
        return {
            "id": self.id or f"check-{number}",
            "state": self.state,
            "question": self.question,
            "options": [{"id": key, "description": text} for key, text in described.items()],
            "expected": self.expected,
            **floor,
        }

    def _check_options(self, problems: Problems) -> None:
        options = self.options
        ids = list(options) if isinstance(options, Mapping | list | tuple) else []
        descriptions = list(options.values()) if isinstance(options, Mapping) else []
        if not (
            all(isinstance(text, str) for text in ids + descriptions)
            and 2 <= len(set(ids)) == len(ids) <= MAX_OPTIONS
        ):
            problems.add(
                f"options ({options!r}) is not valid; give 2 to {MAX_OPTIONS} different ones, "
                "like {'billing': 'Payments and refunds', 'other': 'Anything else'}"
            )
        elif self.expected not in ids:
            problems.add(f"expected ({self.expected!r}) is not an option; use one of {ids}")


def read_checks(path: str) -> list[Check]:
    """Reads JSON or JSON Lines. An error's message is worded to follow the file's name."""
    try:
        data = Path(path).read_bytes()
        items = _values_in(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise InvalidProps(f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidProps("is not UTF-8 or UTF-16 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InvalidProps(f"is not JSON or JSON Lines: {error}") from error
    if not items:
        raise InvalidProps("holds no check; add one, or remove the key")
    checks = []
    for number, item in enumerate(items, start=1):
        try:
            checks.append(_check(item))
        except InvalidProps as error:
            raise InvalidProps(f"has a fault in check {number}: {error}") from error
    return checks


def _values_in(text: str) -> list[Any]:
    """The items of one JSON list, or values that follow each other, as in JSON Lines."""
    decoder, values, end = json.JSONDecoder(object_pairs_hook=unique_keys), [], 0
    while rest := text[end:].lstrip():
        value, end = decoder.raw_decode(text, len(text) - len(rest))
        values.append(value)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _check(item: object) -> Check:
    if not isinstance(item, dict):
        raise InvalidProps(f"it is not an object with {', '.join(_REQUIRED)}")
    # A misspelt min_probability would otherwise weaken the check silently.
    if unknown := [key for key in item if key not in _FIELDS]:
        raise InvalidProps(f"{unknown[0]!r} is not one of {', '.join(_FIELDS)}")
    if missing := [key for key in _REQUIRED if key not in item]:
        raise InvalidProps(f"it lacks {', '.join(missing)}")
    return Check(**item | {"options": _options(item["options"])})


def _options(options: Any) -> Any:
    """A request's list of {id, description} becomes a mapping. Check judges the other forms."""
    if not (isinstance(options, list) and any(isinstance(option, dict) for option in options)):
        return options
    try:
        return unique_keys([(option["id"], option["description"]) for option in options])
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidProps("each option needs an id of its own and a description") from error
