"""Turns texts of any length into vectors. Training uses this same code."""

import math
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from decision_runtime.encoder import Encoder, Input
from decision_runtime.trained.heads import Array, unit
from decision_runtime.usage import Usage

PROBE = "The parcel that I paid for on Monday has still not arrived."


class Embedder:
    def __init__(self, encoder: Encoder, width: int, part_tokens: int) -> None:
        self._encoder, self._width, self._room = encoder, width, part_tokens - 2

    async def split(self, text: str) -> list[Input]:
        """A long text becomes parts of equal length, so that none of it is left out."""
        tokens, ends = await self._encoder.tokenize(text) if text else (), self._encoder.ends
        count = math.ceil(len(tokens) / self._room)
        cuts = pairwise(at * len(tokens) // max(count, 1) for at in range(count + 1))
        return [Input([*ends[:1], *tokens[start:end], *ends[1:]]) for start, end in cuts]

    async def embed(self, texts: Sequence[Sequence[Input]], usage: Usage, seconds: float) -> Array:
        """A row for each text: the mean of its parts at unit length, or zeros if it has none."""
        parts = [part for text in texts for part in text]
        encoded = iter(await self._encoder.encode(parts, usage, seconds, "state") if parts else ())
        vectors = np.zeros((len(texts), self._width), np.float32)
        for at, text in enumerate(texts):
            if len(text) == 1:
                vectors[at] = next(encoded)
            elif text:
                vectors[at] = unit(np.sum([*islice(encoded, len(text))], axis=0))
        return vectors


def count_tokens(texts: Sequence[Sequence[Input]]) -> int:
    return sum(len(part.tokens) for text in texts for part in text)
