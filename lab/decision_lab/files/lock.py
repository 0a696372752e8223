"""Keeps two runs from writing one file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from decision_client import ConfigurationError
from decision_lab.files.io import writing


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuses if another run is writing `path`. The lock ends with its process, even in a crash."""
    file = path.parent / f".{path.name}.lock"
    lock = FileLock(file, blocking=False)
    with writing(path), suppress(Timeout):
        lock.acquire()
    try:
        # If its holder removed the file just now, a third run could lock a new one.
        if not (lock.is_locked and file.exists()):
            raise ConfigurationError(
                f"another run is writing {path}; wait for it or stop it, or choose another --out"
            )
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no file that is open
                file.unlink()
    finally:
        lock.release()
