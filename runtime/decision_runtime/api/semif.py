"""The `decision` and `decisions` format of AWS's SemIf sample."""

import hashlib
import math
from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from decision_core.limits import MAX_OPTIONS
from decision_core.questions import Option, Question
from decision_runtime.api.body import Body, Reply
from decision_runtime.api.images import Images
from decision_runtime.api.validation import (
    Content,
    Orders,
    Strict,
    as_warnings,
    misspellings,
    validate,
)
from decision_runtime.errors import InvalidRequest, RequestError
from decision_runtime.job import Job
from decision_runtime.routing import Models, RoutedVerdict
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

Text = Annotated[str, Field(min_length=1)]


class DeclaredOption(Strict):
    id: str
    description: str


class Decision(Strict):
    """Other fields, such as a data set's label, are ignored."""

    id: Text
    state: Content
    question: Text
    options: Annotated[list[DeclaredOption], Field(min_length=2, max_length=MAX_OPTIONS)]


class Request(Strict):
    model_config = ConfigDict(extra="forbid")

    decision: Decision | None = None
    decisions: Annotated[list[Decision], Field(min_length=1)] | None = None
    debug: bool = False
    orders: Orders | None = None

    def by_field(self) -> dict[str, Decision]:
        if self.decision:
            return {"decision": self.decision}
        return {f"decisions[{index}]": item for index, item in enumerate(self.decisions or ())}


def parse(body: dict[str, Any], max_decisions: int) -> Request:
    if "decision" in body and "decisions" in body:
        raise InvalidRequest("send decision or decisions, not both")
    if isinstance(many := body.get("decisions"), list) and len(many) > max_decisions:
        raise InvalidRequest(f"decisions holds {len(many)} items, and the limit is {max_decisions}")
    request = validate(Request, body)
    decisions = request.by_field()
    if not decisions:
        raise InvalidRequest("decision must be an object, or decisions a list of them")
    first = next(iter(decisions.values()))
    for field, decision in decisions.items():
        if not decision.state:
            raise InvalidRequest(f"{field}.state must be a non-empty string, object or array")
        if decision.state != first.state:
            raise InvalidRequest(
                f"{field}.state differs from decisions[0].state; send one request for each state"
            )
        _require_unique(f"{field}.options", (option.id for option in decision.options))
    _require_unique("decisions", (decision.id for decision in decisions.values()))
    return request


async def answer(body: Body, models: Models, settings: ServerSettings, usage: Usage) -> Reply:
    images = Images(body.fields, body.parts)
    request = parse(body.fields, settings.max_shared_decisions)
    job = job_for(request, images, models, settings)
    answers = await models.decide(job, usage)
    outcomes = [each.verdict.outcome for each in answers]
    described = {
        model: await model.describe(settings.max_request_tokens)
        for model in {each.model for each in answers}
    }
    results = [
        _result(question, each, described[each.model], request.debug)
        for question, each in zip(job.questions, answers, strict=True)
    ]
    seconds = usage.engine_seconds
    cost = {
        "total_seconds": usage.elapsed,
        "queue_seconds": usage.queue_seconds,
        "evaluated_tokens": usage.evaluated_tokens,
        "reused_tokens": usage.reused_tokens,
    }
    warnings = as_warnings(chain(usage.warnings, _misspellings(body.fields)))
    if request.decision:
        forward = seconds["prefill"] + seconds["suffix_forward"]
        return {"result": results[0] | {"forward_seconds": forward} | cost} | warnings
    prefixes = {outcome.prompt.prefix if outcome.prompt else () for outcome in outcomes}
    prefix = prefixes.pop() if len(prefixes) == 1 else ()
    suffix_tokens = usage.input_tokens - len(prefix) * sum(outcome.orders for outcome in outcomes)
    timing = {
        "encode_seconds": seconds["encode"],
        "prefill_seconds": seconds["prefill"],
        "replicate_seconds": seconds["replicate"],
        "suffix_forward_seconds": seconds["suffix_forward"],
        "prefix_tokens": len(prefix),
        "batch_size": len(outcomes),
        "branch_state_bytes": outcomes[0].snapshot_bytes if prefix else 0,
        "true_suffix_tokens": suffix_tokens,
        # The sample's clients expect this field, but the engine pads nothing.
        "padded_suffix_tokens": suffix_tokens,
        "max_request_tokens": settings.max_request_tokens,
        "max_tokens_per_decision": job.max_tokens,
    }
    return {"results": results, "timing": cost | timing} | warnings


def describe_error(error: RequestError) -> tuple[int, Reply]:
    return error.status, {"error": str(error)}


def job_for(request: Request, images: Images, models: Models, settings: ServerSettings) -> Job:
    decisions = request.by_field()

    def option(declared: DeclaredOption) -> Option:
        text = images.numbered(declared.description)
        return Option(key=declared.id, description=text or None, text=text or declared.id)

    return Job(
        field="decision" if request.decision else "decisions",
        state=images.take_from_state(next(iter(decisions.values())).state),
        questions=[
            Question(
                field=field,
                key=decision.id,
                instructions=images.numbered(decision.question),
                options=[option(declared) for declared in decision.options],
            )
            for field, decision in decisions.items()
        ],
        images=images.urls,
        orders=request.orders or models.default_orders,
        max_tokens=min(models.max_tokens, settings.max_request_tokens // len(decisions)),
    )


def _result(question: Question, answer: RoutedVerdict, model: Reply, debug: bool) -> dict[str, Any]:
    """A native decision model shows neither its prompt nor its vocabulary: those are null."""
    verdict, outcome = answer.verdict, answer.verdict.outcome
    prompt, reading = outcome.prompt, outcome.reading
    # Log probabilities over the whole vocabulary are the logits, less one constant.
    offset = math.log(reading.option_mass) if reading else 0.0
    status = "calibrated" if verdict.calibrated else "uncalibrated"
    return {
        "id": question.key,
        "option_ids": [option.key for option in question.options],
        "probabilities": verdict.probabilities,
        **({"raw_probabilities": outcome.probabilities} if verdict.calibrated else {}),
        **answer.flags(),
        "probability_status": f"{status}; relative to the declared options",
        "option_logits": [math.log(max(p, 1e-300)) + offset for p in outcome.probabilities],
        "orders": outcome.orders,
        "answer_token_ids": prompt and prompt.answer_tokens,
        "input_tokens": len(prompt.tokens) if prompt else answer.mean_tokens,
        "allowed_token_mass": reading and reading.option_mass,
        "full_vocab_argmax_id": reading and reading.likeliest_token,
        "prompt_sha256": prompt and hashlib.sha256(prompt.text.encode()).hexdigest(),
        **(outcome.debug() if debug else {}),
        "prompt_version": answer.scoring.prompt_version,
        "scoring": vars(answer.scoring),
        "model": model,
        "readout": answer.model.readout,
    }


def _misspellings(fields: dict[str, Any]) -> Iterable[str]:
    yield from misspellings(fields.get("decision") or {}, Decision.model_fields, ["decision"])
    for index, decision in enumerate(fields.get("decisions") or ()):
        yield from misspellings(decision, Decision.model_fields, ["decisions", index])


def _require_unique(field: str, ids: Iterable[str]) -> None:
    first_seen: dict[str, int] = {}
    for index, value in enumerate(ids):
        if first_seen.setdefault(value, index) != index:
            raise InvalidRequest(
                f"{field}[{index}].id is a duplicate of {field}[{first_seen[value]}].id; "
                "ids must be unique"
            )
