"""Bounds what requests cost before they reach the engine: memory, and time on the event loop."""

import asyncio
from typing import Self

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
_NO_MEMORY = "the requests in flight fill this instance's memory"


class Budget:
    """A limit that the requests in flight share. A request that is alone may exceed it.

    Requests that wait for the fallback move to a second limit of the same size.
    """

    def __init__(self, limit: int, when_full: str) -> None:
        self.limit, self.when_full = limit, when_full
        self.taken = dict.fromkeys(Role, 0)

    @property
    def in_use(self) -> bool:
        return any(self.taken.values())


class Admission:
    def __init__(self, settings: ServerSettings) -> None:
        most = settings.max_in_flight
        self.requests = Budget(most, f"{most} requests are in flight already")
        self.bytes = Budget(BODIES_MIB * MIB, _NO_MEMORY)
        self.values = Budget(PARSED_VALUES, _NO_MEMORY)
        # The text of a prompt can have a comma for each token.
        self.max_values = _MAX_VALUES + settings.max_request_tokens
        self.turn = asyncio.Lock()


class Claim:
    """What one request holds of the budgets, and its turn. The exit gives all of it back."""

    def __init__(self, admission: Admission, usage: Usage) -> None:
        self._admission, self._usage = admission, usage
        self._held: dict[Budget, int] = {}
        self._has_turn, self._role = False, Role.MODEL
        usage.on_fallback.append(self._move_to_fallback)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._release_turn()
        for budget, held in self._held.items():
            budget.taken[self._role] -= held
        self._usage.on_fallback.clear()  # or the two would wait for the garbage collector

    def reserve(self, budget: Budget, amount: int) -> None:
        taken, held = budget.taken[self._role], self._held.get(budget, 0)
        if taken + amount > budget.limit and taken > held:
            raise Busy(f"{budget.when_full}; retry the request")
        budget.taken[self._role] += amount
        self._held[budget] = held + amount

    async def take_turn(self, size: int) -> None:
        """Large bodies are worked on one at a time, each until `usage.release_turn` is called."""
        if size > _SMALL_BODY_BYTES:
            await self._admission.turn.acquire()
            self._has_turn, self._usage.release_turn = True, self._release_turn
            for _ in range(_PASSES_FOR_PING):
                await asyncio.sleep(0)

    async def prepare_to_parse(self, content: bytes, images_size: int = 0) -> None:
        """Waits for its turn, and reserves the memory that parsing `content` takes."""
        await self.take_turn(len(content) + images_size)
        if (values := count_values(content)) > (most := self._admission.max_values):
            raise BodyTooLarge(
                f"the body has {values} commas and opening brackets, and the limit is {most}"
            )
        self.reserve(self._admission.values, values)

    def _release_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._admission.turn.release()

    def _move_to_fallback(self) -> None:
        if self._role is Role.FALLBACK:
            return
        for budget, held in self._held.items():
            if (waiting := budget.taken[Role.FALLBACK]) and waiting + held > budget.limit:
                raise Busy(f"the fallback model: {budget.when_full}; retry the request")
        self._role = Role.FALLBACK
        for budget, held in self._held.items():
            budget.taken[Role.MODEL] -= held
            budget.taken[Role.FALLBACK] += held


def count_values(content: bytes) -> int:
    """An upper bound on the number of JSON values, found without parsing."""
    return sum(map(content.count, b",[{"))
