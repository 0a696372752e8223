"""The answers so far, on disk, so that a run needs little memory and survives its process."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError
from decision_lab.asking.verdicts import Failure, Result, Verdict
from decision_lab.files.io import PRIVATE, writing

_WITH_RECEIPTS, _USER_VERSION = 1, slice(60, 64)
# An exclusive lock lets the write-ahead log work without shared memory, as on a network drive.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA temp_store = FILE;
CREATE TABLE IF NOT EXISTS results (run, key, failed, result, PRIMARY KEY (run, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS samples (run PRIMARY KEY, sample);
CREATE TEMP TABLE waiting (key UNIQUE, state, rows);
DELETE FROM results WHERE failed;
"""


class Journal:
    """A result is found by its state, so rows may be added, edited or moved between two runs."""

    def __init__(self, database: sqlite3.Connection, run: object) -> None:
        self._execute, self._run = database.execute, _key(run)

    def expect(self, states: Iterable[Any]) -> int:
        """Returns how many there are. Copies of a state wait as one."""
        self._execute("BEGIN")
        for state in states:
            self._execute(
                "INSERT INTO waiting VALUES (?, ?, 1) "
                "ON CONFLICT (key) DO UPDATE SET rows = rows + 1",
                (_key(state), json.dumps(state)),
            )
        self._execute("COMMIT")
        return self._count("SELECT total(rows) FROM waiting")

    def skip_answered(self) -> tuple[int, int]:
        """Returns how many rows have an answer, and how many answers have no row."""
        answered = "FROM waiting WHERE key IN (SELECT key FROM results WHERE run = ?)"
        rows = self._count(f"SELECT total(rows) {answered}", self._run)
        used = self._execute(f"DELETE {answered}", (self._run,)).rowcount
        return rows, self._count("SELECT count(*) FROM results WHERE run = ?", self._run) - used

    def waiting(self) -> Iterator[tuple[Any, int]]:
        """Each state, with its number of rows."""
        for state, rows in self._execute("SELECT state, rows FROM waiting ORDER BY rowid"):
            yield json.loads(state), rows

    def record(self, state: Any, result: Result) -> None:
        values = (self._run, _key(state), isinstance(result, Failure))
        self._execute(
            "INSERT INTO results VALUES (?, ?, ?, ?)", (*values, json.dumps(result, default=vars))
        )

    def result(self, state: Any) -> Result:
        failed, stored = self._execute(
            "SELECT failed, result FROM results WHERE run = ? AND key = ?", (self._run, _key(state))
        ).fetchone()
        if failed:
            return Failure(**json.loads(stored))
        return {name: Verdict(**fields) for name, fields in json.loads(stored).items()}

    def keep_sample(self, sample: object) -> None:
        self._execute("INSERT INTO samples VALUES (?, ?)", (self._run, json.dumps(sample)))

    def sample(self) -> Any:
        found = self._execute("SELECT sample FROM samples WHERE run = ?", (self._run,)).fetchone()
        return found and json.loads(found[0])

    def holds_other_runs(self) -> bool:
        return bool(self._count("SELECT count(*) FROM samples WHERE run != ?", self._run))

    def has_results(self, *, failed: bool) -> bool:
        return bool(self._count("SELECT count(*) FROM results WHERE failed = ?", failed))

    def _count(self, query: str, *values: object) -> int:
        return int(self._execute(query, values).fetchone()[0])


@contextmanager
def open_journal(path: Path, run: object, *, keep: bool = False) -> Iterator[Journal]:
    """`run` is all that an answer depends on but the state. The file stays while it is of use."""
    with writing(path):
        if is_new := not path.exists():
            path.touch(PRIVATE)  # SQLite gives its log the same mode
    of_use = True
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as database:
            if is_new:
                database.execute(f"PRAGMA user_version = {_WITH_RECEIPTS}")
            database.executescript(_SCHEMA)
            journal, finished = Journal(database, run), False
            try:
                yield journal
                finished = not (keep or journal.has_results(failed=True))
            finally:
                of_use = not finished and journal.has_results(failed=False)
    except sqlite3.Error as error:
        advice = "" if isinstance(error, sqlite3.OperationalError) else "; delete it to start again"
        raise ConfigurationError(f"cannot keep the answers in {path}: {error}{advice}") from error
    finally:
        if not of_use:
            path.unlink(missing_ok=True)


def predates_receipts(path: Path) -> bool:
    """Whether it is a journal of a release that wrote no receipt for its output."""
    # Read as bytes, since another run may have it locked.
    with suppress(OSError), path.open("rb") as file:
        header = file.read(_USER_VERSION.stop)
        return header.startswith(b"SQLite") and not any(header[_USER_VERSION])
    return False


def _key(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=16).digest()
