"""OpenAI's Decisions format.

Each question is restated in System One and read by that format's code, so the two formats cannot
come to differ in a question's prompt or identity.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError

from decision_core.limits import MAX_LEVELS, MAX_OPTIONS
from decision_core.questions import Question
from decision_runtime.api import chat, system_one
from decision_runtime.api.body import Body, Reply
from decision_runtime.api.images import Images
from decision_runtime.api.openai_input import read_content, read_input
from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.api.validation import (
    InvalidFields,
    Orders,
    Strict,
    as_warnings,
    misspellings,
    validate,
)
from decision_runtime.errors import RequestError
from decision_runtime.job import Job
from decision_runtime.routing import Models, RoutedVerdict
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage


class Request(Strict):
    """The endpoint chooses the model and what it reuses, so the fields for those are ignored."""

    input: Any
    questions: Annotated[list[Any], Field(min_length=1)]
    orders: Orders | None = None


class AnyQuestion(Strict):
    type: Literal["predicate", "choice", "score"]
    instructions: Any
    name: str | None = None


def _value(value: Any) -> Any:
    if not isinstance(value, str | bool):
        raise PydanticCustomError("value_type", "Input should be a string or a boolean")
    return value


class Described(Strict):
    model_config = ConfigDict(extra="forbid")

    description: str | None = None


class Value(Described):
    value: Annotated[Any, AfterValidator(_value)]


class Level(Described):
    label: str


class Choice(Strict):
    choices: Annotated[list[Value], Field(min_length=2, max_length=MAX_OPTIONS)]


class Score(Strict):
    levels: Annotated[list[Level], Field(min_length=1, max_length=MAX_LEVELS)]


@dataclass(frozen=True)
class RestatedQuestion:
    name: str | None
    restated: dict[str, Any]
    """As a question of System One."""
    options: list[dict[str, Any]]
    """How the reply names each option."""


def recognizes(fields: dict[str, Any]) -> bool:
    """Tells this format from System One, whose `questions` are an object beside a `state`."""
    return isinstance(fields.get("questions"), list) and (
        "input" in fields or "state" not in fields
    )


async def answer(body: Body, models: Models, settings: ServerSettings, usage: Usage) -> Reply:
    images, request = Images(body.fields, body.parts), validate(Request, body.fields)
    system_one.require_few(request.questions, settings)
    state = images.take_from_state(read_input(request.input, images))
    asked = [_read(raw, ["questions", at], images) for at, raw in enumerate(request.questions)]
    job = Job(
        field="questions",
        state=state,
        questions=_questions(asked, images),
        images=images.urls,
        orders=request.orders or models.default_orders,
        max_tokens=models.max_tokens,
    )
    answers = await models.decide(job, usage)
    shared, own = system_one.provenance(body, models, answers)
    return {
        **shared,
        "answers": [
            _answer(question, each) | extra
            for question, each, extra in zip(asked, answers, own, strict=True)
        ],
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {"cached_tokens": usage.reused_tokens, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input_tokens,
        },
        **as_warnings(chain(usage.warnings, _misspellings(body.fields))),
    }


def describe_error(error: RequestError) -> tuple[int, Reply]:
    status, body = chat.describe_error(error)
    param = field_name(error.problems[0][0]) if isinstance(error, InvalidFields) else None
    return status, {"error": body["error"] | {"param": param}}


def _read(raw: Any, location: Location, images: Images) -> RestatedQuestion:
    typed = validate(AnyQuestion, raw, location)
    instructions = read_content(typed.instructions, [*location, "instructions"], images)
    criteria: Any = None
    options: list[dict[str, Any]]
    if typed.type == "choice":
        choices = validate(Choice, raw, location).choices
        criteria = _choice_criteria(choices, [*location, "choices"])
        options = [{"value": each.value} for each in choices]
    elif typed.type == "score":
        levels = validate(Score, raw, location).levels
        criteria = [": ".join(filter(None, (each.label, each.description))) for each in levels]
        options = [{"value": at, "label": each.label} for at, each in enumerate(levels)]
    elif instructions:
        options = [{"value": True}, {"value": False}]
    else:
        problem = "A predicate needs instructions"
        raise InvalidFields([([*location, "instructions"], problem, "value_error")])
    kind = "noul" if typed.type == "predicate" else typed.type
    restated = {"type": kind, "instructions": instructions, "criteria": criteria}
    return RestatedQuestion(typed.name, restated, options)


def _choice_criteria(choices: Sequence[Value], location: Location) -> dict[str, str | None]:
    first_seen: dict[str | bool, int] = {}
    for index, each in enumerate(choices):
        if (first := first_seen.setdefault(each.value, index)) != index:
            problem = f"Each choice must be unique, and this repeats choices[{first}]"
            raise InvalidFields([([*location, index, "value"], problem, "value_error")])
    # True and "true" are two choices. Quotes then tell every text from a boolean.
    clash = any(json.dumps(value) in first_seen for value in (True, False) if value in first_seen)

    def name(value: str | bool) -> str:
        is_bare = isinstance(value, str) and not clash
        return str(value) if is_bare else json.dumps(value, ensure_ascii=False)

    return {name(each.value): each.description for each in choices}


def _questions(asked: Sequence[RestatedQuestion], images: Images) -> list[Question]:
    """Names are optional and may repeat, but a job's keys may not. Some models are shown them."""
    names = {each.name for each in asked}
    by_name = len(names - {None}) == len(asked)
    return [
        system_one.read_question(
            str(each.name if by_name else index),
            images.numbered(each.restated),
            ["questions", index],
        )
        for index, each in enumerate(asked)
    ]


def _answer(asked: RestatedQuestion, answer: RoutedVerdict) -> dict[str, Any]:
    def listed(probabilities: Sequence[float]) -> list[dict[str, Any]]:
        pairs = zip(asked.options, probabilities, strict=True)
        return [option | {"probability": probability} for option, probability in pairs]

    verdict, kind = answer.verdict, asked.restated["type"]
    given = verdict.probabilities
    raw = {"raw_probabilities": listed(verdict.outcome.probabilities)} if verdict.calibrated else {}
    if kind == "noul":
        return {"type": "predicate", "name": asked.name, "probability": given[0], **raw}
    if kind == "choice":
        choice = asked.options[given.index(max(given))]["value"]
        summary = {"choice": choice, "confidence": system_one.choice_confidence(given)}
    else:
        score = system_one.expected_level(given)
        summary = {"score": score, "confidence": system_one.score_confidence(given)}
    return {"type": kind, "name": asked.name, **summary, "probabilities": listed(given), **raw}


def _misspellings(fields: dict[str, Any]) -> Iterable[str]:
    yield from misspellings(fields, Request.model_fields)
    for index, question in enumerate(fields["questions"]):
        yield from misspellings(question, AnyQuestion.model_fields, ["questions", index])
