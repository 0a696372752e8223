"""Decisions from a plain instruct model, by our own prompt and readout."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from decision_core.errors import StartupError
from decision_runtime.errors import InvalidRequest, TooLong
from decision_runtime.job import Job, Outcome, Question, average
from decision_runtime.logs import log
from decision_runtime.scoring.encoder import Encoder, Prompt
from decision_runtime.scoring.prompt import as_text
from decision_runtime.scoring.readout import Reading
from decision_runtime.scoring.scorer import Scorer
from decision_runtime.scoring.usage import Usage

_CHEAP_CHARACTERS = 100_000
# Of the longest length, with option orders. All of a request's prompts are in memory at once.
_MOST_PROMPTS = 128
_LOW_LETTER_MASS = 0.1


class InstructDecider:
    readout = "next-token probabilities of the option letters; no answer is decoded"

    def __init__(self, encoder: Encoder, scorer: Scorer) -> None:
        self._encoder = encoder
        self._scorer = scorer

    async def warm_up(self, limits: Mapping[str, int]) -> None:
        """`limits` are on a prompt's tokens, by the setting's name."""
        [least] = await self._encoder.encode("a", [("a", ["a", "b"])])
        for name, limit in limits.items():
            if len(least.tokens) > limit:
                raise StartupError(
                    f"{name} ({limit}) leaves no room for a decision: with this model and "
                    f"instruction, the shortest prompt has {len(least.tokens)} tokens"
                )
        [first] = await self._encoder.encode("It rains.", [("Is it wet?", ["Yes", "No"])])
        [second] = await self._encoder.encode("Noon.", [("Day?", ["Yes", "No"])])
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
        labels = len(self._encoder.labels)
        for question in job.questions:
            if len(question.options) > labels:
                raise InvalidRequest(
                    f"{question.field} has {len(question.options)} options, and this model's "
                    f"vocabulary has labels for {labels}"
                )
        orders = [question.orders(job.orders) for question in job.questions]
        asked = [
            (q, order) for q, each in zip(job.questions, orders, strict=True) for order in each
        ]
        menus = [
            (as_text(question.instructions), [question.options[index].text for index in order])
            for question, order in asked
        ]
        state, questions = as_text(job.state), [question for question, _ in asked]
        sizes = [len(text) + sum(map(len, options)) for text, options in menus]
        if len(menus) > 1 and len(menus) * len(state) + sum(sizes) > _CHEAP_CHARACTERS:
            # Before building every prompt, try the longest alone.
            longest = sizes.index(max(sizes))
            [trial] = await self._encode(job, state, [menus[longest]], [questions[longest]], usage)
            limit = _MOST_PROMPTS * job.max_tokens
            if job.orders > 1 and len(menus) * len(trial.tokens) > limit:
                raise TooLong(
                    f"orders ({job.orders}) makes {len(menus)} prompts of up to "
                    f"{len(trial.tokens)} tokens, and the limit is {limit} in all; "
                    "ask for fewer orders or fewer questions"
                )
        prompts = await self._encode(job, state, menus, questions, usage)
        readings = await self._scorer.score(prompts, usage, seconds, job.field)
        usage.input_tokens += sum(len(prompt.tokens) for prompt in prompts)
        outcomes, start = [], 0
        for each in orders:
            reading = _merge(each, readings[start : start + len(each)])
            outcomes.append(
                Outcome(
                    probabilities=reading.probabilities,
                    orders=len(each),
                    prompt=prompts[start],
                    reading=reading,
                )
            )
            start += len(each)
        return outcomes

    async def _encode(
        self,
        job: Job,
        state: str,
        menus: Sequence[tuple[str, Sequence[str]]],
        questions: Sequence[Question],
        usage: Usage,
    ) -> list[Prompt]:
        with usage.timed("encode"):
            prompts = await self._encoder.encode(state, menus)
        for question, prompt in zip(questions, prompts, strict=True):
            job.require_fit(question, len(prompt.tokens))
        return prompts


def _merge(orders: Sequence[Sequence[int]], readings: Sequence[Reading]) -> Reading:
    probabilities = average(orders, [reading.probabilities for reading in readings])
    mass = statistics.fmean(reading.option_mass for reading in readings)
    return replace(
        readings[0],
        probabilities=probabilities,
        log_probabilities=[math.log(p) + math.log(mass) for p in probabilities],
        option_mass=mass,
    )
