"""One llama-server process, from its start to its end."""

import asyncio
import ctypes
import signal
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from decision_core.errors import StartupError
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.command import listen_arguments
from decision_runtime.engine.crashes import crash_clues
from decision_runtime.engine.priority import Starvation, lower_priority
from decision_runtime.errors import RequestError
from decision_runtime.logs import log

# Enough to reach past the backtrace that follows the cause of a crash.
_KEPT_LINES = 100
_TICK_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1


class EngineProcess:
    def __init__(
        self, process: asyncio.subprocess.Process, client: EngineClient, *, low_priority: bool
    ) -> None:
        self.client = client
        self.pid = process.pid
        self.responsive = True
        self._process = process
        self._low_priority = low_priority
        self._serving = False
        self._last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._errors: list[str] = []
        self._reader = asyncio.create_task(self._relay_output())

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def wait_until_loaded(self) -> None:
        while not await self._answers("/health", 5):
            if not self.alive:
                await self._reader
                raise StartupError(
                    f"llama-server exited with status {self._process.returncode} while loading: "
                    + " | ".join(self._reasons())
                )
            await asyncio.sleep(0.05)
        self._serving = True
        self._last_lines.clear()

    async def wait_for_failure(
        self, hang_seconds: float, batch_seconds: Callable[[], float]
    ) -> str:
        """Returns the cause, once the process has ended or hangs."""
        watchers = [
            asyncio.create_task(watcher)
            for watcher in (
                self._watch_exit(),
                self._watch_health(hang_seconds),
                self._watch_work_loop(lambda: 3 * hang_seconds + 4 * batch_seconds()),
            )
        ]
        try:
            done, _ = await asyncio.wait(watchers, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            self.responsive = False
            for watcher in watchers:
                watcher.cancel()

    async def stop(self) -> None:
        # The engine has nothing to save, and a hung one would ignore a gentler signal.
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()
        await self._reader
        await self.client.close()

    def _reasons(self) -> list[str]:
        """The last lines of output, and any errors that a printed chat template pushed out."""
        lines = list(self._last_lines)
        return [line for line in self._errors if line not in lines[-8:]] + lines[-8:]

    async def _watch_exit(self) -> str:
        status = await self._process.wait()
        await asyncio.shield(self._reader)
        clues = crash_clues(self._last_lines) if status == -signal.SIGABRT else []
        return "; ".join([f"exited with status {status}", *clues])

    async def _watch_health(self, hang_seconds: float) -> str:
        misses = 0
        while misses < 4:
            pause = asyncio.create_task(asyncio.sleep(hang_seconds / 10))
            misses = 0 if await self._answers("/health", hang_seconds / 4) else misses + 1
            self.responsive = misses < 2
            await pause
        return "stopped answering"

    async def _watch_work_loop(self, time_limit: Callable[[], float]) -> str:
        # /health has its own threads. This route is answered between batches, by the work loop.
        while True:
            await asyncio.sleep(2)
            try:
                with suppress(RequestError):
                    await self._call_within("/lora-adapters", time_limit())
            except TimeoutError:
                return "is stuck in a batch"

    async def _answers(self, path: str, seconds: float) -> bool:
        try:
            await self._call_within(path, seconds)
        except (TimeoutError, RequestError):
            return False
        return True

    async def _call_within(self, path: str, seconds: float) -> None:
        """Counts ticks and not the clock, so that a stall of our own is not the engine's fault."""
        call = asyncio.create_task(self.client.call(path))
        # Nor is the time that it leaves to another engine.
        starvation = Starvation(self.pid) if self._low_priority else None
        try:
            while seconds > 0 and not call.done():
                await asyncio.wait([call], timeout=min(seconds, _TICK_SECONDS))
                if not call.done():
                    seconds -= starvation.usable(_TICK_SECONDS) if starvation else _TICK_SECONDS
            if not call.done():
                raise TimeoutError
            call.result()
        finally:
            call.cancel()

    async def _relay_output(self) -> None:
        assert self._process.stdout
        while True:
            try:
                raw = await self._process.stdout.readline()
            except ValueError:  # an overlong line, now discarded
                continue
            if not raw:
                return
            line = raw.decode(errors="replace").rstrip()[:500]
            if not line:
                continue
            self._last_lines.append(line)
            if not self._serving:  # later lines can quote requests
                log("engine_output", line=line)
                if "error" in line.lower():
                    self._errors.append(line)
                    # The cause can be first or last, with a template's own "error" lines between.
                    del self._errors[3:-3]


@asynccontextmanager
async def running_engine(
    command: Sequence[str], *, low_priority: bool = False
) -> AsyncIterator[EngineProcess]:
    follow_parent = die_with_parent(signal.SIGKILL)

    def prepare() -> None:
        if follow_parent:
            follow_parent()
        if low_priority:
            lower_priority()

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = await asyncio.create_subprocess_exec(
        *command,
        *listen_arguments(port),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        # A signal to our process group must not end the engine before we have drained.
        # A session of its own would do that too, but Linux can ignore priorities between sessions.
        process_group=0,
        preexec_fn=prepare,
    )
    engine = EngineProcess(process, EngineClient(port), low_priority=low_priority)
    try:
        await engine.wait_until_loaded()
        yield engine
    finally:
        await engine.stop()


def die_with_parent(signal_number: int) -> Callable[[], object] | None:
    """A `preexec_fn` that leaves no orphan, even if the parent is killed outright."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal_number))
