"""An encoder behind the server's queue: on threads of this process, or on the engine."""

import asyncio
import base64
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import numpy as np

from decision_core.classifier import Arithmetic
from decision_core.model_file import ModelFile
from decision_core.sizing import ENCODER_SLOTS
from decision_runtime.concurrency import run_all
from decision_runtime.encoder import Encoder, Input
from decision_runtime.encoder.bert import Bert
from decision_runtime.encoder.graph import Array
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.priority import lower_thread_priority
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.errors import Unavailable
from decision_runtime.usage import Usage

# No encoder has fewer positions.
_TRIAL_TOKENS = 64
_CHARACTERS_BETWEEN_PAUSES = 32_768


class QueuedEncoder(Encoder):
    def __init__(self, backlog: Backlog, lanes: int, ends: Sequence[int]) -> None:
        """A request has at most `lanes` inputs waiting, so that a long one holds up no other."""
        self._backlog, self._lanes, self.ends = backlog, lanes, ends

    @abstractmethod
    async def _run(self, given: Input, others_wait: bool) -> tuple[Array, float]:
        """The result, and the time at which work on it began."""

    async def encode(
        self, inputs: Sequence[Input], usage: Usage, seconds: float, field: str
    ) -> list[Array]:
        backlog, waiting, results = self._backlog, enumerate(inputs), dict[int, Array]()
        tokens, queued = sum(len(each.tokens) for each in inputs), time.monotonic()

        async def work() -> None:
            for at, each in waiting:
                results[at], began = await self._run(each, others_wait=len(inputs) > 1)
                backlog.progress(ticket, len(each.tokens))
                if at == 0:
                    usage.queue_seconds = began - queued

        async with backlog.admit(tokens, seconds, field, self._trial) as ticket:
            usage.release_turn()
            with backlog.working(), usage.timed("prefill"):
                await run_all([work() for _ in range(min(len(inputs), self._lanes))])
        return [results[at] for at in range(len(inputs))]

    async def _trial(self, tokens: int) -> tuple[int, float]:
        given = Input([0] * min(tokens, _TRIAL_TOKENS))
        _, began = await self._run(given, others_wait=False)
        return len(given.tokens), time.monotonic() - began


class ThreadedEncoder(QueuedEncoder):
    def __init__(self, bert: Bert, threads: ThreadPoolExecutor, cores: int, backlog: Backlog):
        # While one input is being read, the next is ready for that thread.
        super().__init__(backlog, 2 * cores, bert.ends)
        self._bert, self._threads = bert, threads
        self._submitted = self._characters = 0

    async def tokenize(self, text: str) -> Sequence[int]:
        self._characters += len(text)
        if self._characters > _CHARACTERS_BETWEEN_PAUSES:
            self._characters = 0
            await asyncio.sleep(0)  # or a ranking's many texts would keep /ping waiting
        return await self._bert.tokenize(text)

    async def _run(self, given: Input, others_wait: bool) -> tuple[Array, float]:
        def run() -> tuple[Array, float]:
            began = time.monotonic()
            return self._bert.run(given, others_wait=others_wait or self._submitted > 1), began

        try:
            result = asyncio.wrap_future(self._threads.submit(run))
        except RuntimeError:  # the threads have been shut down
            raise Unavailable("this instance is shutting down; retry the request") from None
        self._submitted += 1
        try:
            return await result
        finally:
            self._submitted -= 1


@asynccontextmanager
async def threaded_encoder(
    file: ModelFile, arithmetic: Arithmetic, cores: int, backlog: Backlog, *, low_priority: bool
) -> AsyncIterator[Encoder]:
    prepare = lower_thread_priority if low_priority else None
    threads = ThreadPoolExecutor(cores, "encoder", initializer=prepare)
    try:
        # Loaded there, so that /ping is answered, and ONNX Runtime's threads inherit the priority.
        bert = await asyncio.wrap_future(threads.submit(Bert, file, arithmetic, cores))
        yield ThreadedEncoder(bert, threads, cores, backlog)
    finally:
        threads.shutdown(wait=False)


class EngineEncoder(QueuedEncoder):
    """For an encoder that cannot run in this process. The engine batches what is waiting."""

    def __init__(
        self, client: EngineClient, tokenizer: Tokenizer, ends: Sequence[int], backlog: Backlog
    ) -> None:
        super().__init__(backlog, ENCODER_SLOTS, ends)
        self._client, self._tokenizer = client, tokenizer

    async def tokenize(self, text: str) -> Sequence[int]:
        return (await self._tokenizer.untrusted([text]))[0]

    async def _run(self, given: Input, others_wait: bool) -> tuple[Array, float]:
        began, body = time.monotonic(), {"input": given.tokens, "encoding_format": "base64"}
        [item] = (await self._client.call("/v1/embeddings", body))["data"]
        return np.frombuffer(base64.b64decode(item["embedding"]), np.float32), began


async def engine_encoder(client: EngineClient, file: ModelFile, backlog: Backlog) -> Encoder:
    tokenizer = Tokenizer(client, file.special_tokens)
    [ends] = await tokenizer.trusted([""], add_special=True)
    return EngineEncoder(client, tokenizer, ends, backlog)
