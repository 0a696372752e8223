"""Keeps one model running, and says truthfully whether it can answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager

from decision_core.errors import StartupError
from decision_core.names import Metric
from decision_runtime.engine import memory_files
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.command import engine_arguments
from decision_runtime.engine.process import EngineProcess, running_engine
from decision_runtime.engine.setup import Backend, Engine, ModelSetup
from decision_runtime.errors import RequestError, Unavailable
from decision_runtime.job import Decider
from decision_runtime.logs import log
from decision_runtime.metrics import Metrics
from decision_runtime.model import LoadedModel, decider_on, load_decider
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
        self._model: LoadedModel | None = None
        self._process: EngineProcess | None = None

    def model(self) -> LoadedModel:
        process = self._process
        if self._model and (process is None or (process.alive and process.responsive)):
            return self._model
        raise Unavailable("the engine is not ready; retry the request")

    async def run(self) -> None:
        """Restarts the engine whenever it fails. Raises StartupError if it fails too often."""
        if (program := self._setup.program) is None:
            return await self._run_in_process()
        failures: list[float] = []
        while True:
            cause = await self._run_engine(program)
            now = time.monotonic()
            failures = [*(at for at in failures if now - at < RESTART_WINDOW_SECONDS), now]
            if len(failures) > MAX_RESTARTS:
                raise StartupError(
                    f"llama-server failed {len(failures)} times within "
                    f"{RESTART_WINDOW_SECONDS} s; the last time it {cause}"
                )
            log("engine_restart", level="error", cause=f"llama-server {cause}")
            self._metrics.count(Metric.ENGINE_RESTARTS)

    async def _run_in_process(self) -> None:
        """It has no process that could fail, so it runs until it is cancelled."""
        from decision_runtime.engine.encoders import threaded_encoder  # see `decider_on`

        setup, file = self._setup, self._setup.file
        backend = Backend.in_process(setup, self._settings.deadline_seconds)
        async with threaded_encoder(
            *(file, file.arithmetic, setup.plan.threads, backend.backlog),
            low_priority=setup.settings.is_fallback,
        ) as encoder:
            with self._serving(await self._warmed_up(backend, decider_on(encoder, file)), backend):
                await asyncio.Future()

    async def _run_engine(self, program: str) -> str:
        settings, setup, plan = self._settings, self._setup, self._setup.plan
        is_fallback = setup.settings.is_fallback
        arguments = engine_arguments(setup.settings, setup.file, plan, memory_files.folder())
        log("engine_start", arguments=arguments, gpus=setup.gpus)
        async with running_engine([program, *arguments], low_priority=is_fallback) as process:
            log("engine_loaded", pid=process.pid)
            try:
                async with asyncio.timeout(_WARM_UP_SECONDS):
                    with self._unable_to_score():
                        props = await process.client.call("/props")
                        engine = Engine(setup, process.client, props, settings.deadline_seconds)
                        # A fallback that restarts under load seems slow, which must not cause 400s.
                        if is_fallback and self._backlog:
                            engine.backlog.remember(self._backlog)
                        self._backlog = engine.backlog
                        decider = await load_decider(engine)
                    model = await self._warmed_up(engine, decider)
            except (Unavailable, TimeoutError):
                return "stopped while warming up"
            self._process = process
            with closing(decider), self._serving(model, engine):
                return await process.wait_for_failure(
                    settings.hang_seconds, lambda: engine.backlog.seconds_for(plan.batch_size)
                )

    async def _warmed_up(self, backend: Backend, decider: Decider) -> LoadedModel:
        with self._unable_to_score():
            model = LoadedModel(backend, decider)
            await model.warm_up(self._settings.max_request_tokens)
            if self._check:
                await self._check(model)
        self._check = None  # a restart serves the same model
        return model

    @contextmanager
    def _unable_to_score(self) -> Iterator[None]:
        try:
            yield
        except RequestError as error:
            if isinstance(error, Unavailable) and self._setup.program:
                raise  # the engine has stopped, and is started again
            name = self._setup.file.path.name
            raise StartupError(f"{name} cannot score a decision: {error}") from error

    @contextmanager
    def _serving(self, model: LoadedModel, backend: Backend) -> Iterator[None]:
        plan = self._setup.plan
        log(
            "fallback_ready" if self._setup.settings.is_fallback else "ready",
            port=self._settings.port,
            model=model.name,
            engine_build=backend.build,
            slots=backend.slots.count if isinstance(backend, Engine) else plan.threads,
            threads=plan.threads,
            max_tokens=model.max_tokens,
            cache_mib=plan.cache_mib,
            working_mib=plan.working_mib,
        )
        self._model = self.latest = model
        self.started.set()
        try:
            yield
        finally:
            self._model = None
