"""A decision with a known answer, which a new instance must get right before it takes traffic."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decision_cdk._validation import Problems
from decision_core.limits import MAX_OPTIONS


@dataclass(frozen=True, kw_only=True)
class Check:
    """Every new instance asks it, also when the fleet scales out, so choose a clear case."""

    state: str | Mapping[str, Any] | Sequence[Any]
    """The situation, as a request would give it."""
    question: str
    """What is asked about it."""
    options: Mapping[str, str] | Sequence[str]
    """Id -> description, or a list of texts that serve as both."""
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
