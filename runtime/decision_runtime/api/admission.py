"""Bounds what requests cost before they reach the engine: memory, and time on the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from decision_core.names import Role
from decision_core.sizing import BODIES_MIB, MIB, PARSED_VALUES
from decision_runtime.errors import BodyTooLarge, Busy
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

# A body of the default size can hold this many numbers.
_MAX_VALUES = 131_072
# A smaller body takes a few milliseconds at worst, and need not wait for its turn.
_SMALL_BODY_BYTES = 4096
# Between two large bodies. A /ping on a new connection takes this many passes of the event loop.
_PASSES_FOR_PING = 8


class Budget:
    """A limit that the requests in flight share. A request that is alone may exceed it.

    Requests that wait for the fallback move to a second limit of the same size.
    """

    def __init__(self, limit: int, when_full: str) -> None:
        self._limit = limit
        self._when_full = when_full
        self._taken = dict.fromkeys(Role, 0)

    @property
    def in_use(self) -> bool:
        return any(self._taken.values())

    @contextmanager
    def share(self, usage: Usage) -> Iterator[Callable[[int], None]]:
        """Yields a function that reserves more for one request, until the exit."""
        held, role = 0, Role.MODEL

        def reserve(amount: int) -> None:
            nonlocal held
            if self._taken[role] + amount > self._limit and self._taken[role] > held:
                raise Busy(f"{self._when_full}; retry the request")
            self._taken[role] += amount
            held += amount

        def move_to_fallback() -> None:
            nonlocal role
            if role is Role.MODEL:
                if (waiting := self._taken[Role.FALLBACK]) and waiting + held > self._limit:
                    raise Busy(f"the fallback model: {self._when_full}; retry the request")
                self._taken[role] -= held
                role = Role.FALLBACK
                self._taken[role] += held

        usage.on_fallback.append(move_to_fallback)
        try:
            yield reserve
        finally:
            self._taken[role] -= held


class Admission:
    def __init__(self, settings: ServerSettings) -> None:
        most, no_memory = (
            settings.max_in_flight,
            "the requests in flight fill this instance's memory",
        )
        self.requests = Budget(most, f"{most} requests are in flight already")
        self.bytes = Budget(BODIES_MIB * MIB, no_memory)
        self._values = Budget(PARSED_VALUES, no_memory)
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
                for _ in range(_PASSES_FOR_PING):
                    await asyncio.sleep(0)
            yield

    @asynccontextmanager
    async def parsing(self, content: bytes, usage: Usage, extra: int = 0) -> AsyncIterator[None]:
        """Reserves memory for parsing `content`. `extra` is the size of the body's images."""
        async with self.turn(len(content) + extra, usage):
            if (values := count_values(content)) > self.max_values:
                raise BodyTooLarge(
                    f"the body has {values} commas and opening brackets, and the limit is "
                    f"{self.max_values}"
                )
            with self._values.share(usage) as reserve:
                reserve(values)
                yield


def count_values(content: bytes) -> int:
    """An upper bound on the number of JSON values, found without parsing."""
    return sum(map(content.count, b",[{"))
