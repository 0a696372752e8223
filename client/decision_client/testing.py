"""A test double: an endpoint that follows a script, with no model and no network."""

import hashlib
import json
import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from decision_client.answers import EVEN_ODDS, choice_fields, score_fields
from decision_client.connections import JSON, Reply
from decision_client.errors import InvalidRequestError
from decision_client.questions import ONLY_QUESTION

__all__ = ["FakeAnswer", "FakeEndpoint", "FakeRequest"]

#: The runtime's limits, which no setting changes.
_MOST_CRITERIA = {"choice": 255, "score": 10}
_MOST_CANDIDATES = 1000
_SCORING = {
    "model_sha256": "0" * 64,
    "prompt_version": "fake",
    "instruction_sha256": "0" * 64,
}


@dataclass(frozen=True)
class FakeAnswer:
    """An answer with its flags. Where the defaults will do, a script can hold the bare value."""

    value: str | bool | float | Mapping[Any, float] | Sequence[float]
    """An option's name, a level's number, True or False, the probability of yes, or the
    probabilities by the keys of `Answer.probabilities`, where one that is left out is 0.
    For `rank`, the scores in the candidates' order, or by their texts in the same way."""
    _: KW_ONLY
    needs_review: bool = False
    promises: Sequence[str] = ("accuracy",)
    """An answer that is not calibrated has none."""
    calibrated: bool = True
    answered_by: Literal["model", "fallback"] = "model"


@dataclass(frozen=True)
class FakeRequest:
    """What a client sent."""

    body: dict[str, Any]

    @property
    def state(self) -> Any:
        return self.body.get("state")

    @property
    def questions(self) -> dict[str, Any]:
        """By name, as `Question.to_json` writes them. `decide` names its question "decision"."""
        return dict(self.body.get("questions", {}))

    @property
    def query(self) -> Any:
        return self.body.get("query")

    @property
    def candidates(self) -> list[Any]:
        return list(self.body.get("documents", ()))


class FakeEndpoint:
    """The `connection` of a client under test. Each request takes the script's next step.

    The last step repeats. A step is an answer (see `FakeAnswer`), answers by question name, an
    exception to raise, a `Reply` to send as it is, or a function from a `FakeRequest` to one of
    these. A script that does not fit raises `AssertionError`, which no `except DecisionError`
    in the application can hide.
    """

    def __init__(self, *script: object) -> None:
        self.requests: list[FakeRequest] = []
        """In order of arrival, with those that failed and each retry."""
        self._script, self._sent, self._lock = script, 0, threading.Lock()

    def send(self, body: bytes, content_type: str) -> Reply:
        request = FakeRequest(json.loads(body))
        with self._lock:
            self.requests.append(request)
            _refuse_as_the_runtime_does(request)
            number = self._sent = self._sent + 1
        if not self._script:
            raise AssertionError("a FakeEndpoint with an empty script got a request")
        step = self._script[min(number, len(self._script)) - 1]
        if callable(step) and not isinstance(step, type):
            step = step(request)
        if isinstance(step, type) and issubclass(step, BaseException):
            raise step("a scripted failure")
        if isinstance(step, BaseException):
            raise step.with_traceback(None)  # or it would grow at each repeat
        if isinstance(step, Reply):
            return step
        return Reply(json.dumps(_response(request, step)).encode(), JSON, f"fake-{number}")

    def close(self) -> None:
        """The script and the record stay, so several clients may use one in turn."""


def _is_system_one(request: FakeRequest) -> bool:
    return isinstance(request.body.get("questions"), dict)


def _is_rerank(request: FakeRequest) -> bool:
    return isinstance(request.body.get("documents"), list)


def _refuse_as_the_runtime_does(request: FakeRequest) -> None:
    """Otherwise a test would pass with a request that no endpoint takes."""
    if _is_system_one(request):
        _check_questions(request)
    elif _is_rerank(request):
        _check_candidates(request)


def _check_candidates(request: FakeRequest) -> None:
    if len(request.candidates) > _MOST_CANDIDATES:
        raise InvalidRequestError(f"documents: there must be at most {_MOST_CANDIDATES}")
    if not request.query or str(request.query).isspace():
        raise InvalidRequestError("query: it must not be empty")
    named = {f"documents[{index}]": each for index, each in enumerate(request.candidates)}
    for name, content in {"query": request.query, **named}.items():
        if not isinstance(content, str | dict | list):
            raise InvalidRequestError(f"{name}: it must be a text or an object")


def _check_questions(request: FakeRequest) -> None:
    if not request.questions:
        raise InvalidRequestError("questions: there must be at least 1", status=422)
    for name, question in request.questions.items():
        kind = question.get("type") if isinstance(question, dict) else None
        if kind not in (*_MOST_CRITERIA, "noul"):
            problem = "the type must be choice, score or noul"
        elif kind == "noul":
            if question.get("instructions") or question.get("criteria"):
                continue
            problem = "a noul question needs instructions or criteria"
        elif 1 <= len(question.get("criteria") or ()) <= _MOST_CRITERIA[kind]:
            continue
        else:
            problem = f"a {kind} has 1 to {_MOST_CRITERIA[kind]} criteria"
        raise InvalidRequestError(f"questions.{name}: {problem}", status=422)


def _response(request: FakeRequest, step: object) -> dict[str, Any]:
    if not _is_system_one(request):
        if _is_rerank(request):
            return _ranking(request, step)
        raise AssertionError("only answers and rankings are written for you; script a Reply")
    questions = request.questions
    by_name = _by_name(list(questions), step)
    return {
        "model": "fake",
        "answers": {name: _answer(name, q, by_name[name]) for name, q in questions.items()},
        "scoring": _SCORING | {"orders": request.body.get("orders", 1)},
        "usage": {"input_tokens": 0, "output_tokens": 0, "evaluated_tokens": 0},
    }


def _ranking(request: FakeRequest, step: object) -> dict[str, Any]:
    fake = step if isinstance(step, FakeAnswer) else FakeAnswer(step)  # type: ignore[arg-type]
    scores = _scores(request.candidates, fake.value)
    best = sorted(range(len(scores)), key=lambda index: -scores[index])[: request.body.get("top_n")]
    return {
        "id": "fake",
        "results": [{"index": index, "relevance_score": scores[index]} for index in best],
        "meta": {},
        "model": "fake",
        "scoring": _SCORING | {"instruction_sha256": None, "orders": 1},
        "answered_by": fake.answered_by,
        "usage": {"input_tokens": 0, "evaluated_tokens": 0},
    }


def _scores(candidates: list[Any], value: object) -> list[float]:
    if isinstance(value, Mapping):
        if unknown := [text for text in value if text not in candidates]:
            raise AssertionError(f"the script scores {unknown[0]!r}, which is not a candidate")
        value = [value.get(each, 0) if isinstance(each, str) else 0 for each in candidates]
    if not isinstance(value, list | tuple) or len(value) != len(candidates):
        raise AssertionError(
            f"the request ranks {len(candidates)} candidates; "
            f"script a list with a score for each, not {value!r}"
        )
    if not all(isinstance(score, int | float) and 0 <= score <= 1 for score in value):
        raise AssertionError(f"the script has the scores {value}; each must be from 0 to 1")
    return [float(score) for score in value]


def _by_name(names: list[str], step: object) -> Mapping[str, object]:
    if not isinstance(step, Mapping):
        if len(names) > 1:
            raise AssertionError(f"the request asks {names}; script a dict with an answer to each")
        return {names[0]: step}
    if names == [ONLY_QUESTION] and ONLY_QUESTION not in step:
        return {ONLY_QUESTION: step}  # `decide` has no names, so these are probabilities
    if missing := [name for name in names if name not in step]:
        raise AssertionError(f"the script has no answer to {missing[0]!r}, only to {list(step)}")
    return step


def _answer(name: str, question: Mapping[str, Any], scripted: object) -> dict[str, Any]:
    """Writes a scripted answer as the runtime would write a model's."""
    fake = scripted if isinstance(scripted, FakeAnswer) else FakeAnswer(scripted)  # type: ignore[arg-type]
    kind, criteria = question["type"], question.get("criteria") or {}
    fields: dict[str, Any]
    if kind == "noul":
        yes = _probabilities(name, ["yes", "no"], _as_yes_or_no(fake.value))["yes"]
        fields, raw = {"noul": yes}, {"true": yes, "false": 1 - yes}
    elif kind == "score":
        legend = {str(level): text for level, text in enumerate(criteria)}
        raw = _probabilities(name, list(legend), fake.value)
        fields = score_fields(raw) | {"legend": legend, "probabilities": raw}
    else:
        raw = _probabilities(name, list(criteria), fake.value)
        fields = choice_fields(raw) | {"probabilities": raw}
    needs_review = fake.needs_review or max(raw.values()) < EVEN_ODDS
    promises = list(fake.promises) if fake.calibrated else []
    return {
        "type": kind,
        **fields,
        "question_hash": hashlib.sha256(json.dumps(question).encode()).hexdigest()[:16],
        "calibrated": fake.calibrated,
        "needs_review": needs_review,
        "promises": promises,
        "actionable": bool(promises) and not needs_review,
        "answered_by": fake.answered_by,
        **({"calibration_hash": "0" * 16, "raw_probabilities": raw} if fake.calibrated else {}),
    }


def _as_yes_or_no(value: object) -> object:
    if isinstance(value, int | float):  # True is 1
        return {"yes": float(value), "no": 1.0 - value}
    return value


def _probabilities(name: str, keys: list[str], value: object) -> dict[str, float]:
    given = value if isinstance(value, Mapping) else {str(value): 1.0}
    given = {str(key): probability for key, probability in given.items()}
    if unknown := [key for key in given if key not in keys]:
        raise AssertionError(f"the script answers {name!r} with {unknown[0]!r}, not one of {keys}")
    in_range = all(isinstance(p, int | float) and 0 <= p <= 1 for p in given.values())
    if not (in_range and math.isclose(sum(given.values()), 1, abs_tol=1e-6)):
        raise AssertionError(
            f"the script answers {name!r} with {given}; "
            "probabilities must be from 0 to 1, and sum to 1"
        )
    return {key: float(given.get(key, 0)) for key in keys}
