"""Runs prompts on the engine's slots, starting each from the longest prefix that pays."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any
from weakref import WeakValueDictionary

from decision_runtime.concurrency import run_all
from decision_runtime.engine.backlog import Ticket
from decision_runtime.engine.setup import Engine
from decision_runtime.engine.slots import Slot
from decision_runtime.engine.tokenizer import common_length
from decision_runtime.instruct.costs import Demand, Tiles
from decision_runtime.instruct.readout import read_options, sampling_for_prefill
from decision_runtime.instruct.snapshots import Snapshots
from decision_runtime.job import Prompt, Reading, Tokens
from decision_runtime.usage import Phase, Usage

_RESPONSE_FIELDS = ("completion_probabilities", "timings/prompt_n", "timings/prompt_ms")
# The most that a snapshot may hold beyond its prefix, as a share of it. Each restore copies that.
_MOST_REST = 0.25


class Scorer:
    def __init__(self, engine: Engine, snapshots: Snapshots | None, tiles: Tiles) -> None:
        """Without `snapshots`, nothing is reused."""
        self._engine = engine.client
        self._slots = engine.slots
        self._backlog = engine.backlog
        self._snapshots = snapshots
        self._tiles = tiles
        self._instruction: Tokens = ()
        self._trial: Tokens = ()
        self._prefill: Mapping[str, Any] = {}
        self._demand = Demand()
        self._waiting: Counter[Tokens] = Counter()
        """Admitted prompts that have not yet started, by their prefix."""
        self._saving: WeakValueDictionary[Tokens, asyncio.Lock] = WeakValueDictionary()

    async def warm_up(self, first: Prompt, second: Prompt) -> Reading:
        """Saves the prefix that two unrelated prompts share, and takes the first timings."""
        usage, ticket, snapshots = Usage(), Ticket(0), self._snapshots
        self._prefill = sampling_for_prefill(first.answer_tokens[0])
        self._trial = first.tokens
        shared = first.tokens[: common_length(first.prefix, second.prefix)]
        async with self._slots.take((), 0, usage) as slot:
            # Not timed: a first pass reads the weights, and on some GPUs compiles the kernels.
            await self._call(slot, shared or first.prefix, self._prefill)
            if snapshots is not None:
                self._instruction = snapshots.pinned = shared
                if snapshots.can_save(shared):
                    await snapshots.save(slot, shared)
                # A prompt that parts from the last one early is cheap only if the model can rewind.
                probe, options = first.tokens[:4] + first.answer_tokens, {"cache_prompt": True}
                await self._complete(slot, probe, ticket, usage, "prefill", self._prefill | options)
                self._slots.can_rewind = usage.evaluated_tokens < len(probe)
            return await self._read(slot, first, ticket, usage)

    async def score(
        self, prompts: Sequence[Prompt], usage: Usage, seconds: float, field: str
    ) -> list[Reading]:
        usage.release_turn()
        costs, unstarted = [], Counter(prompt.prefix for prompt in prompts)
        for prompt in prompts:
            costs.append(self._cost(prompt, unstarted[prompt.prefix] - 1))
            self._waiting[prompt.prefix] += 1
        # No more at a time than there are slots, so that other callers get a turn.
        turns = asyncio.Semaphore(self._slots.count)
        expected = {
            prefix: self._demand.visit(prefix, len(prefix) - len(self._instruction))
            for prefix in unstarted
        }

        async def score_one(prompt: Prompt, cost: int) -> Reading:
            prefix = prompt.prefix
            async with turns, self._slots.take(prompt.tokens, cost, usage) as slot:
                unstarted[prefix] -= 1
                self._waiting[prefix] -= 1
                with self._backlog.working():
                    await self._save_prefix(slot, self._instruction, ticket, usage)
                    if self._worth_saving(prefix, self._waiting[prefix] + expected[prefix]):
                        return await self._read_and_save(slot, prompt, ticket, usage)
                    return await self._read(slot, prompt, ticket, usage)

        try:
            async with self._backlog.admit(sum(costs), seconds, field, self._time_trial) as ticket:
                return await run_all(list(map(score_one, prompts, costs)))
        finally:
            self._waiting -= unstarted

    async def _time_trial(self, size: int) -> tuple[int, float]:
        tokens = tuple(islice(cycle(self._trial), size))
        async with self._slots.take((), size, Usage(), first=True) as slot:
            start = time.monotonic()
            await self._call(slot, tokens, {**self._prefill, "cache_prompt": False})
            return size, time.monotonic() - start

    def _cost(self, prompt: Prompt, siblings: int) -> int:
        """The tokens that this prompt should leave to evaluate, when its turn comes."""
        snapshots, prefix, waiting = self._snapshots, prompt.prefix, self._waiting[prompt.prefix]
        if snapshots is None:
            return len(prompt.tokens)
        costs, instruction = snapshots.costs, len(self._instruction)
        if prefix in snapshots or prefix in self._saving:
            reused = costs.restoring_pays(len(prefix), 0)
        else:
            uses = max(waiting, siblings) if waiting and snapshots.can_save(prefix) else 0
            reused = costs.saving_pays(len(prefix), instruction, uses)
        return len(prompt.tokens) - (len(prefix) if reused else instruction)

    def _worth_saving(self, prefix: Tokens, uses: float) -> bool:
        return self._snapshots is not None and (
            prefix in self._saving
            or self._snapshots.costs.should_save(len(prefix), len(self._instruction), uses)
        )

    async def _read_and_save(
        self, slot: Slot, prompt: Prompt, ticket: Ticket, usage: Usage
    ) -> Reading:
        snapshots, prefix = self._snapshots, prompt.prefix
        rest = len(prompt.tokens) - len(prefix)
        overlap = self._tiles.overlap(len(prefix), rest)
        # A model that can rewind needs no pass that ends at the prefix: its whole prompt is saved.
        whole = self._slots.can_rewind and not overlap and rest <= _MOST_REST * len(prefix)
        if whole and snapshots is not None and prefix not in snapshots:
            async with self._saving.setdefault(prefix, asyncio.Lock()):
                if prefix not in snapshots and snapshots.can_save(prompt.tokens):
                    reading = await self._read(slot, prompt, ticket, usage)
                    with usage.timed("replicate"):
                        await snapshots.save(slot, prefix)
                    return reading
        await self._save_prefix(slot, prefix, ticket, usage, overlap)
        return await self._read(slot, prompt, ticket, usage)

    async def _save_prefix(
        self, slot: Slot, prefix: Tokens, ticket: Ticket, usage: Usage, overlap: int = 0
    ) -> None:
        snapshots, kept = self._snapshots, prefix[: len(prefix) - overlap]
        if snapshots is None or prefix in snapshots:
            return
        # Whoever comes first evaluates the prefix; the others wait for its snapshot.
        async with self._saving.setdefault(prefix, asyncio.Lock()):
            if prefix not in snapshots and snapshots.can_save(prefix):
                await self._restore(slot, kept, [self._instruction], usage)
                await self._complete(slot, kept, ticket, usage, "prefill", self._prefill)
                with usage.timed("replicate"):
                    await snapshots.save(slot, prefix)

    async def _restore(
        self, slot: Slot, tokens: Tokens, longest_first: Sequence[Tokens], usage: Usage
    ) -> None:
        if (snapshots := self._snapshots) is None:
            return
        held = self._slots.reusable(slot, tokens)
        for prefix in longest_first:
            if prefix in snapshots and tokens[: len(prefix)] == prefix:
                snapshots.touch(prefix)
                length = common_length(snapshots.tokens(prefix), tokens)
                overlap = self._tiles.overlap(held, len(tokens) - held)
                # Restoring is also the only way to make a slot hold less.
                fills_a_tile = 0 < overlap <= held - length < 2 * overlap
                if fills_a_tile or snapshots.costs.should_restore(length, held):
                    with usage.timed("replicate"):
                        await snapshots.restore(slot, prefix)
                    return

    async def _read(self, slot: Slot, prompt: Prompt, ticket: Ticket, usage: Usage) -> Reading:
        async def complete(sampling: Mapping[str, Any]) -> Mapping[str, Any]:
            tokens = prompt.tokens
            await self._restore(slot, tokens, [prompt.prefix, self._instruction], usage)
            return await self._complete(slot, tokens, ticket, usage, "suffix_forward", sampling)

        return await read_options(complete, prompt.answer_tokens)

    async def _complete(
        self,
        slot: Slot,
        tokens: Tokens,
        ticket: Ticket,
        usage: Usage,
        phase: Phase,
        sampling: Mapping[str, Any],
    ) -> Mapping[str, Any]:
        held = slot.tokens
        with usage.timed(phase), self._backlog.working(), self._slots.evaluating() as was_alone:
            reply = await self._call(slot, tokens, sampling)
            evaluated = reply["timings/prompt_n"]
            # In company, the time would be that of the whole batch.
            if self._snapshots is not None and was_alone():
                self._snapshots.costs.record_pass(evaluated, reply["timings/prompt_ms"] / 1000)
        if evaluated == len(tokens) and 1 < common_length(held, tokens) < len(held):
            self._slots.can_rewind = False  # with a sliding window, long prompts cannot
            if self._snapshots is not None:
                self._snapshots.drop_whole_prompts()
        usage.evaluated_tokens += evaluated
        self._backlog.progress(ticket, evaluated)
        return reply

    async def _call(
        self, slot: Slot, tokens: Tokens, sampling: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        body = {
            "prompt": tokens,
            "id_slot": slot.id,
            "cache_prompt": self._snapshots is not None and self._slots.may_use_cache(slot, tokens),
            # The one token is drawn from the prompt's own pass, and never evaluated.
            "n_predict": 1,
            "response_fields": _RESPONSE_FIELDS,
            **sampling,
        }
        slot.tokens = ()  # unknown, should the call be cut off
        reply: Mapping[str, Any] = await self._engine.call("/completion", body)
        slot.tokens = tokens
        return reply
