"""Answers as the lab needs them: checked against the question, and in the form that files keep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from decision_client import Answer, EndpointError, Question, Ranking, YesNoAnswer
from decision_client.answers import read_answer
from decision_client.questions import request_options
from decision_core.questions import as_text
from decision_lab.cases.case import criteria_of

#: As in JevBench's harness: a sum this close to 1 is rescaled, and any other is malformed.
_SUM_TOLERANCE = 0.02
_YES_NO_KEYS = {"yes": "true", "no": "false"}

Reply = Mapping[str, Any]
#: Each question's name with its options, in the request's order.
Expected = Sequence[tuple[str, Sequence[str]]]


@dataclass(frozen=True)
class Failure:
    code: str
    message: str


class Timing(NamedTuple):
    seconds: float
    """How long a request took."""
    run_seconds: float
    """Its share of the run's duration, so that these add up across interruptions."""


#: A row's answers by question name, or why there are none.
Result = Mapping[str, Answer] | Failure
NO_TEXT = Failure("empty", "the row has nothing to ask about")


@dataclass(frozen=True)
class QuestionSet:
    """What is asked about every row. It is plain data, so that a batch job can store it."""

    unit: ClassVar[str] = "rows"
    settings: ClassVar[str] = "The question, --orders"

    questions: Mapping[str, Mapping[str, Any]]
    """As they are sent."""
    orders: int | None = None

    @classmethod
    def of(cls, questions: Mapping[str, Question[Any]], orders: int | None = None) -> Self:
        return cls({name: question.to_json() for name, question in questions.items()}, orders)

    def request(self, state: Any) -> dict[str, Any]:
        return {"state": state, "questions": self.questions, **request_options((), self.orders)}

    def options(self, name: str) -> list[str]:
        return list(criteria_of(self.questions[name]))

    @property
    def expected(self) -> Expected:
        return [(name, self.options(name)) for name in self.questions]

    def expected_of(self, _request: Mapping[str, Any]) -> Expected:
        return self.expected

    def result(self, reply: Reply) -> Result:
        """A row fails as a whole if any of its answers does."""
        named, answers = {}, read_answers(reply, self.expected)
        for name, answer in zip(self.questions, answers, strict=True):
            if isinstance(answer, Failure):
                return answer
            named[name] = answer
        return named

    def to_journal(self, answers: Sequence[Answer], _timing: Timing) -> dict[str, Any]:
        flags = ("calibrated", "needs_review", "actionable")
        return {
            name: {"probabilities": by_option(each), **{f: getattr(each, f) for f in flags}}
            for name, each in zip(self.questions, answers, strict=True)
        }

    def from_journal(self, stored: dict[str, Any]) -> Result:
        for name, fields in stored.items():  # back into the form in which an endpoint sends them
            fields["type"] = self.questions[name]["type"]
            if fields["type"] == "noul":
                fields["noul"] = fields["probabilities"]["true"]
        return self.result({"answers": stored})

    def answer(self, name: str, answer: Answer) -> str:
        """The likeliest option, in the user's words."""
        question = self.questions[name]
        if question["type"] == "noul":
            return "yes" if by_option(answer)["true"] > 0.5 else "no"
        words = question["criteria"][int(answer.top)] if question["type"] == "score" else answer.top
        return as_text(words)


def read_answers(reply: Reply | EndpointError, expected: Expected | int) -> list[Answer | Failure]:
    """One for each question, with its probabilities in the order of the question's options.

    For a ranking, `expected` is the number of candidates, and each score is the probability of yes.
    """
    if isinstance(expected, int):
        return _read_scores(reply, expected)
    if isinstance(reply, EndpointError):
        return [Failure(reply.code, str(reply))] * len(expected)
    answers: list[Answer | Failure] = []
    for position, (name, options) in enumerate(expected):
        try:
            answers.append(_checked(read_answer(reply, name, position), options))
        except ValueError as error:
            answers.append(Failure("invalid_response", f"the answer is malformed: {error}"))
    return answers


def by_option(answer: Answer) -> Mapping[str, float]:
    """The probabilities by the keys that labels use, where yes and no are "true" and "false"."""
    if isinstance(answer, YesNoAnswer):
        return {_YES_NO_KEYS[side]: p for side, p in answer.probabilities.items()}
    return answer.probabilities


def stored_fields(answer: Answer) -> dict[str, Any]:
    """As predictions and review sheets keep an answer. The flags are those that were sent."""
    sent, raw = answer.raw, list(answer.raw_probabilities.values())
    flags = ("calibrated", "needs_review", "question_hash", "answered_by")
    return {
        "probabilities": list(answer.probabilities.values()),
        "raw_probabilities": raw if sent.get("raw_probabilities") else None,
        "scoring": answer.scoring,
        "model": answer.model,
        **{name: sent.get(name) for name in flags},
        **{name: sent[name] for name in ("calibration_hash", "unfamiliar") if name in sent},
    }


def _read_scores(reply: Reply | EndpointError, count: int) -> list[Answer | Failure]:
    try:
        if isinstance(reply, EndpointError):
            raise reply
        ranking = Ranking(reply, candidates=range(count))
    except EndpointError as error:
        return [Failure(error.code, str(error))] * count
    source = {"model": ranking.model, "scoring": ranking.scoring}
    answers = {
        str(each.index): {"noul": each.score, "answered_by": str(ranking.answered_by)}
        for each in ranking
    }
    return [read_answer({"answers": answers, **source}, str(index)) for index in range(count)]


def _checked(answer: Answer, options: Sequence[str]) -> Answer:
    key_of = dict(zip(by_option(answer), answer.probabilities, strict=True))
    keys = [key_of.get(option, "") for option in options]
    if key_of.keys() != set(options) or answer.raw_probabilities.keys() != set(keys):
        raise ValueError("it does not give one probability for each option")
    return replace(
        answer,
        probabilities=_distribution(answer.probabilities, keys),
        raw_probabilities=_distribution(answer.raw_probabilities, keys),
    )


def _distribution(given: Mapping[str, float], keys: Sequence[str]) -> dict[str, float]:
    total = math.fsum(given.values())
    if abs(total - 1) > _SUM_TOLERANCE + 1e-9:
        raise ValueError(f"its probabilities do not sum to 1 (sum: {total:.3g})")
    divisor = 1 if abs(total - 1) < 1e-9 else total
    return {key: given[key] / divisor for key in keys}
