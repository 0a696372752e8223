"""Decisions from a native decision model."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from decision_core.calibration import Scoring
from decision_core.errors import StartupError
from decision_core.model_file import ModelFile
from decision_core.questions import Option, Question, as_text
from decision_core.shown import native_identity, with_labels_indented
from decision_core.sizing import IMAGE_TOKENS
from decision_runtime.engine.setup import Engine
from decision_runtime.errors import EngineError, InvalidRequest, TooLong
from decision_runtime.job import Decider, Job, Outcome, average
from decision_runtime.native.laya import HeadBudget
from decision_runtime.native.quoting import Quoter
from decision_runtime.usage import Usage

# Roughly what a model's template adds to each question. It only guides the queue.
_TEMPLATE_TOKENS = 32
# So that other callers get a turn during a long ranking.
_CANDIDATES_AT_ONCE = 32
_TRIAL_QUESTION = {"type": "noul", "instructions": "Wet?"}
# The engine trims these models' input by rules that we do not check.
_TRIMMED_SILENTLY = {"lfm2-d1-omni", "h2o-lightning"}


class NativeDecider(Decider):
    kind = "Native decision model"
    readout = "the decision model's own head, through llama.cpp's /v1/systemone"

    def __init__(self, engine: Engine) -> None:
        model, tokenizer = engine.setup.file, engine.tokenizer
        if model.decision_type in _TRIMMED_SILENTLY:
            raise StartupError(
                f"{model.decision_type} models are not served: llama.cpp may cut their input short"
            )
        self._model = model
        self._engine = engine
        self.reads_images = bool(engine.props["modalities"]["vision"])
        self._quoter = Quoter(tokenizer.markers.values())
        self._head_budget = HeadBudget(model, tokenizer) if model.decision_type == "laya" else None

    def scoring(self, model_sha256: str, orders: int) -> Scoring:
        return Scoring.of(model_sha256=model_sha256, native=True, orders=orders)

    def identity(self, question: Question) -> list[Any]:
        return native_identity(self._shown(question))

    def _shown(self, question: Question) -> Question:
        return with_labels_indented(question) if self._model.letters_its_options else question

    async def warm_up(self, limits: Mapping[str, int]) -> None:
        async with self._engine.client.open("/v1/systemone", {}) as probe:
            if probe.status in (404, 501):
                raise StartupError(
                    f"{self._model.path.name} is a native decision model "
                    f"({self._model.decision_type}), which this llama-server is too old to run"
                )
        # Not timed: a first pass reads the weights, and on some GPUs compiles the kernels.
        await self._ask({"state": "Noon.", "questions": {"q": _TRIAL_QUESTION}}, "")
        options = [Option(key=key, description=None, text=key) for key in ("wet", "dry")]
        question = Question(field="", key="q", instructions="Which?", options=options)
        job = Job(
            field="", state="It rains.", questions=[question], max_tokens=min(limits.values())
        )
        await self.decide(job, Usage(), 3600)

    async def _time_trial(self, size: int) -> tuple[int, float]:
        # The time makes it new, so that the engine can reuse none of it.
        state = f"{time.monotonic_ns() % 1000}" + " a" * size
        async with self._engine.slots.take((), size, Usage(), first=True):
            start = time.monotonic()
            reply = await self._ask({"state": state, "questions": {"q": _TRIAL_QUESTION}}, "")
            return reply["usage"]["input_tokens"], time.monotonic() - start

    async def decide(self, job: Job, usage: Usage, seconds: float) -> list[Outcome]:
        # The engine fixes the order of levels and of yes and no, and sorts Clef's options.
        wanted = 1 if self._model.answers_jointly else job.orders
        orders = [each.orders(wanted if each.kind == "choice" else 1) for each in job.questions]
        asked = [
            (question, self._translate(question, order))
            for question, each in zip(map(self._shown, job.questions), orders, strict=True)
            for order in each
        ]
        size = len(asked)
        if job.is_ranking:
            size = 1 if self._model.answers_jointly else _CANDIDATES_AT_ONCE
        groups = [asked[start : start + size] for start in range(0, len(asked), size)]
        state, backlog = self._quoter.value(job.state), self._engine.backlog
        with usage.timed("encode"):
            costs = [await self._check_and_estimate(job, state, group) for group in groups]
        usage.release_turn()
        found: list[list[float]] = []
        async with backlog.admit(sum(costs), seconds, job.field, self._time_trial) as ticket:
            for group, cost in zip(groups, costs, strict=True):
                questions = self._by_key(group)
                body = {"state": state, "questions": questions, "images": job.images}
                async with self._engine.slots.take((), cost, usage):
                    with usage.timed("suffix_forward"), backlog.working():
                        reply = await self._ask(body, job.field)
                    backlog.progress(ticket, cost)
                found += (_probabilities(q, reply["answers"][key]) for key, q in questions.items())
                # The engine does not say how much of this it reused.
                usage.input_tokens += reply["usage"]["input_tokens"]
                usage.evaluated_tokens += reply["usage"]["input_tokens"]
        results = iter(found)
        return [Outcome(average(each, [next(results) for _ in each]), len(each)) for each in orders]

    def _by_key(self, asked: Sequence[tuple[Question, dict[str, Any]]]) -> dict[str, Any]:
        questions: dict[str, Any] = {}
        for question, sent in asked:
            key = self._quoter.text(question.key)
            while key in questions:
                key += "'"
            questions[key] = sent
        return questions

    def _translate(self, question: Question, order: Sequence[int]) -> dict[str, Any]:
        options = [question.options[index] for index in order]
        criteria = self._quoter.value({option.key: option.description for option in options})
        if len(criteria) < len(options):
            raise InvalidRequest(f"{question.field}: two options differ only invisibly; rename one")
        # A template might spell out a null, so a level without a description is its number.
        levels = [number if text is None else text for number, text in criteria.items()]
        return {
            "type": question.kind,
            "instructions": self._quoter.value(question.instructions),
            "criteria": levels if question.kind == "score" else criteria,
        }

    async def _check_and_estimate(
        self, job: Job, state: Any, asked: Sequence[tuple[Question, Mapping[str, Any]]]
    ) -> int:
        """Refuses what is surely too long; the engine, which knows its template, does the rest."""
        texts = [
            " ".join(
                [as_text(question.instructions), *(option.text for option in question.options)]
            )
            for question, _ in asked
        ]
        shared, *own = map(len, await self._engine.tokenizer.trusted([as_text(state), *texts]))
        for (question, sent), tokens in zip(asked, own, strict=True):
            job.require_fit(question, shared + tokens)
            if self._head_budget:
                await self._head_budget.require_fit(question.field, sent)
        shared += IMAGE_TOKENS * len(job.images)
        sizes = zip((question.kind for question, _ in asked), own, strict=True)
        return estimate_tokens(self._model, self._engine.slots.count, shared, sizes)

    async def _ask(self, body: Mapping[str, Any], field: str) -> Any:
        async with self._engine.client.open("/v1/systemone", body) as response:
            reply = json.loads(await response.read())
        if response.status == 200:
            return reply
        kind, message = reply["error"].get("type"), reply["error"]["message"][:600]
        if message.startswith("the question and its options"):
            raise TooLong(
                f"{field}: {message.partition(' are ')[0]} do not fit into one micro-batch; "
                "shorten them, or raise the engine's ubatch_size"
            )
        if kind == "exceed_context_size_error" or "too large to process" in message:
            size = message.partition(" is ")[0].partition(" exceeds ")[0]
            raise TooLong(f"{field}: the {size} does not fit this endpoint's context; shorten it")
        if response.status in (400, 501) or "Failed to load image" in message:
            raise InvalidRequest(f"{field}: {message}")
        raise EngineError(f"llama-server could not answer: {message}")


def estimate_tokens(
    model: ModelFile, slots: int, state: int, questions: Iterable[tuple[str, int]]
) -> int:
    """What the engine evaluates, given the state's tokens and each question's kind and tokens."""
    prompts = [
        tokens + _TEMPLATE_TOKENS
        for kind, tokens in questions
        # lev is shown a choice's options forwards and backwards.
        for _ in range(2 if model.decision_type == "lev" and kind == "choice" else 1)
    ]
    # The engine evaluates the state once for each group of prompts.
    group = slots if model.shares_state else 1
    passes = 1 if model.answers_jointly else -(-len(prompts) // group)
    return passes * state + sum(prompts)


def _probabilities(sent: Mapping[str, Any], answer: Mapping[str, Any]) -> list[float]:
    if sent["type"] == "noul":
        return [answer["noul"], 1 - answer["noul"]]
    keys = map(str, range(len(sent["criteria"]))) if sent["type"] == "score" else sent["criteria"]
    return [answer["probabilities"][key] for key in keys]
