"""Keeps one engine running, and says truthfully whether it can answer."""

import asyncio
import time

from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_core.names import Metric
from decision_runtime.backend import Backend, prepare_backend
from decision_runtime.engine.command import engine_arguments, find_engine, find_gpus, plan_for
from decision_runtime.engine.process import EngineProcess, running_engine
from decision_runtime.errors import RequestError, Unavailable
from decision_runtime.logs import log
from decision_runtime.metrics import Metrics
from decision_runtime.scoring import memory_files
from decision_runtime.settings import Settings
from decision_runtime.startup_checks import run_checks
from decision_runtime.weights import Weights

# An engine that keeps failing needs a new instance, which SageMaker gives once we exit.
MAX_RESTARTS, RESTART_WINDOW_SECONDS = 3, 300
_WARM_UP_SECONDS = 3600


class Supervisor:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._engine = find_engine()
        model = read_model_file(settings.find_gguf())
        self._gpus = find_gpus(self._engine) if settings.gpu_layers else {}
        self._plan = plan_for(settings, model, self._gpus)
        self._weights = Weights(model, settings.model_sha256)
        self._running: tuple[EngineProcess, Backend] | None = None
        self._checks = settings.checks

    @property
    def slots(self) -> int:
        return self._plan.slots

    def backend(self) -> Backend:
        if self._running:
            process, backend = self._running
            if process.alive and process.responsive:
                return backend
        raise Unavailable("the engine is not ready; retry the request")

    async def run(self) -> None:
        """Until cancelled, or until the engine cannot be kept up."""
        failures: list[float] = []
        try:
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
        finally:
            self._weights.abandon()

    async def _run_engine(self) -> str:
        settings, model, plan = self._settings, self._weights.file, self._plan
        arguments = engine_arguments(settings, model, plan, memory_files.folder())
        log("engine_start", arguments=arguments, gpus=self._gpus)
        async with running_engine([self._engine, *arguments]) as process:
            log("engine_loaded", pid=process.pid)
            try:
                async with asyncio.timeout(_WARM_UP_SECONDS):
                    backend = await prepare_backend(
                        settings, self._weights, self._gpus, plan, process.client
                    )
                    await run_checks(self._checks, backend)
            except (Unavailable, TimeoutError):
                return "stopped while warming up"
            except RequestError as error:
                raise StartupError(f"{model.path.name} cannot score a decision: {error}") from error
            self._checks = ()  # a restart serves the same model
            log(
                "ready",
                port=settings.port,
                model=model.name,
                engine_build=backend.engine_build,
                slots=backend.slots.count,
                threads=plan.threads,
                max_tokens=backend.max_tokens,
                cache_mib=plan.cache_mib,
                working_mib=plan.working_mib,
            )
            self._running = process, backend
            try:
                return await process.wait_for_failure(
                    settings.hang_seconds, lambda: backend.backlog.seconds_for(plan.batch_size)
                )
            finally:
                self._running = None
                backend.snapshots.clear()
