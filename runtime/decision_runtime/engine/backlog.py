"""Measures the engine's speed and queue, and refuses work that cannot finish in time."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from decision_runtime.errors import Busy, TooSlow

# Speed is averaged over about this much working time.
_AVERAGING_SECONDS = 20.0
# Until this many tokens have been timed, the engine may be twice as fast as it seems.
_MIN_TIMED_TOKENS = 512
# Speed varies, so the queue is not filled to the brim.
_USABLE_SHARE_OF_DEADLINE = 0.8
# The pass that is timed before a request is refused for good. It must fit well into the deadline.
_TRIAL_TOKENS, _TRIAL_TOKENS_PER_SECOND = 128, 12

Trial = Callable[[int], Awaitable[tuple[int, float]]]
"""Evaluates about so many new tokens, and returns their number and the seconds that it took."""


@dataclass(eq=False)
class Ticket:
    tokens: int
    """How many of an admitted request's tokens are still to be evaluated."""


class Backlog:
    def __init__(self, deadline: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.deadline = deadline
        self._trial_lock = asyncio.Lock()
        self._next_trial = -math.inf
        self._clock = clock
        self._tickets: set[Ticket] = set()
        self._working = self._owed = 0
        self._last_progress = clock()
        self._tokens = self._seconds = self._best_speed = 0.0
        self._timed_tokens = 0

    @property
    def speed(self) -> float:
        """Tokens per second of working time, lately. Infinite until measured."""
        return self._tokens / self._seconds if self._tokens and self._seconds else float("inf")

    def remember(self, earlier: "Backlog") -> None:
        """Keeps the best speed of an engine that this one replaces."""
        self._best_speed = earlier._best_speed

    def seconds_for(self, tokens: int) -> float:
        return tokens / self.speed

    @contextmanager
    def working(self) -> Iterator[None]:
        """Counts the time inside as working time. Idling, or waiting behind a chat, is not."""
        if not self._working:
            self._last_progress = self._clock()
        self._working += 1
        try:
            yield
        finally:
            self._working -= 1

    def progress(self, ticket: Ticket, tokens: int) -> None:
        now, done = self._clock(), min(tokens, ticket.tokens)
        self.record(tokens, now - self._last_progress)
        self._last_progress = now
        ticket.tokens -= done
        self._owed -= done

    def record(self, tokens: int, seconds: float) -> None:
        kept = _AVERAGING_SECONDS / (_AVERAGING_SECONDS + seconds)
        self._tokens = self._tokens * kept + tokens
        self._seconds = self._seconds * kept + seconds
        self._timed_tokens += tokens
        self._best_speed = max(self._best_speed, self.speed)

    @asynccontextmanager
    async def admit(
        self, tokens: int, seconds: float, field: str, trial: Trial
    ) -> AsyncIterator[Ticket]:
        """Runs the body if `tokens` can be evaluated within `seconds`, and for no longer."""
        ticket = Ticket(0)
        try:
            async with asyncio.timeout(seconds):
                if tokens > self._optimistic_speed * self.deadline:
                    await self._refuse_if_too_long(tokens, field, trial)
                self._refuse_if_late(tokens, seconds)
                self._tickets.add(ticket := Ticket(tokens))
                self._owed += tokens
                yield ticket
        except TimeoutError:
            raise Busy(
                f"no answer was ready within {self.deadline:.0f} s; retry the request"
            ) from None
        finally:
            self._tickets.discard(ticket)
            self._owed -= ticket.tokens
            ticket.tokens = 0

    @property
    def _optimistic_speed(self) -> float:
        # The best speed, not the latest: a slow spell must not make a refusal final.
        best = self._best_speed * (1 if self._timed_tokens >= _MIN_TIMED_TOKENS else 2)
        return best or float("inf")

    async def _refuse_if_too_long(self, tokens: int, field: str, trial: Trial) -> None:
        """Judges by the whole deadline and by a new timing, since a retry would have both."""
        size = min(_TRIAL_TOKENS, math.ceil(_TRIAL_TOKENS_PER_SECOND * self.deadline))
        async with self._trial_lock:
            if self._clock() >= self._next_trial:
                timed, seconds = await trial(size)
                # So that a run of refusals does not keep the engine busy with trials.
                self._next_trial = self._clock() + min(10 * seconds, _AVERAGING_SECONDS)
                if timed / seconds > self.speed:
                    self._tokens, self._seconds = timed, seconds
                self._best_speed = max(self._best_speed, self.speed)
        if tokens > self._optimistic_speed * self.deadline:
            raise TooSlow(
                f"{field} is too long for this instance: {tokens} tokens would take about "
                f"{tokens / self._best_speed:.0f} s, and the limit is {self.deadline:.0f} s. "
                "Shorten it, or use a faster instance type."
            )

    def _refuse_if_late(self, tokens: int, seconds: float) -> None:
        room = seconds * _USABLE_SHARE_OF_DEADLINE - self.seconds_for(tokens)
        if not self._tickets or (wait := self.seconds_for(self._owed)) <= room:
            return
        if self._working:
            under_way = self.seconds_for(max(ticket.tokens for ticket in self._tickets))
            wait -= min(under_way, self._clock() - self._last_progress)
        if wait > room:
            raise Busy(f"the queue holds about {wait:.0f} s of work; retry the request")
