"""Saved engine states, one for each prefix that is worth keeping."""

import asyncio
import resource
import time
from collections import OrderedDict
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.memory_files import MemoryFile
from decision_runtime.engine.slots import Slot
from decision_runtime.errors import EngineError, Unavailable
from decision_runtime.instruct.costs import Costs
from decision_runtime.job import Tokens
from decision_runtime.logs import log

# The runtime keeps each snapshot's tokens, so their number is bounded as well as their size.
_MAX_TOKENS = 500_000
_PAUSE_AFTER_FAILURE_SECONDS = 60


@dataclass(frozen=True)
class _Snapshot:
    file: MemoryFile
    size: int
    length: int
    """How many of the prefix's tokens it holds."""
    rest: Tokens
    """What it holds beyond the prefix."""


class Snapshots:
    """An LRU cache. Losing a snapshot never changes an answer, only its speed."""

    def __init__(self, engine: EngineClient, costs: Costs, budget: int, models: int = 1) -> None:
        self._engine = engine
        self.costs = costs
        self._budget = budget
        self._saved: OrderedDict[Tokens, _Snapshot] = OrderedDict()
        self._bytes = self._tokens = 0
        # Each is an open file, and callers' connections need the rest.
        self._max_count = max(1, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // (4 * models))
        self._calls: set[asyncio.Task[None]] = set()
        self._paused_until = 0.0
        self.pinned: Tokens = ()

    def __contains__(self, prefix: Tokens) -> bool:
        return prefix in self._saved

    def size(self, prefix: Tokens) -> int:
        return self._saved[prefix].size if prefix in self._saved else 0

    def tokens(self, prefix: Tokens) -> Tokens:
        snapshot = self._saved[prefix]
        return prefix[: snapshot.length] + snapshot.rest

    def can_save(self, prefix: Tokens) -> bool:
        needed = self.costs.size_of(len(prefix)) + self.size(self.pinned)
        return bool(prefix) and needed <= self._budget and time.monotonic() >= self._paused_until

    def touch(self, prefix: Tokens) -> None:
        self._saved.move_to_end(prefix)

    def clear(self) -> None:
        for prefix in list(self._saved):
            self._drop(prefix)

    def drop_whole_prompts(self) -> None:
        """Only a model that can rewind gets back from such a snapshot to its prefix."""
        for prefix in [prefix for prefix, snapshot in self._saved.items() if snapshot.rest]:
            self._drop(prefix)

    async def save(self, slot: Slot, prefix: Tokens) -> None:
        """The slot holds `prefix`, all but its last few tokens, or a prompt that starts with it."""
        await self._without_cancelling(self._save(slot.id, prefix, slot.tokens))

    async def restore(self, slot: Slot, prefix: Tokens) -> None:
        """If this fails, the slot holds nothing, and the caller's next pass evaluates it all."""
        snapshot, slot.tokens = self._saved[prefix], ()
        await self._without_cancelling(self._restore(slot.id, prefix, snapshot))
        slot.tokens = self.tokens(prefix) if self._saved.get(prefix) is snapshot else ()

    async def _without_cancelling(self, call: Coroutine[Any, Any, None]) -> None:
        """The engine uses the file even if our caller leaves, so it must stay open until then."""
        task = asyncio.create_task(call)
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        await asyncio.shield(task)

    async def _save(self, slot_id: int, prefix: Tokens, held: Tokens) -> None:
        rest = held[len(prefix) :]
        reserved = self.costs.size_of(len(prefix) + len(rest))
        self._bytes += reserved
        self._evict()
        try:
            file = MemoryFile()
            reply = await self._engine.call(
                f"/slots/{slot_id}?action=save", {"filename": file.name}
            )
            file.seal()
            if not 0 < reply["n_written"] == file.size:
                self._pause()
            elif reply["n_saved"] == len(held) and prefix not in self._saved:
                self._saved[prefix] = _Snapshot(file, file.size, len(held) - len(rest), rest)
                self._bytes += file.size
                self._tokens += len(prefix) + len(rest)
                self.costs.saves.record(reserved, reply["timings"]["save_ms"] / 1000)
        except (EngineError, OSError):
            self._pause()
        except Unavailable:
            pass  # the caller's next call to the engine reports it
        finally:
            self._bytes -= reserved
        self._evict()

    async def _restore(self, slot_id: int, prefix: Tokens, snapshot: _Snapshot) -> None:
        try:
            if snapshot.file.size != snapshot.size:  # the engine would abort
                raise EngineError("the snapshot was cut short")
            path, body = f"/slots/{slot_id}?action=restore", {"filename": snapshot.file.name}
            seconds = (await self._engine.call(path, body))["timings"]["restore_ms"] / 1000
            size = self.costs.size_of(len(prefix) + len(snapshot.rest))
            self.costs.restores.record(size, seconds)
        except EngineError:
            log("snapshot_failed", level="warning", action="restore")
            if self._saved.get(prefix) is snapshot:  # otherwise it was evicted meanwhile
                self._drop(prefix)
        except Unavailable:
            pass

    def _evict(self) -> None:
        while (
            self._bytes > self._budget
            or self._tokens > _MAX_TOKENS
            or len(self._saved) > self._max_count
        ):
            oldest = next((prefix for prefix in self._saved if prefix != self.pinned), None)
            if oldest is None:
                return
            self._drop(oldest)

    def _drop(self, prefix: Tokens) -> None:
        snapshot = self._saved.pop(prefix)
        self._bytes -= snapshot.size
        self._tokens -= len(prefix) + len(snapshot.rest)

    def _pause(self) -> None:
        log("snapshot_failed", level="warning", action="save")
        self._paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE_SECONDS
