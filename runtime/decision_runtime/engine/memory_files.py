"""Files that only memory holds, and that the engine can open by name.

SageMaker's /dev/shm is reported to have 64 MB. These files need no folder, and vanish with us.
"""

import os
import subprocess
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

_OUR_DESCRIPTORS = Path("/proc/self/fd")


@cache
def folder() -> Path:
    """Where the engine finds a MemoryFile. Where it cannot see ours, they are temporary files."""
    with suppress(AttributeError, OSError), os.fdopen(os.memfd_create("probe"), "wb") as probe:
        ours = _OUR_DESCRIPTORS.resolve()
        if subprocess.call(["/bin/sh", "-c", ': > "$0"', ours / str(probe.fileno())]) == 0:
            return ours
    return Path(tempfile.gettempdir())


class MemoryFile:
    """Closed with its last reference, so that its name is never reused while a call needs it."""

    def __init__(self) -> None:
        self._in_memory = folder().is_relative_to("/proc")
        if self._in_memory:
            self._descriptor = os.memfd_create("snapshot", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
            self.name = str(self._descriptor)
        else:
            self._descriptor, path = tempfile.mkstemp(prefix="snapshot-", dir=folder())
            self.name = Path(path).name
            weakref.finalize(self, Path(path).unlink, missing_ok=True)
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def seal(self) -> None:
        """From now on, nothing can change it."""
        if self._in_memory:
            import fcntl  # not at the top, since `load` also runs on Windows

            seals = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW
            fcntl.fcntl(self._descriptor, fcntl.F_ADD_SEALS, seals)
