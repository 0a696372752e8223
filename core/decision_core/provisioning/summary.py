"""What a template says of one endpoint, for `decisions plan` and `decisions status` to read.

Later releases must read it. A field with a default may be added without a new version.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, Self, TypeVar

from decision_core.long_values import template_json
from decision_core.matching import KnownQuestions
from decision_core.provisioning.evidence import Evidence, Promise
from decision_core.questions import Question, as_text

VERSION = 1
#: Keys of the `Review` resource's metadata: the summary, and its SageMaker endpoint's logical id.
SUMMARY_KEY, ENDPOINT_KEY = "DecisionSummary", "DecisionEndpoint"

Role = Literal["model", "fallback", "candidate", "candidate fallback"]
T = TypeVar("T")


@dataclass(frozen=True)
class NamedQuestion:
    name: str
    question: Mapping[str, Any]
    """In System One's form."""

    @property
    def asked(self) -> Question:
        return Question.of(self.name, self.question)

    @property
    def type(self) -> str:
        return self.asked.kind

    @property
    def wording(self) -> str:
        return as_text(self.asked.instructions)

    @property
    def options(self) -> list[str]:
        """A choice's names, a score's levels, or yes and no."""
        if (asked := self.asked).kind == "noul":
            return ["yes", "no"]
        return [each.text if asked.kind == "score" else each.key for each in asked.options]


@dataclass(frozen=True, kw_only=True)
class QuestionSummary:
    """How one model does on one question, under the calibration that is deployed."""

    name: str
    """The callers' name for it, or else the model's or the run's. A ranking is "ranking"."""
    wording: str
    evidence: Evidence | None = None
    promises: Sequence[Promise] = ()
    """Only those that were proved."""
    automated: float | None = None
    """The share of answers that need no review. None if it is unknown."""
    flags_everything: bool = False
    left_out: Sequence[str] = ()
    """Trained options that callers do not offer. Held-out figures are of the whole question."""
    is_weakened: bool = False
    """Whether, for that reason, callers get the promise `error_rate` in place of `accuracy`."""


@dataclass(frozen=True, kw_only=True)
class CalibrationSummary:
    hash: str
    """As answers name it."""
    covers: Sequence[str]
    """The `question_hash` of each question that it has a rule for."""
    flags_everything: Sequence[str]
    """Those of them for which no answer passes."""


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    role: Role
    source: str
    kind: str
    """As in a release file."""
    sha256: str | None
    limited_to: Sequence[NamedQuestion] | None = None
    """A trained model's questions, and none for a ranker. None for a language model."""
    unread: bool = False
    """Whether it is or may be a trained model, whose questions synthesis could not read."""
    calibration: CalibrationSummary | None = None
    questions: Sequence[QuestionSummary] = ()
    """Those that it is the first to answer, as far as they are known."""

    def why_not(self, question: NamedQuestion) -> str | None:
        """What keeps it from answering as asked, in words that follow the question's name."""
        if self.unread:
            return "may not be among the trained questions, which are unknown"
        if self.limited_to is None:
            return None
        return KnownQuestions(self.limited_to).why_not(question.asked)


@dataclass(frozen=True, kw_only=True)
class Instances:
    role: Literal["model", "candidate"]
    types: Sequence[str]
    """In the order that they are tried. Empty if it is serverless, which counts containers."""
    fewest: int
    most: int


@dataclass(frozen=True, kw_only=True)
class Summary:
    path: str
    """The construct's, which starts with its stack's."""
    library_version: str
    mode: Literal["real-time", "component", "asynchronous", "serverless"]
    instances: Sequence[Instances]
    hourly_usd: Sequence[float] | None
    """The lowest and the highest, with any candidate. None if a price is unknown."""
    models: Sequence[ModelSummary]
    questions: Sequence[NamedQuestion] | None = None
    """What callers ask. None without `questions=`."""
    min_accuracy: float | None = None
    candidate: Literal["shadow", "share"] | None = None
    candidate_percent: int | None = None

    def to_text(self) -> str:
        return template_json({"format": VERSION, **asdict(self)})

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError with the cause."""
        try:
            if (stored := json.loads(text))["format"] <= VERSION:
                return _read(cls, stored)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ValueError("the endpoint's summary is damaged; synthesize it again") from None
        raise ValueError("the endpoint's summary is from a later library; upgrade `decisions`")


_PARTS: Mapping[type, Mapping[str, type]] = {
    Summary: {"instances": Instances, "models": ModelSummary, "questions": NamedQuestion},
    ModelSummary: {
        "limited_to": NamedQuestion,
        "calibration": CalibrationSummary,
        "questions": QuestionSummary,
    },
    QuestionSummary: {"evidence": Evidence, "promises": Promise},
}


def _read(kind: type[T], stored: Any) -> T:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    values = {name: value for name, value in dict(stored).items() if name in names}
    for name, part in _PARTS.get(kind, {}).items():
        if isinstance(value := values.get(name), list):
            values[name] = [_read(part, each) for each in value]
        elif value is not None:
            values[name] = _read(part, value)
    return kind(**values)
