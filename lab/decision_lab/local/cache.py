"""Where downloaded engines and converted models are kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_dir() -> Path:
    if chosen := os.environ.get("DECISIONS_CACHE"):
        return Path(chosen).expanduser().resolve()
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "cdk-decision-endpoints"


@contextmanager
def cache_entry(name: str) -> Iterator[Path]:
    """The path of one entry, locked so that two processes do not both make it."""
    import fcntl  # not at the top, since the other commands also run on Windows

    cache_dir().mkdir(parents=True, exist_ok=True)
    with (cache_dir() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache_dir() / name
