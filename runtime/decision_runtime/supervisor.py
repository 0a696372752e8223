"""Keeps one model's engine running, and says truthfully whether it can answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from decision_core.errors import StartupError
from decision_core.names import Metric
from decision_runtime.engine import memory_files
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.command import engine_arguments
from decision_runtime.engine.process import EngineProcess, running_engine
from decision_runtime.engine.setup import Engine, ModelSetup
from decision_runtime.errors import RequestError, Unavailable
from decision_runtime.logs import log
from decision_runtime.metrics import Metrics
from decision_runtime.model import LoadedModel, load_decider
from decision_runtime.settings import ServerSettings

# An engine that keeps failing needs a new instance, which SageMaker gives once we exit.
MAX_RESTARTS, RESTART_WINDOW_SECONDS = 3, 300
_WARM_UP_SECONDS = 3600


Check = Callable[[LoadedModel], Awaitable[None]]
"""Raises StartupError if a model that has just loaded must not take traffic."""


class Supervisor:
    def __init__(
        self, setup: ModelSetup, check: Check | None, settings: ServerSettings, metrics: Metrics
    ):
        self.slots = setup.plan.slots
        self.started = asyncio.Event()
        self.latest: LoadedModel
        """Once started: the model that runs or ran last."""
        self._setup = setup
        self._check = check
        self._settings = settings
        self._metrics = metrics
        self._backlog: Backlog | None = None
        self._running: tuple[EngineProcess, LoadedModel] | None = None

    def model(self) -> LoadedModel:
        if self._running:
            process, model = self._running
            if process.alive and process.responsive:
                return model
        raise Unavailable("the engine is not ready; retry the request")

    async def run(self) -> None:
        """Restarts the engine whenever it fails. Raises StartupError if it fails too often."""
        failures: list[float] = []
        while True:
            cause = await self._run_engine()
            now = time.monotonic()
            failures = [*(at for at in failures if now - at < RESTART_WINDOW_SECONDS), now]
            if len(failures) > MAX_RESTARTS:
                raise StartupError(
                    f"llama-server failed {len(failures)} times within "
                    f"{RESTART_WINDOW_SECONDS} s; the last time it {cause}"
                )
            log("engine_restart", level="error", cause=f"llama-server {cause}")
            self._metrics.count(Metric.ENGINE_RESTARTS)

    async def _run_engine(self) -> str:
        settings, setup, plan = self._settings, self._setup, self._setup.plan
        file, is_fallback = setup.file, setup.settings.is_fallback
        arguments = engine_arguments(setup.settings, file, plan, memory_files.folder())
        log("engine_start", arguments=arguments, gpus=setup.gpus)
        async with running_engine([setup.program, *arguments], low_priority=is_fallback) as process:
            log("engine_loaded", pid=process.pid)
            try:
                async with asyncio.timeout(_WARM_UP_SECONDS):
                    props = await process.client.call("/props")
                    engine = Engine(setup, process.client, props, settings.deadline_seconds)
                    # A fallback that restarts under load seems slow, which must not cause 400s.
                    if is_fallback and self._backlog:
                        engine.backlog.remember(self._backlog)
                    self._backlog = engine.backlog
                    decider = await load_decider(engine)
                    model = LoadedModel(engine, decider)
                    await model.warm_up(settings.max_request_tokens)
                    if self._check:
                        await self._check(model)
            except (Unavailable, TimeoutError):
                return "stopped while warming up"
            except RequestError as error:
                raise StartupError(f"{file.path.name} cannot score a decision: {error}") from error
            self._check = None  # a restart serves the same model
            log(
                "fallback_ready" if is_fallback else "ready",
                port=settings.port,
                model=model.name,
                engine_build=engine.build,
                slots=engine.slots.count,
                threads=plan.threads,
                max_tokens=model.max_tokens,
                cache_mib=plan.cache_mib,
                working_mib=plan.working_mib,
            )
            self._running, self.latest = (process, model), model
            self.started.set()
            try:
                return await process.wait_for_failure(
                    settings.hang_seconds, lambda: engine.backlog.seconds_for(plan.batch_size)
                )
            finally:
                self._running = None
                decider.close()
