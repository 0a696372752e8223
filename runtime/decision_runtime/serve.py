"""The life of the container: listen, keep the engine up, drain on SIGTERM."""

import asyncio
import logging
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

from aiohttp import web

from decision_core.errors import StartupError
from decision_core.names import Env, Role
from decision_runtime.api.routes import Routes
from decision_runtime.engine.setup import ModelSetup
from decision_runtime.fallback import Fallback
from decision_runtime.logs import about_engine, log
from decision_runtime.metrics import Metrics
from decision_runtime.model import LoadedModel
from decision_runtime.routing import Models
from decision_runtime.settings import ModelSettings, Settings
from decision_runtime.startup_checks import run_checks
from decision_runtime.supervisor import Supervisor

# SageMaker sends SIGKILL 30 s after SIGTERM.
DRAIN_SECONDS = 24


async def serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with ExitStack() as stack:

        def set_up(model: ModelSettings, other: Path | None = None) -> ModelSetup:
            setup = ModelSetup(model, other)
            stack.callback(setup.stop_hashing.set)
            return setup

        first = set_up(settings.model, settings.fallback.gguf_path if settings.fallback else None)
        second = set_up(settings.fallback) if settings.fallback else None
        if second:
            first.share_with(second)
        if any(each and each.file.is_ranker for each in (first, second)):
            settings = settings.for_a_ranker()
        await _serve(settings, first, second, stop)


async def _serve(
    settings: Settings, first: ModelSetup, second: ModelSetup | None, stop: asyncio.Event
) -> None:
    metrics = Metrics(settings.endpoint_name)
    fallback = Fallback(second, settings, metrics) if second else None

    async def check(model: LoadedModel) -> None:
        if fallback:  # only now, so that neither model's warm-up is timed beside the other's
            await fallback.start(model)
        await run_checks(settings.model.checks, settings, Models(model, fallback, settings))

    supervisor = Supervisor(first, check, settings, metrics)
    routes = Routes(settings, supervisor, fallback, metrics)
    runner = web.AppRunner(
        routes.application(),
        # Work is dropped when its caller's connection closes.
        handler_cancellation=True,
        shutdown_timeout=1,
        access_log=None,
        logger=_silent_logger(),
    )
    await runner.setup()
    with about_engine(Role.MODEL if fallback else None):
        engine = asyncio.create_task(supervisor.run())
    engine.add_done_callback(lambda _: stop.set())
    flusher = asyncio.create_task(metrics.flush_forever())
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
        except OSError as error:
            raise StartupError(
                f"cannot listen on {Env.HOST} ({settings.host!r}) and {Env.PORT} "
                f"({settings.port}): {error}"
            ) from error
        await stop.wait()
        log("stopping")
        await routes.drain(DRAIN_SECONDS)
    finally:
        # Ending the engine turns whatever is still in flight into retryable errors.
        engine.cancel()
        await asyncio.wait([engine])
        if fallback:
            await fallback.stop()
        await runner.cleanup()
        flusher.cancel()
        metrics.flush()
    with suppress(asyncio.CancelledError):
        engine.result()


def _silent_logger() -> logging.Logger:
    """aiohttp's own reports of malformed HTTP quote the request."""
    logger = logging.Logger(__name__)
    logger.disabled = True
    return logger
