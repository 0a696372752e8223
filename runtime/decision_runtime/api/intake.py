"""Bounds what requests cost before they reach the engine: memory, and time on the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from decision_core.sizing import BODIES_MIB, MIB, PARSED_VALUES
from decision_runtime.errors import BodyTooLarge, Busy
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

# A body of the default size can hold this many numbers.
_MAX_VALUES = 131_072
# A smaller body takes a few milliseconds at worst, and need not wait for its turn.
_SMALL_BODY_BYTES = 4096
# Long enough for the loop to answer a /ping between two large bodies.
_PAUSE_FOR_PING_SECONDS = 0.002


class Allowance:
    """A quantity that requests share. One that is alone gets what it asks for."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken = 0

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that reserves more for one request, until the exit."""
        held = 0

        def reserve(amount: int) -> None:
            nonlocal held
            if self._taken + amount > self._limit and self._taken > held:
                raise Busy("the requests in flight fill this instance's memory; retry the request")
            self._taken += amount
            held += amount

        try:
            yield reserve
        finally:
            self._taken -= held


class Intake:
    def __init__(self, settings: ServerSettings) -> None:
        self.bytes = Allowance(BODIES_MIB * MIB)
        self._values = Allowance(PARSED_VALUES)
        # The text of a prompt can have a comma for each token.
        self.max_values = _MAX_VALUES + settings.max_request_tokens
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def turn(self, size: int, usage: Usage) -> AsyncIterator[None]:
        """Large bodies are worked on one at a time, each until `usage.release_turn` is called."""
        with ExitStack() as turn:
            if size > _SMALL_BODY_BYTES:
                await self._turn.acquire()
                turn.callback(self._turn.release)
                usage.release_turn = turn.close
                await asyncio.sleep(_PAUSE_FOR_PING_SECONDS)
            yield

    @asynccontextmanager
    async def parsing(self, content: bytes, usage: Usage, extra: int = 0) -> AsyncIterator[None]:
        """Around all work on `content`. `extra` is the size of the body's further parts."""
        async with self.turn(len(content) + extra, usage):
            if (values := count_values(content)) > self.max_values:
                raise BodyTooLarge(
                    f"the body has {values} commas and opening brackets, and the limit is "
                    f"{self.max_values}"
                )
            with self._values.share() as reserve:
                reserve(values)
                yield


def count_values(content: bytes) -> int:
    """At least as many as JSON of this text can hold, found without parsing it."""
    return sum(map(content.count, b",[{"))
