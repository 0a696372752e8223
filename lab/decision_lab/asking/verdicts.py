"""What is asked about every row, and what comes back for one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from decision_client import EndpointError, Question
from decision_client.answers import EVEN_ODDS
from decision_client.questions import request_options
from decision_lab.asking.replies import read_answer


@dataclass(frozen=True)
class Verdict:
    """One question's answer."""

    probabilities: Mapping[str, float]
    """In the question's order: by option, by "0", "1" and so on, or by "true" and "false"."""
    calibrated: bool
    needs_review: bool
    actionable: bool = False
    """The journal of an earlier release lacks it."""


@dataclass(frozen=True)
class Failure:
    code: str
    message: str


#: The verdicts by question name, or why there are none.
Result = Mapping[str, Verdict] | Failure
NO_TEXT = Failure("empty", "the row has nothing to ask about")


@dataclass(frozen=True)
class Asked:
    """Plain data, so that it can be stored with a job."""

    questions: Mapping[str, Mapping[str, Any]]
    """As they are sent."""
    orders: int | None = None

    @classmethod
    def of(cls, questions: Mapping[str, Question[Any]], orders: int | None = None) -> Self:
        return cls({name: question.to_json() for name, question in questions.items()}, orders)

    def request(self, state: Any) -> dict[str, Any]:
        return {"state": state, "questions": self.questions, **request_options((), self.orders)}

    def options(self, name: str) -> list[str]:
        question = self.questions[name]
        if question["type"] == "score":
            return [str(level) for level in range(len(question["criteria"]))]
        return ["true", "false"] if question["type"] == "noul" else list(question["criteria"])

    def result(self, reply: Mapping[str, Any] | EndpointError) -> Result:
        if isinstance(reply, EndpointError):
            return Failure(reply.code, str(reply))
        try:
            return {name: self._verdict(reply, name) for name in self.questions}
        except EndpointError as error:
            return self.result(error)

    def answer(self, name: str, verdict: Verdict) -> str:
        """The likeliest option, in the user's words."""
        question, given = self.questions[name], verdict.probabilities
        if question["type"] == "noul":
            return "yes" if given["true"] > 0.5 else "no"
        top = max(given, key=given.__getitem__)
        words = question["criteria"][int(top)] if question["type"] == "score" else top
        return words if isinstance(words, str) else json.dumps(words, ensure_ascii=False)

    def _verdict(self, reply: Mapping[str, Any], name: str) -> Verdict:
        answer = read_answer(reply, name, options := self.options(name))
        given = dict(zip(options, answer["probabilities"], strict=True))
        flagged = bool(answer["needs_review"]) or max(given.values()) < EVEN_ODDS
        actionable = reply["answers"][name].get("actionable") is True and not flagged
        return Verdict(given, bool(answer["calibrated"]), flagged, actionable)
