"""A labelled case, whichever kind of file it came from."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from decision_client.questions import Question
from decision_core.questions import as_text

YES_NO = ("true", "false")
#: The label of a case that no option fits. Its answer is right only if it is flagged for review.
OFF_TOPIC = "(off topic)"
#: Why a case of live traffic was picked for review. Only the first is a fair sample.
RANDOM, FLAGGED, DISPUTED = "random", "flagged", "disputed"


@dataclass(frozen=True, kw_only=True, slots=True)
class Label:
    """The right answer to one question of a request."""

    key: str
    question: Mapping[str, Any]
    """The question's JSON, as it is sent."""
    options: Sequence[str]
    expected: str

    @property
    def off_topic(self) -> bool:
        return is_off_topic(self.expected, self.options)


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    id: str
    file: str
    row: int
    counted_as: str = "row"
    """What messages call `row`: "row" in a table, and "line" in JSON."""
    request: Mapping[str, Any]
    labels: Sequence[Label]
    group: str | None = None
    """Cases of one group, such as paraphrases, are not independent evidence."""
    family: str | None = None
    """The slice that it belongs to, for the report's figures by value."""
    picked: str | None = None
    """Set if it was chosen for being hard. It may be learned from, but it proves nothing."""

    @property
    def state(self) -> Any:
        return self.request.get("decision", self.request)["state"]

    @property
    def place(self) -> str:
        return f"{self.file}, {self.counted_as} {self.row}"


@dataclass(frozen=True, kw_only=True)
class LabelledCases:
    cases: Sequence[Case]
    questions: Mapping[str, Question[Any]] = field(default_factory=dict)
    """What every row of a table is asked. Empty if the cases hold their own questions."""
    unlabelled: int = 0
    """How many were left out for having no label."""
    notes: Sequence[str] = ()
    """What the report should say about the reading. They quote no case."""


def is_off_topic(expected: str, options: Sequence[str]) -> bool:
    """A question may have an option of that very name, which is then a class like any other."""
    return expected == OFF_TOPIC and expected not in options


def as_system_one(question: Mapping[str, Any]) -> Mapping[str, Any]:
    """A question in System One's format, from one in that format or in SemIf's."""
    if "type" in question:
        return question
    criteria = {option["id"]: option.get("description") for option in question["options"]}
    return {"type": "choice", "instructions": question["question"], "criteria": criteria}


def criteria_of(question: object) -> dict[str, Any]:
    """Each option's description, in the order that the endpoint uses."""
    fields = question if isinstance(question, dict) else {}
    kind, criteria = fields.get("type"), fields.get("criteria")
    if kind == "noul" and isinstance(criteria, dict | None):
        return {side: (criteria or {}).get(side) for side in YES_NO}
    if kind == "choice" and isinstance(criteria, dict):
        return criteria
    if kind == "score" and isinstance(criteria, list):
        return {str(level): text for level, text in enumerate(criteria)}
    raise ValueError(
        "a question must be a choice with an object of criteria, a score with a list, or a noul"
    )


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def wording_of(question: Mapping[str, Any], otherwise: str = "") -> str:
    """The text of a question in System One's format or in SemIf's."""
    return as_text(question.get("instructions") or question.get("question") or otherwise)
