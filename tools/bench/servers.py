"""What is compared: our runtime, and llama-server alone, as it comes and with no cache."""

import math
import os
import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    redirect_stdout,
    suppress,
)
from dataclasses import dataclass
from datetime import datetime
from http.client import HTTPConnection
from io import BytesIO, StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from decision_core.model_file import read_model_file
from decision_core.sizing import MIB, RESERVED_MIB, Footprint, context_for
from decision_lab.local.models import LocalModel
from decision_lab.local.runtime import Record, RuntimeProcess, running_runtime
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.command import engine_arguments, plan_for
from decision_runtime.engine.process import running_engine
from decision_runtime.settings import read_settings


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any
    seconds: float
    engine_seconds: float

    @property
    def results(self) -> list[dict[str, Any]]:
        return list(self.body.get("results") or [self.body["result"]])

    @property
    def evaluated_tokens(self) -> int:
        return int((self.body.get("timing") or self.body["result"])["evaluated_tokens"])


class Ours:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        runtime: RuntimeProcess,
        model: LocalModel,
        log: list[Record],
    ) -> None:
        self._session = session
        self._address = runtime.url.removeprefix("http://")
        self._process = psutil.Process(runtime.process.pid)
        self._model = model
        self._log = log
        self.events = {record.get("event"): record for record in log}
        arguments = self.events.get("engine_start", {}).get("arguments", ())
        self._snapshots = [
            Path(path) for flag, path in pairwise(arguments) if flag == "--slot-save-path"
        ]

    async def post(self, body: Mapping[str, Any]) -> Reply:
        start = time.perf_counter()
        async with self._session.post("/invocations", json={**body, "debug": True}) as response:
            content = await response.json()
        engine_ms = float(response.headers.get("Server-Timing", "=0").partition("=")[2])
        return Reply(response.status, content, time.perf_counter() - start, engine_ms / 1000)

    async def status_of(self, body: bytes, content_type: str) -> int:
        data, headers = BytesIO(body), {"Content-Type": content_type}
        async with self._session.post("/invocations", data=data, headers=headers) as response:
            await response.read()
        return response.status

    @contextmanager
    def pinged(self) -> Iterator[list[float]]:
        """The seconds of each /ping, on a new connection. One that fails takes for ever."""
        seconds, done = list[float](), threading.Event()

        def ping() -> None:
            while not done.wait(0.05):
                start = time.perf_counter()
                with closing(HTTPConnection(self._address)) as connection:
                    connection.request("GET", "/ping")
                    healthy = connection.getresponse().status == 200
                seconds.append(time.perf_counter() - start if healthy else math.inf)

        # A thread, so that the callers' own event loop is not what is timed.
        (thread := threading.Thread(target=ping)).start()
        try:
            yield seconds
        finally:
            done.set()
            thread.join()

    @property
    def restarts(self) -> int:
        return sum(record.get("event") == "engine_restart" for record in self._log)

    @property
    def ceiling_mib(self) -> float:
        """The ceiling that docs/hosting.md states."""
        file, ready = read_model_file(self._model.path), self.events["ready"]
        if file.is_encoder:
            return Footprint(model_bytes=file.size_bytes, trained=True).least_mib
        slots = ready["slots"] * file.sequence_bytes(context_for(ready["max_tokens"]))
        planned = ready["cache_mib"] + ready["working_mib"] + RESERVED_MIB
        return float((file.size_bytes + slots) / MIB + planned)

    @property
    def seconds_after_engine(self) -> float:
        loaded, ready = (
            datetime.fromisoformat(self.events[name]["time"]) for name in ("engine_loaded", "ready")
        )
        return (ready - loaded).total_seconds()

    def runtime_mib(self) -> float:
        return self._process.memory_info().rss / MIB

    def total_mib(self) -> float:
        """The runtime, the engine and the snapshots, which are files in memory."""
        engine = sum(child.memory_info().rss for child in self._process.children())
        files = 0
        for file in (each for folder in self._snapshots for each in folder.iterdir()):
            with suppress(FileNotFoundError):  # evicted just now
                files += file.stat().st_size if "snapshot" in os.path.realpath(file) else 0
        return self.runtime_mib() + (engine + files) / MIB


class Peer:
    def __init__(self, engine: EngineClient) -> None:
        self._engine = engine

    async def bare_call(self) -> float:
        """The seconds of an HTTP round trip for which the engine does no work."""
        start = time.perf_counter()
        await self._engine.call("/health")
        return time.perf_counter() - start

    async def rerank(self, body: Mapping[str, Any]) -> Any:
        return await self._engine.call("/v1/rerank", body)

    async def repeat(self, reply: Reply) -> None:
        """Reads the same letters after the very same prompts, one by one, as cheaply as it can."""
        for result in reply.results:
            letters = result["answer_token_ids"]
            body = {
                "prompt": result["prompt"],
                "n_predict": 1,
                "logit_bias": [[token, 100] for token in letters],
                "samplers": ["top_k"],
                "top_k": len(letters),
                "n_probs": len(letters),
                "post_sampling_probs": True,
                "response_fields": ["completion_probabilities", "tokens_evaluated"],
            }
            answer = await self._engine.call("/completion", body)
            assert answer["tokens_evaluated"] == result["input_tokens"]


@asynccontextmanager
async def our_runtime(
    model: LocalModel, engine: Path, settings: Mapping[str, str]
) -> AsyncIterator[Ours]:
    log: list[Record] = []
    with running_runtime(model, engine, settings, log.append) as runtime:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(runtime.url, connector=connector) as session:
            yield Ours(session, runtime, model, log)


def stock_engine(model: LocalModel, engine: Path) -> AbstractAsyncContextManager[Peer]:
    """With its own defaults: slots, prompt cache and checkpoints."""
    return engine_with(engine, ["--model", str(model.path)])


def uncached_engine(model: LocalModel, engine: Path) -> AbstractAsyncContextManager[Peer]:
    """With our own flags and one slot, so that only reuse and batching differ."""
    settings = read_settings({**os.environ, "SEMIF_REPEATABLE": "true"}).model
    file = read_model_file(model.path)
    plan = plan_for(settings, file, {})
    return engine_with(engine, engine_arguments(settings, file, plan, model.path.parent))


@asynccontextmanager
async def engine_with(engine: Path, arguments: Sequence[str]) -> AsyncIterator[Peer]:
    async with AsyncExitStack() as stack:
        with redirect_stdout(StringIO()):  # the engine's start-up log
            process = await stack.enter_async_context(running_engine([str(engine), *arguments]))
        yield Peer(process.client)
