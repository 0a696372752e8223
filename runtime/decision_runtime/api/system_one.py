"""TypeSafe's System One format: typed questions about one state."""

import json
from collections.abc import Iterable, Sequence, Sized
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic_core import to_json

from decision_core.limits import MAX_LEVELS, MAX_OPTIONS
from decision_core.questions import Question
from decision_runtime.api.body import Body, Reply
from decision_runtime.api.images import IMAGE_FIELDS, Images
from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.api.validation import (
    Content,
    InvalidFields,
    Orders,
    Strict,
    as_warnings,
    misspellings,
    validate,
)
from decision_runtime.errors import BodyTooLarge, InvalidRequest, RequestError
from decision_runtime.job import Job
from decision_runtime.routing import Models, RoutedVerdict
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

_REMEMBERED_BYTES = 16_384


class Request(Strict):
    model: str | None = None
    """The endpoint chooses the model, so any name is accepted."""
    state: Content | None
    questions: Annotated[dict[str, Any], Field(min_length=1)]
    orders: Orders | None = None


class AnyQuestion(Strict):
    type: Literal["choice", "score", "noul", "box"]
    instructions: Content | None = None


class Choice(AnyQuestion):
    criteria: Annotated[dict[str, Content | None], Field(min_length=1, max_length=MAX_OPTIONS)]


class Score(AnyQuestion):
    criteria: Annotated[list[Content | None], Field(min_length=1, max_length=MAX_LEVELS)]


class NoulCriteria(Strict):
    model_config = ConfigDict(extra="forbid")

    true: Content | None = None
    false: Content | None = None


class Noul(AnyQuestion):
    criteria: NoulCriteria | None = None


_REQUEST_FIELDS, _QUESTION_FIELDS = (*Request.model_fields, *IMAGE_FIELDS), (*Choice.model_fields,)


async def answer(body: Body, models: Models, settings: ServerSettings, usage: Usage) -> Reply:
    images, request = Images(body.fields, body.parts), validate(Request, body.fields)
    require_few(request.questions, settings)
    job = Job(
        field="questions",
        state="" if request.state is None else images.take_from_state(request.state),
        questions=[
            read_question(key, images.numbered(raw), ["questions", key])
            for key, raw in request.questions.items()
        ],
        images=images.urls,
        orders=request.orders or models.default_orders,
        max_tokens=models.max_tokens,
    )
    answers = await models.decide(job, usage)
    shared, own = provenance(body, models, answers)
    return {
        **shared,
        "answers": {
            question.key: _answer(question, each.verdict.probabilities)
            | extra
            | _uncalibrated(question, each)
            for question, each, extra in zip(job.questions, answers, own, strict=True)
        },
        "usage": {
            "input_tokens": usage.input_tokens,
            "output_tokens": 0,
            "evaluated_tokens": usage.evaluated_tokens,
        },
        **as_warnings(chain(usage.warnings, _misspellings(body.fields))),
    }


def describe_error(error: RequestError) -> tuple[int, Reply]:
    if isinstance(error, InvalidFields):
        detail = [
            {"loc": ["body", *(s[:40] if isinstance(s, str) else s for s in at)]}
            | {"msg": message, "type": kind}
            for at, message, kind in error.problems
        ]
        return 422, {"detail": detail}
    status = 413 if isinstance(error, BodyTooLarge) else error.status
    return status, {"detail": {"error_type": error.code, "message": str(error)}}


def require_few(questions: Sized, settings: ServerSettings) -> None:
    if len(questions) > settings.max_questions:
        raise InvalidRequest(
            f"questions holds {len(questions)} items, and the limit is {settings.max_questions}"
        )


def read_question(key: str, raw: Any, location: Location) -> Question:
    """Callers ask the same questions again and again, and a long menu is slow to check."""
    text = to_json([key, raw, location])
    return _question_in(text) if len(text) <= _REMEMBERED_BYTES else _question(key, raw, location)


def provenance(
    body: Body, models: Models, answers: Sequence[RoutedVerdict]
) -> tuple[Reply, list[Reply]]:
    """Who answered and how: the fields beside the answers, and those within each."""
    own: list[Reply] = [each.flags() for each in answers]
    if body.fields.get("debug") is True:
        for fields, each in zip(own, answers, strict=True):
            fields |= each.verdict.outcome.debug()
    if len({each.answered_by for each in answers}) == 1:
        return _source(answers[0]), own
    # No reader may take one model's scoring for that of another's answer.
    own = [fields | _source(each) for fields, each in zip(own, answers, strict=True)]
    return {"model": models.name, "scoring": None}, own


def expected_level(probabilities: Sequence[float]) -> float:
    return sum(level * p for level, p in enumerate(probabilities))


def choice_confidence(probabilities: Sequence[float]) -> float:
    """How far the top probability is from chance, on the way to certainty."""
    chance = 1 / len(probabilities)
    return max(0.0, (max(probabilities) - chance) / (1 - chance)) if chance < 1 else 1.0


def score_confidence(probabilities: Sequence[float]) -> float:
    """How much closer to the likeliest level the mass lies than an even spread's would."""
    count, mode = len(probabilities), probabilities.index(max(probabilities))
    spread = sum(p * abs(level - mode) for level, p in enumerate(probabilities))
    even_spread = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
    return max(0.0, 1 - spread / even_spread) if even_spread else 1.0


def _misspellings(fields: dict[str, Any]) -> Iterable[str]:
    yield from misspellings(fields, _REQUEST_FIELDS)
    for key, question in fields["questions"].items():
        yield from misspellings(question, _QUESTION_FIELDS, ["questions", key])


@lru_cache(maxsize=64)
def _question_in(text: bytes) -> Question:
    return _question(*json.loads(text))


def _question(key: str, raw: Any, location: Location) -> Question:
    typed, field = validate(AnyQuestion, raw, location), field_name(location)
    if typed.type == "box":
        raise InvalidRequest(f"{field}: box questions are not supported; use choice, score or noul")
    if typed.type == "choice":
        validate(Choice, raw, [*location, "choice"])
    elif typed.type == "score":
        validate(Score, raw, [*location, "score"])
    else:
        sides = validate(Noul, raw, [*location, "noul"]).criteria or NoulCriteria()
        if not (typed.instructions or sides.true or sides.false):
            problem = "A noul question needs instructions or criteria"
            raise InvalidFields([([*location, "noul"], problem, "value_error")])
    return Question.of(key, raw, field)


def _answer(question: Question, probabilities: list[float]) -> dict[str, Any]:
    if question.kind == "noul":
        return {"type": "noul", "noul": probabilities[0]}
    by_key = dict(zip(question.keys, probabilities, strict=True))
    if question.kind == "choice":
        return {
            "type": "choice",
            "choice": question.keys[probabilities.index(max(probabilities))],
            "probabilities": by_key,
            "confidence": choice_confidence(probabilities),
        }
    return {
        "type": "score",
        "score": expected_level(probabilities),
        "legend": {option.key: option.description for option in question.options},
        "probabilities": by_key,
        "confidence": score_confidence(probabilities),
    }


def _uncalibrated(question: Question, answer: RoutedVerdict) -> dict[str, Any]:
    if not answer.verdict.calibrated:
        return {}
    raw = dict(zip(question.keys, answer.verdict.outcome.probabilities, strict=True))
    return {"raw_probabilities": raw}


def _source(answer: RoutedVerdict) -> dict[str, Any]:
    return {"model": answer.model.name, "scoring": vars(answer.scoring)}
