"""Bounds what requests cost before they reach the engine: memory, and time on the event loop."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from decision_core.sizing import BODIES_MIB, MIB, PARSED_VALUES
from decision_runtime.errors import BodyTooLarge, Busy
from decision_runtime.scoring.usage import Usage
from decision_runtime.settings import Settings

# A body of the default size can hold this many numbers.
_MOST_VALUES = 131_072
# A smaller body takes a few milliseconds at worst, and need not wait for its turn.
_LIGHT_BYTES = 4096
# Long enough for the loop to answer a /ping between two large bodies.
_BREATH_SECONDS = 0.002


class Allowance:
    """A quantity that requests share. One that is alone gets what it asks for."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken = 0

    @contextmanager
    def share(self) -> Iterator["Share"]:
        share = Share(self)
        try:
            yield share
        finally:
            self._taken -= share.amount

    def take(self, amount: int, held: int) -> None:
        if self._taken + amount > self._limit and self._taken > held:
            raise Busy("the requests in flight fill this instance's memory; retry the request")
        self._taken += amount


class Share:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.amount = 0

    def grow(self, amount: int) -> None:
        self._allowance.take(amount, self.amount)
        self.amount += amount


class Intake:
    def __init__(self, settings: Settings) -> None:
        self.bytes = Allowance(BODIES_MIB * MIB)
        self._values = Allowance(PARSED_VALUES)
        # The text of a prompt can have a comma for each token.
        self.most_values = _MOST_VALUES + settings.max_request_tokens
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def turn(self, size: int, usage: Usage) -> AsyncIterator[None]:
        """Large bodies are worked on one at a time, each until `usage.prepared` is called."""
        with ExitStack() as turn:
            if size > _LIGHT_BYTES:
                await self._turn.acquire()
                turn.callback(self._turn.release)
                usage.prepared = turn.close
                await asyncio.sleep(_BREATH_SECONDS)
            yield

    @asynccontextmanager
    async def parsing(self, content: bytes, usage: Usage, size: int = 0) -> AsyncIterator[None]:
        """Around all work on `content`. `size` counts the body's further parts too."""
        async with self.turn(size or len(content), usage):
            if (values := count_values(content)) > self.most_values:
                raise BodyTooLarge(
                    f"the body has {values} commas and opening brackets, and the limit is "
                    f"{self.most_values}"
                )
            with self._values.share() as share:
                share.grow(values)
                yield


def count_values(content: bytes) -> int:
    """At least as many as JSON of this text can hold, found without parsing it."""
    return sum(map(content.count, b",[{"))
