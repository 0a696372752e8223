"""Answers, read from System One's response."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from decision_client.errors import ServerError
from decision_client.replies import probabilities_of

#: Below this probability an answer is likelier wrong than right.
EVEN_ODDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Answer:
    probabilities: Mapping[str, float]
    """By option name; by "0", "1" and so on for a score; or by "yes" and "no"."""
    confidence: float
    """0 for an even spread and 1 for certainty. It is not a hit rate."""
    raw: Mapping[str, Any] = field(repr=False, compare=False)
    """Every field that the endpoint sent."""
    raw_probabilities: Mapping[str, float] = field(repr=False)
    """Before calibration, with the same keys. Without one, they equal `probabilities`."""
    actionable: bool = False
    """Whether to act on it: a promise backs it, and it does not need review."""
    promises: tuple[str, ...] = ()
    """Those that cover it unless it needs review: accuracy, precision, recall or error_rate."""
    calibrated: bool = False
    """Whether the endpoint's calibration covers this question."""
    needs_review: bool = False
    """Whether something speaks against it. False alone does not mean that it can be trusted."""
    unfamiliar_fields: Mapping[str, str] = field(default_factory=dict)
    """The fields that a trained model found unlike its training data, and in what way."""
    answered_by: str = "model"
    """It is "model", or "fallback" if the endpoint's second model gave it."""

    @property
    def top(self) -> str:
        """The likeliest key of `probabilities`."""
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def top_probability(self) -> float:
        return self.probabilities[self.top]


@dataclass(frozen=True, kw_only=True)
class ChoiceAnswer(Answer):
    choice: str


@dataclass(frozen=True, kw_only=True)
class ScoreAnswer(Answer):
    score: float
    """The expected level, counted from 0."""


@dataclass(frozen=True, kw_only=True)
class YesNoAnswer(Answer):
    probability_of_yes: float

    def __bool__(self) -> bool:
        # Otherwise `if client.decide(...)` would read well and always be true.
        raise TypeError("compare the answer's probability_of_yes with a threshold")


AnswerT = TypeVar("AnswerT", bound=Answer)


class Answers(Mapping[str, Answer]):
    """The answers about one state, by question name."""

    def __init__(self, response: Mapping[str, Any], request_id: str | None = None) -> None:
        self.raw = response
        self.request_id = request_id
        try:
            self._answers = {name: _read(raw) for name, raw in response["answers"].items()}
            self.model: str = response.get("model", "")
            self.input_tokens: int | None = (response.get("usage") or {}).get("input_tokens")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"is not in System One's format ({error!r})"
            raise invalid_response(problem, request_id) from error

    def choice(self, name: str) -> ChoiceAnswer:
        return self.of_type(name, ChoiceAnswer)

    def score(self, name: str) -> ScoreAnswer:
        return self.of_type(name, ScoreAnswer)

    def yes_no(self, name: str) -> YesNoAnswer:
        return self.of_type(name, YesNoAnswer)

    def of_type(self, name: str, kind: type[AnswerT]) -> AnswerT:
        if not isinstance(answer := self[name], kind):
            raise TypeError(f"{name!r} is a {type(answer).__name__}, not a {kind.__name__}")
        return answer

    def __getitem__(self, name: str) -> Answer:
        return self._answers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._answers)

    def __len__(self) -> int:
        return len(self._answers)

    def __repr__(self) -> str:
        return f"Answers({self._answers})"


def invalid_response(problem: str, request_id: str | None) -> ServerError:
    return ServerError(
        f"the response {problem}", status=502, code="invalid_response", request_id=request_id
    )


def _read(raw: Mapping[str, Any]) -> Answer:
    given, uncalibrated = probabilities_of(raw)
    # Other servers and earlier releases lack some flags, and a missing one must not mean "act".
    needs_review = bool(raw.get("needs_review")) or max(given.values()) < EVEN_ODDS
    shared: dict[str, Any] = {
        "raw": raw,
        "actionable": raw.get("actionable") is True and not needs_review,
        "promises": tuple(map(str, raw.get("promises") or ())),
        "calibrated": bool(raw.get("calibrated")),
        "needs_review": needs_review,
        "unfamiliar_fields": dict(raw.get("unfamiliar_fields") or {}),
        "answered_by": raw.get("answered_by") or "model",
    }
    uncalibrated = uncalibrated or dict(given)
    if raw["type"] == "noul":
        yes, raw_yes = given["true"], uncalibrated["true"]
        return YesNoAnswer(
            probability_of_yes=yes,
            probabilities={"yes": yes, "no": 1 - yes},
            raw_probabilities={"yes": raw_yes, "no": 1 - raw_yes},
            confidence=abs(2 * yes - 1),
            **shared,
        )
    shared |= {
        "probabilities": given,
        "raw_probabilities": uncalibrated,
        "confidence": float(raw["confidence"]),
    }
    if raw["type"] == "score":
        return ScoreAnswer(score=float(raw["score"]), **shared)
    return ChoiceAnswer(choice=raw["choice"], **shared)
