"""Ranks with a cross-encoder, which reads the query and one candidate together."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

from decision_core.calibration import Scoring
from decision_core.model_file import ModelFile
from decision_core.questions import Question
from decision_runtime.encoder import Encoder, Input, equal_parts
from decision_runtime.errors import TooLong, UnknownQuestion
from decision_runtime.job import Decider, Job, Outcome, Ranking, as_prose
from decision_runtime.usage import Usage

_CONTROL_TOKENS = 3
_WARM_UP = Ranking("Is it wet?", ["It has been raining since the early morning."] * 8)
_WARM_UP_SECONDS = 600


class Ranker(Decider):
    kind = "Cross-encoder"
    readout = "the cross-encoder's own score"
    uses_prompts = False
    knows_every_question = False
    takes_a_criterion = False

    def __init__(self, encoder: Encoder, file: ModelFile) -> None:
        self._encoder = encoder
        self._room = file.tensors["position_embd.weight"].shape[0] - _CONTROL_TOKENS

    async def warm_up(self, limits: Mapping[str, int]) -> None:
        await self.rank(_WARM_UP, self._room, Usage(), _WARM_UP_SECONDS)

    def scoring(self, model_sha256: str, orders: int) -> Scoring:
        return Scoring(
            model_sha256=model_sha256, prompt_version="ranker-v1", instruction_sha256=None, orders=1
        )

    def knows(self, question: Question) -> bool:
        return False

    def identity(self, question: Question) -> list[Any]:
        return []

    async def decide(self, job: Job, usage: Usage, seconds: float) -> list[Outcome]:
        raise UnknownQuestion(
            "this model only ranks; send it a query and documents, or give the endpoint a fallback "
            "for questions"
        )

    async def rank(
        self, ranking: Ranking, max_tokens: int, usage: Usage, seconds: float
    ) -> list[float]:
        """A candidate that does not fit beside the query is read in parts. Its best part counts."""
        with usage.timed("encode"):
            pairs = await self._pairs(ranking, max_tokens)
        inputs = [each for parts in pairs for each in parts]
        logits = iter(await self._encoder.encode(inputs, usage, seconds, "documents"))
        usage.input_tokens = usage.evaluated_tokens = sum(len(each.tokens) for each in inputs)
        best = (max(float(each[0]) for each in islice(logits, len(parts))) for parts in pairs)
        return [math.exp(min(logit, 0)) / (1 + math.exp(-abs(logit))) for logit in best]

    async def _pairs(self, ranking: Ranking, max_tokens: int) -> list[list[Input]]:
        first, last = self._encoder.ends
        query = await self._encoder.tokenize(as_prose(ranking.query))
        if len(query) > (most := self._room // 2):
            raise TooLong(f"query has {len(query)} tokens, and the limit is {most}; shorten it")
        start, pairs = [first, *query, last], []
        for at, text in enumerate(ranking.candidates):
            tokens = await self._encoder.tokenize(text)
            if (total := len(query) + len(tokens)) > max_tokens:
                raise TooLong(
                    f"documents[{at}] has {total} tokens with the query, and the limit is "
                    f"{max_tokens}; shorten it"
                )
            parts = equal_parts(tokens, self._room - len(query)) or [()]
            pairs.append([Input([*start, *part, last], len(start)) for part in parts])
        return pairs
