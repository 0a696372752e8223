"""Runs the fallback at a lower priority than the rest of the container."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path


def lower_priority() -> None:
    """Call it in the engine's process before it has threads, since they inherit the policy."""
    # llama.cpp's threads spin while they wait for each other. On two cores, a saturated fallback
    # at normal priority slowed the first model from 94 to 343 ms, and at this one to 96 ms.
    os.nice(19)
    if sys.platform == "linux":
        # Unlike a nice process, an idle one loses its core the moment that another wants it.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        # If memory runs out, the kernel ends this process first.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def lower_thread_priority() -> None:
    """For an encoder's thread. It is not made idle, since it sometimes holds Python's lock."""
    if sys.platform == "linux":  # elsewhere, a priority is the whole process's
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


class Starvation:
    """Tells the time that a process could use from the time that it waited for a core."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}")
        self._used: float | None = None

    def usable(self, seconds: float) -> float:
        """How much of the last `seconds` it could use. A process that sleeps could use all."""
        try:
            wants_core = any(map(_is_runnable, (self._folder / "task").iterdir()))
            used = sum(map(int, _stat(self._folder)[11:13])) / os.sysconf("SC_CLK_TCK")
        except OSError:
            return seconds
        before, self._used = self._used, used
        return min(seconds, used - (before or used)) if wants_core else seconds


def _is_runnable(thread: Path) -> bool:
    with suppress(OSError):  # some builds start and end threads as they work
        return _stat(thread)[0] == "R"
    return False


def _stat(folder: Path) -> list[str]:
    """The fields of /proc/PID/stat that follow the name, which may hold spaces."""
    return (folder / "stat").read_text().rpartition(")")[2].split()
