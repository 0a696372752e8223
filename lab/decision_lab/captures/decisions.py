"""The questions of a captured request and the answers to them, alike for every format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from decision_client import ServerError
from decision_client.questions import ONLY_QUESTION
from decision_client.replies import json_object
from decision_lab.asking.replies import read_answer
from decision_lab.captures import openai_format
from decision_lab.captures.records import Record
from decision_lab.cases.case import as_system_one, as_text
from decision_lab.cases.json_cases import shown_options
from decision_lab.evaluation.predictions import top_option
from decision_lab.tables.names import tidy

_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_IMAGE_FIELDS = ("assets", "images", "files")
_INLINE_IMAGE = re.compile(rb'"data:image\\?/')


class UnusableError(Exception):
    """Its message is the reason, as the reports count it."""


class Identity(NamedTuple):
    """Not the reply's `question_hash`, which differs between kinds of model."""

    wording: str
    options: frozenset[str]


@dataclass(frozen=True, kw_only=True, slots=True)
class Asked:
    key: str
    question: Mapping[str, Any]
    """As a `Label` has it: in SemIf's form or System One's."""
    names: Mapping[str, str]
    """What people call each option, by what an answer calls it."""
    identity: Identity


class Answer(NamedTuple):
    name: str
    probability: float
    needs_review: bool
    fields: Mapping[str, Any]
    """Those of a `Prediction`."""

    @property
    def model(self) -> str:
        """With the start of its checksum, since a model that is trained again keeps its name."""
        scoring = self.fields["scoring"]
        checksum = scoring.get("model_sha256") if isinstance(scoring, dict) else None
        name = self.fields["model"] or "unnamed"
        return f"{name} ({str(checksum)[:8]})" if checksum else name


class Replied(NamedTuple):
    answers: Sequence[Answer]
    seconds: float | None
    """Only SemIf's replies say how long they took."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    body: Mapping[str, Any]
    state: Any
    questions: Sequence[Asked]
    has_images: bool

    def replied(self, content: bytes | None) -> Replied:
        if content is None:
            raise UnusableError("reply not captured")
        try:
            reply = json.loads(content)
            answers = [_answer(reply, at, asked) for at, asked in enumerate(self.questions)]
            seconds = (reply.get("result") or reply.get("timing") or {}).get("total_seconds")
        except (*_MALFORMED, ServerError):
            raise UnusableError("failed") from None
        return Replied(answers, seconds if isinstance(seconds, float) else None)


def read_request(*records: Record | None) -> Request:
    """From the first of a request's records that holds it."""
    if (content := next((r.request for r in records if r and r.request), None)) is None:
        raise UnusableError("request not captured")
    body = json_object(content) or {}
    try:
        state, questions = _parts(body)
        known = [asked(key, question) for key, question in questions]
    except _MALFORMED:
        known = []
    if not known:
        raise UnusableError("chat" if "messages" in body else "not a decision")
    has_images = any(map(body.get, _IMAGE_FIELDS)) or bool(_INLINE_IMAGE.search(content))
    return Request(body=body, state=state, questions=known, has_images=has_images)


def asked(key: str, question: Mapping[str, Any]) -> Asked:
    return _asked(key, json.dumps(question))


@lru_cache(maxsize=256)
def _asked(key: str, text: str) -> Asked:
    restated = as_system_one(question := json.loads(text))
    names = shown_options(restated)
    wording = tidy(as_text(restated.get("instructions") or key))
    identity = Identity(wording, frozenset(names.values()))
    return Asked(key=key, question=question, names=names, identity=identity)


def _parts(body: Mapping[str, Any]) -> tuple[Any, list[tuple[str, Any]]]:
    if decisions := [body["decision"]] if "decision" in body else body.get("decisions"):
        # An id often names the case and not the question.
        own = [{name: each[name] for name in ("question", "options")} for each in decisions]
        return decisions[0]["state"], [(ONLY_QUESTION, question) for question in own]
    if isinstance(questions := body["questions"], dict):
        return "" if body["state"] is None else body["state"], list(questions.items())
    keys = [each.get("name") for each in questions]
    if len(set(keys) - {None}) < len(keys):
        keys = [str(at) for at in range(len(keys))]
    restated = map(openai_format.question_of, questions)
    return openai_format.state_of(body["input"]), list(zip(keys, restated, strict=True))


def _answer(reply: Mapping[str, Any], at: int, question: Asked) -> Answer:
    options = list(question.names)
    if "results" in reply:
        reply = {"result": reply["results"][at]}
    elif isinstance(reply.get("answers"), list):
        answer = openai_format.answer_of(reply["answers"][at], options)
        reply = {**reply, "answers": {question.key: answer}}
    fields = read_answer(reply, question.key, options)
    probabilities = fields["probabilities"]
    name = question.names[top_option(options, probabilities)]
    return Answer(name, max(probabilities), bool(fields["needs_review"]), fields)
