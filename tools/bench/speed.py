"""Our speed as a multiple of llama-server's, with its own cache and with none."""

import asyncio
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import dataclass, field
from typing import TypeVar

from tools.bench.figures import Figure, mean_ratio, percentile
from tools.bench.servers import Ours, Peer, Reply
from tools.bench.traffic import (
    APART,
    CROWD,
    FIXED,
    INTERLEAVED,
    SHORT,
    TOGETHER,
    Traffic,
    Workload,
)

T = TypeVar("T")
R = TypeVar("R")
STOCK, UNCACHED, SERIAL = "stock", "no cache", "one caller"
_MIN_ROUNDS = 3
# A tie can take for ever to settle, so it gets less time than a target of its own.
_SECONDS_FOR_A_TIE, _SECONDS_FOR_A_TARGET = 120, 300
# An engine's threads spin for a while after a pass, which would slow the next engine's turn.
_PAUSE_SECONDS = 0.03
# With no cache, all of a workload's requests take the same long time, so a sample will do.
_UNCACHED_SAMPLE = 8
_MOST_BARE_CALLS = 6

Targets = Mapping[tuple[Workload, str], float]


@dataclass
class Race:
    start: Callable[[Sequence[str]], AbstractAsyncContextManager[tuple[Ours, Mapping[str, Peer]]]]
    """Starts our runtime and the named peers."""
    targets: Targets
    """Against stock, the default is to be no slower. Other peers run only where they have one."""
    most_rounds: int | None
    replies: list[Reply] = field(default_factory=list)
    """Ours, in the latest workload."""
    pings: list[float] = field(default_factory=list)
    bare_calls: list[float] = field(default_factory=list)
    """The seconds of a call that does no work, made after each new short state."""
    seconds_to_ready: list[float] = field(default_factory=list)

    async def run(self, workload: Workload) -> list[Figure]:
        """Goes on until noise decides no target, or the rounds or the time run out."""
        traffic, self.replies = Traffic(workload.name), []
        names = [
            STOCK,
            *(name for each, name in self.targets if each is workload and name != STOCK),
        ]
        ratios: dict[str, list[float]] = {name: [] for name in names}
        figures: dict[str, Figure] = {}
        start = time.monotonic()
        for number in itertools.count(1):
            for name, ratio in (await self._round(workload, traffic, names)).items():
                ratios[name].append(ratio)
                if len(ratios[name]) > 1:
                    figures[name] = self._figure(workload, name, ratios[name])
            if number >= _MIN_ROUNDS:
                names = [name for name in names if not figures[name].settled]
            has_target = any((workload, name) in self.targets for name in names)
            end = start + (_SECONDS_FOR_A_TARGET if has_target else _SECONDS_FOR_A_TIE)
            spent = number >= self.most_rounds if self.most_rounds else time.monotonic() > end
            if not names or (spent and number >= _MIN_ROUNDS):
                break
        return list(figures.values())

    async def _round(
        self, workload: Workload, traffic: Traffic, names: Sequence[str]
    ) -> dict[str, float]:
        """On new servers, because one process can stay a few percent slower than its twin."""
        async with self.start(names) as (ours, peers):
            self.seconds_to_ready.append(ours.seconds_after_engine)
            for decision in Traffic("warm-up").short(2):
                reply = await ours.post({"decision": decision})
                for peer in peers.values():
                    await peer.repeat(reply)
            bodies = workload.one_round(traffic)
            # Request by request where there is one caller, so that drift hits all alike.
            turns = [bodies] if workload.callers > 1 else [[body] for body in bodies]
            own, theirs = list[float](), {name: list[float]() for name in names}
            for number, turn in enumerate(turns):
                with ExitStack() as crowd:
                    pings = crowd.enter_context(ours.pinged()) if workload.callers > 1 else []
                    seconds, replies = await _timed(ours.post, turn)
                    answered = [reply for reply in replies if reply.status == 200]
                    for name, peer in peers.items():
                        if name != UNCACHED or number % max(1, len(turns) // _UNCACHED_SAMPLE) == 0:
                            theirs[name].append((await _timed(peer.repeat, answered))[0])
                if workload is SHORT:
                    await asyncio.sleep(_PAUSE_SECONDS)
                    self.bare_calls.append(await next(iter(peers.values())).bare_call())
                own.append(seconds)
                self.replies += replies
                self.pings += pings
            if SERIAL in names:
                serial = [(await ours.post(body)).seconds for body in workload.one_round(traffic)]
                theirs[SERIAL].append(sum(serial))
        return {name: statistics.mean(each) / statistics.mean(own) for name, each in theirs.items()}

    def _figure(self, workload: Workload, peer: str, ratios: Sequence[float]) -> Figure:
        value, noise = mean_ratio(ratios)
        target = self.targets.get((workload, peer))
        name = f"{workload.name} / {peer}, {len(ratios)} rounds"
        return Figure(name, value, "x", at_least=target or 1, noise=noise, within_noise=not target)


async def _timed(call: Callable[[T], Awaitable[R]], items: Sequence[T]) -> tuple[float, list[R]]:
    await asyncio.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    results = await asyncio.gather(*map(call, items))
    return time.perf_counter() - start, results


async def state_first(race: Race) -> AsyncIterator[Figure]:
    for figure in await race.run(SHORT):
        yield figure
    replies = race.replies
    yield Figure("Ready after the engine", max(race.seconds_to_ready), "s", at_most=2)
    yield Figure(f"{SHORT.name}: p50", 1000 * statistics.median(r.seconds for r in replies), "ms")
    own = statistics.median(reply.seconds - reply.engine_seconds for reply in replies)
    yield Figure(f"{SHORT.name}: p50 outside engine calls", 1000 * own, "ms")
    in_calls = own / statistics.median(race.bare_calls)
    yield Figure(f"{SHORT.name}: that / a bare call", in_calls, "x", at_most=_MOST_BARE_CALLS)
    instruction, prefix = replies[-1].results[0]["reused_tokens"], 0
    for workload in (TOGETHER, APART):
        for figure in await race.run(workload):
            yield figure
        prefix = prefix or race.replies[0].body["timing"]["prefix_tokens"]
        results = [result for reply in race.replies for result in reply.results]
        least = sum(
            result["input_tokens"] - prefix + (prefix - instruction) / 8 for result in results
        )
        evaluated = sum(reply.evaluated_tokens for reply in race.replies)
        yield Figure(f"{workload.name}: tokens / minimum", evaluated / least, "x", at_most=1.05)
    for figure in await race.run(INTERLEAVED):
        yield figure


async def question_first(race: Race) -> AsyncIterator[Figure]:
    for figure in await race.run(FIXED):
        yield figure


async def concurrent(race: Race) -> AsyncIterator[Figure]:
    for figure in await race.run(CROWD):
        yield figure
    refused = sum(reply.status != 200 for reply in race.replies)
    yield Figure(f"{CROWD.name}: refusals", refused, "", at_most=0)
    yield Figure(f"{CROWD.name}: /ping p99", 1000 * percentile(race.pings, 99), "ms", at_most=100)
