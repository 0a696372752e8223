"""An encoder behind the server's queue: on threads of this process, or on the engine."""

import asyncio
import base64
import time
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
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
_BRIEF_SECONDS = 0.02
# A thread waits for Python's lock after each batch, so short inputs are batched up to this size.
_BATCH_TOKENS = 128
_STOPPING = "this instance is shutting down; retry the request"
_Result = tuple[Array, float]
"""What the encoder gave for an input, and the time at which work on it began."""
_Waiting = tuple[Input, asyncio.Future[_Result]]


class QueuedEncoder(Encoder):
    def __init__(self, backlog: Backlog, ends: Sequence[int]) -> None:
        self._backlog, self.ends = backlog, ends

    @abstractmethod
    def _lanes(self, mean_tokens: int) -> int:
        """How many of a request's inputs may wait at once, so that it holds up no other."""

    @abstractmethod
    async def _run(self, given: Input) -> _Result: ...

    async def encode(
        self, inputs: Sequence[Input], usage: Usage, seconds: float, field: str
    ) -> list[Array]:
        backlog, waiting, results = self._backlog, enumerate(inputs), dict[int, Array]()
        tokens, queued = sum(len(each.tokens) for each in inputs), time.monotonic()
        lanes = min(len(inputs), self._lanes(tokens // len(inputs)))

        async def work() -> None:
            for at, each in waiting:
                results[at], began = await self._run(each)
                backlog.progress(ticket, len(each.tokens))
                if at == 0:
                    usage.queue_seconds = began - queued

        async with backlog.admit(tokens, seconds, field, self._trial) as ticket:
            usage.release_turn()
            with backlog.working(), usage.timed("prefill"):
                await run_all([work() for _ in range(lanes)])
        return [results[at] for at in range(len(inputs))]

    async def _trial(self, tokens: int) -> tuple[int, float]:
        given = Input([0] * min(tokens, _TRIAL_TOKENS))
        _, began = await self._run(given)
        return len(given.tokens), time.monotonic() - began


class ThreadedEncoder(QueuedEncoder):
    """Runs batches of inputs on a thread for each core, in the order of their arrival."""

    def __init__(
        self, bert: Bert, threads: Executor, cores: int, backlog: Backlog, low_priority: bool
    ) -> None:
        super().__init__(backlog, bert.ends)
        self._bert, self._threads, self._cores = bert, threads, cores
        self._loop, self._low_priority = asyncio.get_running_loop(), low_priority
        self._waiting: deque[_Waiting] = deque()
        # While one batch is being read, the next is ready for that thread.
        self._most_batches = 2 * cores
        self._batches = self._callers = self._characters = 0
        self._stopped = self._last_was_alone = False

    async def tokenize(self, text: str) -> Sequence[int]:
        self._characters += len(text)
        if self._characters > _CHARACTERS_BETWEEN_PAUSES:
            self._characters = 0
            await asyncio.sleep(0)  # or a ranking's many texts would keep /ping waiting
        return await self._bert.tokenize(text)

    async def encode(
        self, inputs: Sequence[Input], usage: Usage, seconds: float, field: str
    ) -> list[Array]:
        """One brief input that is alone runs on the event loop, and needs no queue or timer."""
        is_alone = len(inputs) == 1 and not (self._callers or self._low_priority)
        # The first of a burst finds nobody either, but the one before it had company.
        tokens = len(inputs[0].tokens) if is_alone and self._last_was_alone else 0
        self._callers, self._last_was_alone = self._callers + 1, is_alone
        try:
            if not 0 < self._backlog.seconds_for(tokens) < min(seconds, _BRIEF_SECONDS):
                return await super().encode(inputs, usage, seconds, field)
            began = time.monotonic()
            results = self._bert.run(inputs)
            usage.engine_seconds["prefill"] += (took := time.monotonic() - began)
            usage.queue_seconds = 0
            self._backlog.record(tokens, took)
            return results
        finally:
            # Not at once, or the requests that came with this one would each seem to be alone.
            self._loop.call_soon(self._leave)

    def stop(self) -> None:
        """What is still waiting fails, and can be retried elsewhere."""
        self._stopped = True
        while self._waiting:
            if not (result := self._waiting.popleft()[1]).done():
                result.set_exception(Unavailable(_STOPPING))

    def _leave(self) -> None:
        self._callers -= 1

    def _lanes(self, mean_tokens: int) -> int:
        return self._most_batches * max(1, _BATCH_TOKENS // mean_tokens)

    async def _run(self, given: Input) -> _Result:
        if self._stopped:
            raise Unavailable(_STOPPING)
        if not self._waiting:
            self._loop.call_soon(self._dispatch)  # after the inputs that came with this one
        result: asyncio.Future[_Result] = self._loop.create_future()
        self._waiting.append((given, result))
        return await result

    def _dispatch(self) -> None:
        while self._batches < self._most_batches and (batch := self._next_batch()):
            others_wait = bool(self._batches or self._waiting)
            self._batches += 1
            self._threads.submit(self._read, batch, others_wait)

    def _next_batch(self) -> list[_Waiting]:
        """No more than its share of the inputs, so that every idle thread gets some."""
        share = len(self._waiting) / max(1, self._cores - self._batches)
        batch, tokens = list[_Waiting](), 0
        while self._waiting and len(batch) < share and tokens < _BATCH_TOKENS:
            given, result = waiting = self._waiting.popleft()
            if not result.cancelled():
                batch.append(waiting)
                tokens += len(given.tokens)
        return batch

    def _read(self, batch: list[_Waiting], others_wait: bool) -> None:
        """On one of the threads."""
        began = time.monotonic()
        found: Sequence[Array | Exception]
        try:
            found = self._bert.run([given for given, _ in batch], others_wait=others_wait)
        except Exception as error:
            found = [error] * len(batch)
        self._loop.call_soon_threadsafe(self._deliver, batch, found, began)

    def _deliver(
        self, batch: list[_Waiting], found: Sequence[Array | Exception], began: float
    ) -> None:
        self._batches -= 1
        self._dispatch()
        for (_, result), each in zip(batch, found, strict=True):
            if result.cancelled():
                continue
            if isinstance(each, Exception):
                result.set_exception(each)
            else:
                result.set_result((each, began))


@asynccontextmanager
async def threaded_encoder(
    file: ModelFile, arithmetic: Arithmetic, cores: int, backlog: Backlog, *, low_priority: bool
) -> AsyncIterator[Encoder]:
    prepare = lower_thread_priority if low_priority else None
    with ThreadPoolExecutor(cores, "encoder", initializer=prepare) as threads:
        # Loaded there, so that /ping is answered, and ONNX Runtime's threads inherit the priority.
        bert = await asyncio.wrap_future(threads.submit(Bert, file, arithmetic, cores))
        encoder = ThreadedEncoder(bert, threads, cores, backlog, low_priority)
        try:
            yield encoder
        finally:
            encoder.stop()


class EngineEncoder(QueuedEncoder):
    """For an encoder that cannot run in this process. The engine batches what is waiting."""

    def __init__(
        self, client: EngineClient, tokenizer: Tokenizer, ends: Sequence[int], backlog: Backlog
    ) -> None:
        super().__init__(backlog, ends)
        self._client, self._tokenizer = client, tokenizer

    async def tokenize(self, text: str) -> Sequence[int]:
        return (await self._tokenizer.untrusted([text]))[0]

    def _lanes(self, mean_tokens: int) -> int:
        return ENCODER_SLOTS

    async def _run(self, given: Input) -> _Result:
        began, body = time.monotonic(), {"input": given.tokens, "encoding_format": "base64"}
        [item] = (await self._client.call("/v1/embeddings", body))["data"]
        return np.frombuffer(base64.b64decode(item["embedding"]), np.float32), began


async def engine_encoder(client: EngineClient, file: ModelFile, backlog: Backlog) -> Encoder:
    tokenizer = Tokenizer(client, file.special_tokens)
    [ends] = await tokenizer.trusted([""], add_special=True)
    return EngineEncoder(client, tokenizer, ends, backlog)
