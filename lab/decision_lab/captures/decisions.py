"""The questions of a captured request and the answers to them, whatever their format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from decision_client import Answer
from decision_client.questions import ONLY_QUESTION
from decision_client.replies import json_object
from decision_core.questions import LooseIdentity, as_text, loose_identity
from decision_lab.asking.answers import Expected, read_answers
from decision_lab.captures import openai_requests
from decision_lab.captures.records import Record
from decision_lab.cases.case import as_system_one
from decision_lab.cases.json_cases import shown_options
from decision_lab.evaluation.predictions import top_option
from decision_lab.tables.names import tidy

_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_IMAGE_FIELDS = ("assets", "images", "files")
_OTHER_REQUESTS = {"messages": "chat", "documents": "ranking"}
_INLINE_IMAGE = re.compile(rb'"data:image\\?/')


class UnusableError(Exception):
    """A record has to be skipped. The message is the reason under which reports count it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class CapturedQuestion:
    key: str
    question: Mapping[str, Any]
    """As a `Label` has it: in SemIf's form or System One's."""
    wording: str
    names: Mapping[str, str]
    """What people call each option, by the option's key."""
    identity: LooseIdentity
    """Not the reply's `question_hash`, which differs between kinds of model."""

    def chosen(self, answer: Answer) -> str:
        """What people call the option that the answer chose."""
        return self.names[top_option(list(self.names), list(answer.probabilities.values()))]


class CapturedReply(NamedTuple):
    answers: Sequence[Answer]
    seconds: float | None
    """Only SemIf's replies say how long they took."""


@dataclass(frozen=True, kw_only=True, slots=True)
class CapturedRequest:
    body: Mapping[str, Any]
    state: Any
    questions: Sequence[CapturedQuestion]
    has_images: bool

    @property
    def expected(self) -> Expected:
        return [(question.key, list(question.names)) for question in self.questions]

    def read_reply(self, content: bytes | None) -> CapturedReply:
        if content is None:
            raise UnusableError("reply not captured")
        reply = json_object(content) or {}
        answers = [each for each in read_answers(reply, self.expected) if isinstance(each, Answer)]
        if len(answers) < len(self.questions):
            raise UnusableError("failed")
        match reply:
            case {"result": {"total_seconds": float(s)}} | {"timing": {"total_seconds": float(s)}}:
                return CapturedReply(answers, s)
        return CapturedReply(answers, None)


def was_flagged(answer: Answer) -> bool:
    """The endpoint's own flag, as an evaluation stores it. The client may flag more answers."""
    return bool(answer.raw.get("needs_review"))


def read_request(*records: Record | None) -> CapturedRequest:
    """From the first of the records that holds the request."""
    if (content := next((r.request for r in records if r and r.request), None)) is None:
        raise UnusableError("request not captured")
    body = json_object(content) or {}
    try:
        state, questions = _state_and_questions(body)
        known = [read_question(key, question) for key, question in questions]
    except _MALFORMED:
        known = []
    if not known:
        others = (reason for key, reason in _OTHER_REQUESTS.items() if key in body)
        raise UnusableError(next(others, "not a decision"))
    has_images = any(map(body.get, _IMAGE_FIELDS)) or bool(_INLINE_IMAGE.search(content))
    return CapturedRequest(body=body, state=state, questions=known, has_images=has_images)


def read_question(key: str, question: Mapping[str, Any]) -> CapturedQuestion:
    return _cached_question(key, json.dumps(question))


@lru_cache(maxsize=256)
def _cached_question(key: str, text: str) -> CapturedQuestion:
    restated = as_system_one(question := json.loads(text))
    names = shown_options(restated)
    wording = tidy(as_text(restated.get("instructions") or key))
    identity = loose_identity(wording, names.values())
    return CapturedQuestion(
        key=key, question=question, wording=wording, names=names, identity=identity
    )


def _state_and_questions(body: Mapping[str, Any]) -> tuple[Any, list[tuple[str, Any]]]:
    if decisions := [body["decision"]] if "decision" in body else body.get("decisions"):
        # SemIf's id often names the case and not the question, so it is left out.
        own = [{name: each[name] for name in ("question", "options")} for each in decisions]
        return decisions[0]["state"], [(ONLY_QUESTION, question) for question in own]
    if isinstance(questions := body["questions"], dict):
        return "" if body["state"] is None else body["state"], list(questions.items())
    keys = [each.get("name") for each in questions]
    if len(set(keys) - {None}) < len(keys):
        keys = [str(at) for at in range(len(keys))]
    restated = map(openai_requests.question_of, questions)
    return openai_requests.state_of(body["input"]), list(zip(keys, restated, strict=True))
