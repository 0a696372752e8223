"""Turns texts of any length into vectors. Training uses this same code."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from decision_runtime.encoder import Encoder, Input, equal_parts
from decision_runtime.trained.heads import Array, unit
from decision_runtime.usage import Usage

PROBE = "The parcel that I paid for on Monday has still not arrived."


class Embedder:
    def __init__(self, encoder: Encoder, width: int, part_tokens: int) -> None:
        self._encoder, self._width, self._room = encoder, width, part_tokens - 2

    async def split(self, text: str) -> list[Input]:
        tokens, ends = await self._encoder.tokenize(text) if text else (), self._encoder.ends
        return [Input([*ends[:1], *part, *ends[1:]]) for part in equal_parts(tokens, self._room)]

    async def embed(self, texts: Sequence[Sequence[Input]], usage: Usage, seconds: float) -> Array:
        """A row for each text: the mean of its parts at unit length, or zeros if it has none."""
        if len(texts) == 1 == len(texts[0]):
            return (await self._encoder.encode(texts[0], usage, seconds, "state"))[0][None]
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
