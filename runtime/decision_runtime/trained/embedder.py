"""Has the engine turn texts into vectors. Texts that are waiting go to it together."""

import asyncio
import base64
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from decision_core.model_file import ModelFile
from decision_core.sizing import ENCODER_SLOTS, ENCODER_TOKENS
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.job import Tokens
from decision_runtime.trained.heads import Array, unit

PROBE = "The parcel that I paid for on Monday has still not arrived."
_CHARACTERS_PER_TOKEN = 4
# While the engine works on one batch, the next is on its way and the last is being answered.
_BATCHES_IN_FLIGHT = 2


@dataclass(eq=False)
class Part:
    """As much of a text as the encoder reads at once."""

    content: str | Tokens
    tokens: int
    """For a text that the engine will tokenize, an estimate until it has."""
    vector: "asyncio.Future[Array]" = field(default_factory=asyncio.Future)
    made: float = field(default_factory=time.monotonic)
    queue_seconds: float = 0


class Embedder:
    def __init__(self, client: EngineClient, file: ModelFile, part_tokens: int) -> None:
        self._client = client
        self._tokenizer = Tokenizer(client, file.special_tokens)
        self._markers = list(self._tokenizer.markers.values())
        self._width: int = file.get("embedding_length")
        self._room = part_tokens - 2
        self._ends: Tokens = ()
        self._waiting: deque[Part] = deque()
        self._senders: set[asyncio.Task[None]] = set()

    @classmethod
    async def start(cls, client: EngineClient, file: ModelFile, part_tokens: int) -> Self:
        embedder = cls(client, file, part_tokens)
        [embedder._ends] = await embedder._tokenizer.trusted([""], add_special=True)
        return embedder

    async def split(self, text: str) -> list[Part]:
        """A long text becomes parts of equal length, so that none of it is left out."""
        # No token is shorter than a byte, unless the tokenizer first expands a character.
        most_tokens = len(text) if text.isascii() else 2 * len(text.encode(errors="replace"))
        if most_tokens <= self._room and not any(marker in text for marker in self._markers):
            return [Part(text, len(text) // _CHARACTERS_PER_TOKEN + 2)] if text else []
        [tokens] = await self._tokenizer.untrusted([text])
        count = math.ceil(len(tokens) / self._room)
        cuts = (
            slice(at * len(tokens) // count, (at + 1) * len(tokens) // count) for at in range(count)
        )
        framed = [(*self._ends[:1], *tokens[cut], *self._ends[1:]) for cut in cuts]
        return [Part(each, len(each)) for each in framed]

    async def embed(self, texts: Sequence[Sequence[Part]]) -> Array:
        """A row for each text: the mean of its parts at unit length, or zeros if it has none."""
        parts = [part for text in texts for part in text]
        self._waiting += parts
        if parts and len(self._senders) < _BATCHES_IN_FLIGHT:
            self._senders.add(asyncio.create_task(self._send_all()))
        vectors = np.zeros((len(texts), self._width), np.float32)
        try:
            for row, text in zip(vectors, texts, strict=True):
                for part in text:
                    row += await part.vector
        finally:
            for part in parts:
                if not part.vector.cancel() and not part.vector.cancelled():
                    part.vector.exception()  # or asyncio would report each part of a failed batch
        return unit(vectors)

    async def embed_texts(self, texts: Sequence[str]) -> Array:
        return await self.embed([await self.split(text) for text in texts])

    async def _send_all(self) -> None:
        try:
            while batch := self._next_batch():
                try:
                    await self._send(batch)
                except Exception as error:
                    for part in batch:
                        if not part.vector.done():
                            part.vector.set_exception(error)
        finally:
            self._senders.discard(asyncio.current_task())

    def _next_batch(self) -> list[Part]:
        batch: list[Part] = []
        tokens = 0
        while self._waiting and len(batch) < ENCODER_SLOTS and tokens < ENCODER_TOKENS:
            if not (part := self._waiting.popleft()).vector.done():  # its caller may have left
                batch.append(part)
                part.queue_seconds = time.monotonic() - part.made
                tokens += part.tokens
        return batch

    async def _send(self, batch: list[Part]) -> None:
        body = {"input": [part.content for part in batch], "encoding_format": "base64"}
        reply = await self._client.call("/v1/embeddings", body)
        # The engine counts only the whole batch's tokens.
        estimated = [part for part in batch if isinstance(part.content, str)]
        error = reply["usage"]["prompt_tokens"] - sum(part.tokens for part in batch)
        for at, part in enumerate(estimated):
            part.tokens = max(1, part.tokens + (error + at) // len(estimated))
        for item in reply["data"]:
            if not (vector := batch[item["index"]].vector).done():
                vector.set_result(np.frombuffer(base64.b64decode(item["embedding"]), np.float32))
