"""Times the pinned ranker beside llama-server's own rerank route, on the same file."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from statistics import median
from typing import Any

from decision_lab.local.models import LocalModel
from decision_runtime.engine.hardware import usable_cores
from tools.bench.figures import Figure, mean_ratio
from tools.bench.servers import Ours, engine_with, our_runtime
from tools.bench.traffic import SHARED_STATE, Traffic

# About those of ePQA's questions and answers.
_QUERY, _CANDIDATE = 12, 40
_CANDIDATES, _PAUSE_SECONDS = 20, 0.1


def _body(traffic: Traffic, count: int, query: int = _QUERY) -> dict[str, Any]:
    documents = [traffic.text(_CANDIDATE) for _ in range(count)]
    return {"query": traffic.text(query), "documents": documents}


async def beside_the_engine(model: LocalModel, engine: Path, rounds: int) -> AsyncIterator[Figure]:
    """llama-server gives wrong scores here, but does the same work, in one batch on all cores."""
    traffic, times = Traffic("ranking"), list[list[float]]()
    flags = ["--model", str(model.path), "--reranking", "--threads", str(usable_cores())]
    flags += ["--parallel", str(_CANDIDATES), "--ctx-size", str(512 * _CANDIDATES)]

    async def timed(call: Callable[[dict[str, Any]], Awaitable[Any]], count: int) -> float:
        await asyncio.sleep(_PAUSE_SECONDS)
        body, start = _body(traffic, count), time.perf_counter()
        assert len((await call(body))["results"]) == count
        return time.perf_counter() - start

    async with our_runtime(model, engine, {}) as ours, engine_with(engine, flags) as peer:

        async def own(body: dict[str, Any]) -> Any:
            return (await ours.post(body)).body

        turns = ((own, _CANDIDATES), (peer.rerank, _CANDIDATES), (own, 10 * _CANDIDATES))
        for _ in range(rounds + 1):
            times.append([await timed(*turn) for turn in turns])
    times.pop(0)  # it warmed up
    yield Figure(f"{_CANDIDATES} candidates", 1000 * median(few for few, _, _ in times), "ms")
    value, noise = mean_ratio([theirs / few for few, theirs, _ in times])
    yield Figure(f"That / llama-server's route, {rounds} rounds", value, "x", 2, noise=noise)
    value, noise = mean_ratio([many / few for few, _, many in times])
    yield Figure("Ten times the candidates: time / that", value, "x", at_most=11, noise=noise)


async def query_once(ours: Ours) -> Figure:
    """For a language model. A second evaluation of the query would double the figure."""
    traffic = Traffic("query")
    await ours.post(body := _body(traffic, 8, 1))  # so that both start from the same cache
    short, long = [
        (await ours.post(body | {"query": traffic.text(size)})).body["usage"]["evaluated_tokens"]
        for size in (_QUERY, _QUERY + SHARED_STATE)
    ]
    return Figure("A ranking evaluates its query", (long - short) / SHARED_STATE, "x", at_most=1.1)
