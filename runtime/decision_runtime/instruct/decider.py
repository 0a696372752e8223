"""Decisions from a plain instruct model, by our own prompt and readout."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from decision_core.calibration import Scoring
from decision_core.errors import StartupError
from decision_core.names import Layout
from decision_core.questions import Question, as_text
from decision_core.shown import instruct_identity
from decision_core.sizing import MIB
from decision_runtime.engine.command import has_tiled_attention
from decision_runtime.engine.setup import Engine
from decision_runtime.errors import InvalidRequest, TooLong
from decision_runtime.instruct.costs import Costs, Tiles
from decision_runtime.instruct.frame import Frame, make_frame
from decision_runtime.instruct.prompts import PromptBuilder
from decision_runtime.instruct.scorer import Scorer
from decision_runtime.instruct.snapshots import Snapshots
from decision_runtime.instruct.template import render_template
from decision_runtime.job import Decider, Job, Outcome, Prompt, Reading, average
from decision_runtime.logs import log
from decision_runtime.usage import Usage

# In characters. Beyond it, one prompt is checked before all are tokenized.
_MAX_UNCHECKED_TEXT = 100_000
# Of the longest length, with option orders. All of a request's prompts are in memory at once.
_MAX_PROMPTS = 128
_LOW_LETTER_MASS = 0.1


class InstructDecider(Decider):
    kind = "Instruct model"
    readout = "next-token probabilities of the option letters; no answer is decoded"
    chats = True

    def __init__(self, engine: Engine, frame: Frame) -> None:
        settings, file, plan = engine.setup.settings, engine.setup.file, engine.setup.plan
        costs = Costs(file.sequence_bytes, always=settings.always_reuse)
        tiles = Tiles.on_a_cpu(file) if has_tiled_attention(settings, file) else Tiles()
        self._settings = settings
        self._frame = frame
        self._prompts = PromptBuilder(engine.tokenizer, frame)
        models = 1 if engine.setup.is_alone else 2
        self._snapshots = Snapshots(engine.client, costs, plan.cache_mib * MIB, models)
        self._scorer = Scorer(engine, None if settings.repeatable else self._snapshots, tiles)

    @classmethod
    async def load(cls, engine: Engine) -> Self:
        rendering = await render_template(engine.client, engine.props["chat_template"])
        instruction = engine.setup.settings.instruction
        return cls(engine, await make_frame(rendering, engine.tokenizer, instruction))

    def close(self) -> None:
        self._snapshots.clear()

    def scoring(self, model_sha256: str, orders: int) -> Scoring:
        return Scoring.of(
            model_sha256=model_sha256,
            native=False,
            layout=self._settings.layout,
            instruction=self._settings.instruction,
            orders=orders,
            adjusted=self._frame.adjusted,
        )

    def identity(self, question: Question) -> list[Any]:
        return instruct_identity(question)

    async def warm_up(self, limits: Mapping[str, int]) -> None:
        build, layout = self._prompts.build, self._settings.layout
        [least] = await build("a", [("a", ["a", "b"])], layout)
        for name, limit in limits.items():
            if len(least.tokens) > limit:
                raise StartupError(
                    f"{name} ({limit}) leaves no room for a decision: with this model and "
                    f"instruction, the shortest prompt has {len(least.tokens)} tokens"
                )
        [first] = await build("It rains.", [("Is it wet?", ["Yes", "No"])], layout)
        [second] = await build("Noon.", [("Day?", ["Yes", "No"])], layout)
        reading = await self._scorer.warm_up(first, second)
        if reading.option_mass < _LOW_LETTER_MASS:
            log(
                "low_letter_mass",
                level="warning",
                mass=round(reading.option_mass, 6),
                likeliest_token=reading.likeliest_token,
                advice="this model would rather not answer with a letter; evaluate it before use",
            )

    async def decide(self, job: Job, usage: Usage, seconds: float) -> list[Outcome]:
        labels = len(self._frame.labels)
        for question in job.questions:
            if len(question.options) > labels:
                raise InvalidRequest(
                    f"{question.field} has {len(question.options)} options, and this model's "
                    f"vocabulary has labels for {labels}"
                )
        orders = [question.orders(job.orders) for question in job.questions]
        asked = [
            replace(question, options=[question.options[index] for index in order])
            for question, each in zip(job.questions, orders, strict=True)
            for order in each
        ]
        state = as_text(job.state)
        layout = Layout.STATE_FIRST if job.is_ranking else self._settings.layout

        async def encode(questions: Sequence[Question]) -> list[Prompt]:
            menus = [(as_text(q.instructions), [o.text for o in q.options]) for q in questions]
            with usage.timed("encode"):
                prompts = await self._prompts.build(state, menus, layout)
            for question, prompt in zip(questions, prompts, strict=True):
                job.require_fit(question, len(prompt.tokens))
            return prompts

        if len(asked) > 1 and sum(len(state) + q.characters for q in asked) > _MAX_UNCHECKED_TEXT:
            # Before building every prompt, try the longest alone.
            [trial] = await encode([max(asked, key=lambda question: question.characters)])
            limit = _MAX_PROMPTS * job.max_tokens
            if job.orders > 1 and len(asked) * len(trial.tokens) > limit:
                raise TooLong(
                    f"orders ({job.orders}) makes {len(asked)} prompts of up to "
                    f"{len(trial.tokens)} tokens, and the limit is {limit} in all; "
                    "ask for fewer orders or fewer questions"
                )
        prompts = await encode(asked)
        readings = await self._scorer.score(prompts, usage, seconds, job.field)
        usage.input_tokens += sum(len(prompt.tokens) for prompt in prompts)
        outcomes, start = [], 0
        for each in orders:
            own, prompt = readings[start : start + len(each)], prompts[start]
            probabilities = average(each, [reading.probabilities for reading in own])
            mass = statistics.fmean(reading.option_mass for reading in own)
            reading = Reading(probabilities, mass, own[0].likeliest_token)
            saved = self._snapshots.size(prompt.prefix)
            outcomes.append(Outcome(probabilities, len(each), prompt, reading, saved))
            start += len(each)
        return outcomes
