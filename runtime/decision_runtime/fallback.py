"""The second model in a container, whose failures must not affect the first model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from decision_core.errors import StartupError
from decision_core.names import Env, Metric, Role
from decision_runtime.engine.setup import ModelSetup
from decision_runtime.errors import Busy, RequestError
from decision_runtime.logs import about_engine, log
from decision_runtime.metrics import Metrics
from decision_runtime.model import LoadedModel
from decision_runtime.settings import ServerSettings
from decision_runtime.supervisor import Supervisor
from decision_runtime.usage import Usage

T = TypeVar("T")
_PAUSE_SECONDS = 60


class Fallback:
    def __init__(self, setup: ModelSetup, settings: ServerSettings, metrics: Metrics) -> None:
        self.supervisor = Supervisor(setup, None, settings, metrics)
        self._setup = setup
        self._metrics = metrics
        self._when_unsure = settings.fallback_when_unsure
        self._turn = asyncio.Lock()
        self._running: asyncio.Task[None] | None = None

    async def start(self, first: LoadedModel) -> None:
        """Returns once the fallback can answer. A failure before that stops the container."""
        if self._running is None:
            self._running = asyncio.create_task(self._keep_running())
        loaded = asyncio.create_task(self.supervisor.started.wait())
        try:
            await asyncio.wait([self._running, loaded], return_when=asyncio.FIRST_COMPLETED)
        finally:
            loaded.cancel()
        if self._running.done():
            self._running.result()
        self._require_reachable(first)
        await self._setup.checksum()  # or hashing would take a core from the first model

    async def stop(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    @contextmanager
    def asked(self) -> Iterator[LoadedModel]:
        """Yields its model, and marks the errors and log lines inside as the fallback's."""
        with about_engine(Role.FALLBACK):
            try:
                yield self.supervisor.model()
            except RequestError as error:
                log("fallback_failed", level="warning", code=error.code)
                error.args = (f"the fallback model: {error}",)
                raise

    async def ask(
        self, call: Callable[[LoadedModel], Awaitable[T]], usage: Usage, seconds: float
    ) -> T:
        """Prepares one job at a time, to leave the event loop free. `usage` is a `Usage.part`."""
        with self.asked() as model, ExitStack() as turn:
            try:
                async with asyncio.timeout(seconds - usage.elapsed):
                    await self._turn.acquire()
                    turn.callback(self._turn.release)
                    usage.release_turn = turn.close
                    return await call(model)
            except TimeoutError:
                raise Busy(
                    f"no answer was ready within {seconds:.0f} s; retry the request"
                ) from None

    async def _keep_running(self) -> None:
        """A new instance would cost the first model its traffic, so this never gives up."""
        with about_engine(Role.FALLBACK):
            while True:
                try:
                    await self.supervisor.run()
                except Exception as error:
                    if not self.supervisor.started.is_set():
                        raise StartupError(f"the fallback model: {error}") from error
                    log("fallback_paused", level="error", cause=str(error), seconds=_PAUSE_SECONDS)
                    self._metrics.count(Metric.ENGINE_RESTARTS)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _require_reachable(self, first: LoadedModel) -> None:
        if self._when_unsure and first.knows_every_question and not first.has_threshold:
            raise StartupError(
                f"{Env.FALLBACK_WHEN_UNSURE} is set, but the first model has no threshold; "
                f"give it a {Env.CALIBRATION} that has a threshold"
            )
        adds = self.supervisor.latest.abilities - first.abilities
        if not (self._when_unsure or adds or not first.knows_every_question):
            raise StartupError(
                "the fallback model would never be asked, because the first model takes every "
                f"request that it could; set {Env.FALLBACK_WHEN_UNSURE} and a {Env.CALIBRATION} "
                f"that has a threshold, or remove {Env.FALLBACK_GGUF_PATH}"
            )
