"""Typed answers, and the one function that reads them from a reply in any format."""

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from decision_client.errors import ServerError
from decision_client.replies import Fields, answer_fields

#: Below this probability an answer is likelier wrong than right. The core has the same constant,
#: but the Lambda layer holds this package alone. A test keeps the two equal.
EVEN_ODDS = 0.5
#: Rounding can take a sum or a mean this far out of its range.
_SLACK = 1e-6


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What every kind of answer has. Act on one only if it is `actionable`."""

    probabilities: Mapping[str, float]
    """By option name; by "0", "1" and so on for a score; or by "yes" and "no"."""
    confidence: float
    """0 for an even spread and 1 for certainty. It is not the chance of being right."""
    raw: Mapping[str, Any] = field(repr=False, compare=False)
    """Every field that the endpoint sent."""
    raw_probabilities: Mapping[str, float] = field(repr=False)
    """Before calibration, with the same keys. Without one, they equal `probabilities`."""
    actionable: bool = False
    """Whether to act on it: a promise backs it, and it does not need review."""
    promises: tuple[str, ...] = ()
    """The promises that back it if it is not flagged: accuracy, precision, recall, error_rate."""
    calibrated: bool = False
    """Whether the endpoint's calibration covers this question."""
    needs_review: bool = False
    """Whether a person should check it. False alone does not mean that it can be trusted."""
    unfamiliar_fields: Mapping[str, str] = field(default_factory=dict)
    """The fields that a trained model found unlike its training data, and in what way."""
    answered_by: str = "model"
    """It is "model", or "fallback" if the endpoint's second model gave it."""
    model: str | None = field(default=None, repr=False, compare=False)
    """The name of the model that gave it, if the endpoint said."""
    scoring: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)
    """The model's checksum and the prompt's version, if the endpoint said."""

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
            names = response["answers"].keys()
            self._answers = {name: read_answer(response, name) for name in names}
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


def read_answer(reply: Fields, name: str | None, position: int = 0) -> Answer:
    """One answer of a reply in System One's, SemIf's or OpenAI's Decisions format.

    System One's answers are found by `name`, and the others by `position`. Raises ValueError with
    the cause if the answer is missing, or if its choice or any of its numbers is impossible.
    """
    try:
        fields = answer_fields(reply, name, position)
        # An answer names its own model in SemIf's format, and when two models share a reply.
        return _typed(fields, fields if "scoring" in fields or "option_ids" in fields else reply)
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from error
    except (AttributeError, IndexError, RecursionError, TypeError) as error:
        raise ValueError(str(error)) from error


def choice_fields(probabilities: Mapping[str, float]) -> dict[str, Any]:
    """`choice` and `confidence` by the runtime's formula, which this package cannot import."""
    top, count = max(probabilities, key=probabilities.__getitem__), len(probabilities)
    confidence = (count * probabilities[top] - 1) / (count - 1) if count > 1 else 1.0
    return {"choice": top, "confidence": max(0.0, confidence)}


def score_fields(by_level: Mapping[str, float]) -> dict[str, Any]:
    """`score` and `confidence`, likewise. A test holds both formulas to the runtime's replies."""
    probabilities = list(by_level.values())
    levels, likeliest = range(len(probabilities)), probabilities.index(max(probabilities))
    spread = sum(probabilities[level] * abs(level - likeliest) for level in levels)
    even = sum(abs(level - levels[-1] / 2) for level in levels) / len(levels)
    return {
        "score": sum(level * probabilities[level] for level in levels),
        "confidence": max(0.0, 1 - spread / even) if even else 1.0,
    }


def _typed(fields: Fields, source: Fields) -> Answer:
    sent_raw = fields.get("raw_probabilities")
    if is_yes_no := "noul" in fields or fields.get("type") == "noul":
        yes = _number("a probability", fields["noul"])
        given = {"yes": yes, "no": 1 - yes}
        sent_raw = sent_raw and {"yes": sent_raw["true"], "no": sent_raw["false"]}
    else:
        given = _probabilities(fields["probabilities"])
    # Other servers lack some flags, and a missing one must not mean "act".
    needs_review = bool(fields.get("needs_review")) or max(given.values()) < EVEN_ODDS
    shared: dict[str, Any] = {
        "raw": fields,
        "probabilities": given,
        "raw_probabilities": _probabilities(sent_raw) if sent_raw else dict(given),
        "actionable": fields.get("actionable") is True and not needs_review,
        "promises": tuple(map(str, fields.get("promises") or ())),
        "calibrated": bool(fields.get("calibrated")),
        "needs_review": needs_review,
        "unfamiliar_fields": dict(fields.get("unfamiliar_fields") or {}),
        "answered_by": fields.get("answered_by") or "model",
        "model": _model_name(source.get("model")),
        "scoring": scoring if isinstance(scoring := source.get("scoring"), dict) else None,
    }
    if is_yes_no:
        return YesNoAnswer(probability_of_yes=yes, confidence=abs(2 * yes - 1), **shared)
    # SemIf's answers, and those of some servers, have only the probabilities.
    is_score = fields.get("type") == "score"
    summary = {**(score_fields if is_score else choice_fields)(given), **fields}
    shared["confidence"] = _number("the confidence", summary["confidence"])
    if is_score:
        return ScoreAnswer(score=_number("the score", summary["score"], len(given) - 1), **shared)
    if not isinstance(choice := summary["choice"], str) or choice not in given:
        raise ValueError(f"its choice, {reprlib.repr(choice)}, is none of its options")
    return ChoiceAnswer(choice=choice, **shared)


def _probabilities(sent: Fields) -> dict[str, float]:
    if not sent:
        raise ValueError("it has no probabilities")
    values = sent.values()
    # A long menu is slow to check one by one. The sum is for NaN, which passes min and max.
    if (
        {*map(type, values)} == {float}
        and min(values) >= 0
        and max(values) <= 1
        and sum(values) > 0
    ):
        return dict(sent)
    return {option: _number("a probability", value) for option, value in sent.items()}


def _number(name: str, value: Any, most: int = 1) -> float:
    # Compared before it is converted, since JSON has whole numbers that no float can hold.
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not -_SLACK <= value <= most + _SLACK:
        raise ValueError(f"{name} must be a number from 0 to {most}, not {reprlib.repr(value)}")
    return float(min(max(value, 0), most))


def _model_name(model: object) -> str | None:
    if isinstance(model, dict):  # as SemIf describes it
        model = next((model[key] for key in ("name", "source", "id") if model.get(key)), None)
    return str(model) if model else None
