"""Hands out the engine's slots, first come first served."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from decision_runtime.engine.tokenizer import common_length
from decision_runtime.job import Tokens
from decision_runtime.usage import Usage


@dataclass(eq=False)
class Slot:
    id: int
    tokens: Tokens = ()
    """What we believe it holds. The engine checks for itself, so a wrong belief costs only time."""


@dataclass(frozen=True)
class _Waiter:
    tokens: Tokens
    cost: int
    granted: asyncio.Future[Slot]


class SlotPool:
    def __init__(self, count: int, batch_tokens: int) -> None:
        self.count = count
        self.can_rewind = False
        """Whether the model can drop the end of what a slot holds. A hybrid cannot."""
        self._batch_tokens = batch_tokens
        self._free = [Slot(index) for index in range(count)]
        self._waiting: deque[_Waiter] = deque()
        self._running_tokens = 0
        self._evaluating = self._evaluations = 0

    def reusable(self, slot: Slot, tokens: Tokens) -> int:
        """How many of `tokens` the slot would spare the engine."""
        common = common_length(slot.tokens, tokens)
        return common if self.can_rewind or common == len(slot.tokens) < len(tokens) else 0

    def may_use_cache(self, slot: Slot, tokens: Tokens) -> bool:
        # Older engines abort when a model that cannot rewind is sent the prompt that it holds.
        return self.can_rewind or self.reusable(slot, tokens) > 0

    @contextmanager
    def evaluating(self) -> Iterator[Callable[[], bool]]:
        """Marks a pass or a chat. The yielded function says whether no other has overlapped it."""
        self._evaluations += 1
        number, idle = self._evaluations, not self._evaluating
        self._evaluating += 1
        try:
            yield lambda: idle and number == self._evaluations
        finally:
            self._evaluating -= 1

    @asynccontextmanager
    async def take(
        self, tokens: Tokens, cost: int, usage: Usage, *, first: bool = False
    ) -> AsyncIterator[Slot]:
        """The free slot that best suits `tokens`, of which about `cost` must be evaluated."""
        waiter = _Waiter(tokens, cost, asyncio.get_running_loop().create_future())
        self._waiting.insert(0 if first else len(self._waiting), waiter)
        queued = time.monotonic()
        try:
            self._dispatch()
            slot = await waiter.granted
            if usage.queue_seconds is None:
                usage.queue_seconds = time.monotonic() - queued
            yield slot
        finally:
            # A caller can leave in the very moment that it is granted a slot.
            if waiter.granted.done() and not waiter.granted.cancelled():
                self._free.append(waiter.granted.result())
                self._running_tokens -= cost
            waiter.granted.cancel()
            self._dispatch()

    def _dispatch(self) -> None:
        # The engine fills a batch in slot order: more than a batch of work would starve the last.
        while self._waiting and self._free and self._running_tokens < self._batch_tokens:
            waiter = self._waiting.popleft()
            if waiter.granted.cancelled():
                continue
            slot = max(self._free, key=lambda s: (self.reusable(s, waiter.tokens), -s.id))
            self._free.remove(slot)
            self._running_tokens += waiter.cost
            waiter.granted.set_result(slot)
