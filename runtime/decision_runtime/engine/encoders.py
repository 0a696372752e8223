"""An encoder behind the server's queue: on threads of this process, or on the engine."""

import asyncio
import base64
import time
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from queue import Empty, SimpleQueue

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
_BRIEF_SECONDS, _BURST_SECONDS = 0.02, 0.025
_STOPPING = "this instance is shutting down; retry the request"
_Future = asyncio.Future[tuple[Array, float]]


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
    """Runs inputs on a thread for each core, in the order of their arrival."""

    def __init__(self, bert: Bert, cores: int, backlog: Backlog, low_priority: bool) -> None:
        # While one input is being read, the next is ready for that thread.
        super().__init__(backlog, 2 * cores, bert.ends)
        self._bert, self._cores, self._loop = bert, cores, asyncio.get_running_loop()
        self._waiting: SimpleQueue[tuple[Input, bool, _Future] | None] = SimpleQueue()
        self._finished: deque[tuple[_Future, tuple[Array, float] | Exception]] = deque()
        self._low_priority = low_priority
        self._delivered, self._characters, self._callers = 0.0, 0, 0

    async def tokenize(self, text: str) -> Sequence[int]:
        self._characters += len(text)
        if self._characters > _CHARACTERS_BETWEEN_PAUSES:
            self._characters = 0
            await asyncio.sleep(0)  # or a ranking's many texts would keep /ping waiting
        return await self._bert.tokenize(text)

    async def _run(self, given: Input, others_wait: bool) -> tuple[Array, float]:
        self._callers += 1
        try:
            if not others_wait and await self._is_alone_and_brief(given):
                began = time.monotonic()
                return self._bert.run(given), began
            result: _Future = self._loop.create_future()
            self._waiting.put((given, others_wait, result))
            return await result
        finally:
            self._callers -= 1

    async def _is_alone_and_brief(self, given: Input) -> bool:
        """Then it runs on the event loop, since waking a thread and the loop adds a tenth."""
        seconds = self._backlog.seconds_for(len(given.tokens))
        if self._low_priority or self._callers > 1 or not 0 < seconds < _BRIEF_SECONDS:
            return False
        await asyncio.sleep(0)  # so that the requests that came with this one are counted
        return self._callers == 1

    def work(self) -> None:
        """The life of one thread."""
        while item := self._waiting.get():
            given, others_wait, result = item
            if not result.cancelled():
                began, others_wait = time.monotonic(), others_wait or not self._waiting.empty()
                try:
                    done = self._bert.run(given, others_wait=others_wait), began
                    self._finished.append((result, done))
                except Exception as error:
                    self._finished.append((result, error))
            # A run leaves the processor's caches cold, and Python then takes twice as long. So
            # while the threads have enough to do, replies are written in bursts.
            is_late = (now := time.monotonic()) > self._delivered + _BURST_SECONDS
            if is_late or self._waiting.qsize() <= self._lanes:
                self._delivered = now
                self._loop.call_soon_threadsafe(self._deliver)

    def stop(self) -> None:
        """What is still waiting fails, and can be retried elsewhere."""
        with suppress(Empty):
            while item := self._waiting.get_nowait():
                self._finished.append((item[2], Unavailable(_STOPPING)))
        self._deliver()
        for _ in range(self._cores):
            self._waiting.put(None)

    def _deliver(self) -> None:
        while self._finished:
            result, outcome = self._finished.popleft()
            if result.cancelled():
                continue
            if isinstance(outcome, Exception):
                result.set_exception(outcome)
            else:
                result.set_result(outcome)


@asynccontextmanager
async def threaded_encoder(
    file: ModelFile, arithmetic: Arithmetic, cores: int, backlog: Backlog, *, low_priority: bool
) -> AsyncIterator[Encoder]:
    prepare = lower_thread_priority if low_priority else None
    with ThreadPoolExecutor(cores, "encoder", initializer=prepare) as threads:
        # Loaded there, so that /ping is answered, and ONNX Runtime's threads inherit the priority.
        bert = await asyncio.wrap_future(threads.submit(Bert, file, arithmetic, cores))
        encoder = ThreadedEncoder(bert, cores, backlog, low_priority)
        try:
            for _ in range(cores):
                threads.submit(encoder.work)
            yield encoder
        finally:
            encoder.stop()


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
