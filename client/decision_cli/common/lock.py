"""Keeps two runs from writing one file."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from decision_cli.common.files import writing
from decision_client import ConfigurationError


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """SQLite's lock on an empty file is the system's: it dies with its process, on Windows too."""
    lock = path.parent / f".{path.name}.lock"
    refusal = ConfigurationError(
        f"another run is writing {path}; wait for it or stop it, or choose another --out"
    )
    with ExitStack() as held:
        try:
            with writing(path):
                database = held.enter_context(closing(sqlite3.connect(lock, timeout=0)))
            database.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise refusal from None
            raise ConfigurationError(f"cannot write {path}: {error}") from error
        if not lock.exists():  # its holder removed it just now, so a third run could make another
            raise refusal
        try:
            yield
        finally:
            if os.name == "nt":  # which removes no file that is open
                database.close()
            with suppress(OSError):
                lock.unlink()
