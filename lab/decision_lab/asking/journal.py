"""A `Store` in SQLite, so that a table of any size needs little memory and survives a crash."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from decision_client import Answer, ConfigurationError
from decision_lab.asking.answers import Expected, Failure, Timing, stored_fields
from decision_lab.asking.runner import Outcome, StoredSample, Task
from decision_lab.files.io import PRIVATE, writing
from decision_lab.progress import log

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

ResultT_co = TypeVar("ResultT_co", covariant=True)


class Asked(Protocol[ResultT_co]):
    """What is asked about each state. Its attributes are JSON, and tell one run from another."""

    unit: ClassVar[str]
    """What a message calls the states."""
    settings: ClassVar[str]
    """What a message calls its attributes."""

    def request(self, state: Any, /) -> dict[str, Any]: ...

    def expected_of(self, request: Mapping[str, Any], /) -> Expected | int: ...

    def to_journal(self, answers: Sequence[Answer], timing: Timing, /) -> dict[str, Any]: ...

    def from_journal(self, stored: dict[str, Any], /) -> ResultT_co: ...


class Journal(Generic[ResultT_co]):
    """A result is found by its state, so rows may be added, edited or moved between two runs."""

    def __init__(
        self, path: Path, database: sqlite3.Connection, target: str, asked: Asked[ResultT_co]
    ) -> None:
        self.path, self._execute, self._asked = path, database.execute, asked
        self.unit, self._last = asked.unit, 0.0
        # All that an answer depends on, apart from the state.
        self._run = _key((target, vars(asked)))
        self.total = self.done = 0
        found = self._execute("SELECT sample FROM samples WHERE run = ?", (self._run,)).fetchone()
        self.sample: StoredSample | None = None
        if found:
            stored = json.loads(found[0])
            task = Task(stored["request"], asked.expected_of(stored["request"]))
            self.sample = StoredSample(task, stored["answers"])

    def expect(self, states: Iterable[Any]) -> None:
        """Queues the states that have no answer. Copies of a state are asked about once."""
        self._execute("BEGIN")
        for state in states:
            self._execute(
                "INSERT INTO waiting VALUES (?, ?, 1) "
                "ON CONFLICT (key) DO UPDATE SET rows = rows + 1",
                (_key(state), json.dumps(state)),
            )
        self._execute("COMMIT")
        self.total = self._count("SELECT total(rows) FROM waiting")
        answered = "FROM waiting WHERE key IN (SELECT key FROM results WHERE run = ?)"
        self.done = self._count(f"SELECT total(rows) {answered}", self._run)
        used = self._execute(f"DELETE {answered}", (self._run,)).rowcount
        if unused := self._count("SELECT count(*) FROM results WHERE run = ?", self._run) - used:
            log.info(f"The input has changed: {unused:,} earlier answers fit no row.")
        if not self.sample and self._count("SELECT count(*) FROM samples"):
            log.info(
                f"{self._asked.settings} or the endpoint has changed, so every row is asked again."
            )

    def waiting(self) -> Iterator[Task]:
        query = "SELECT key, state, rows FROM waiting ORDER BY rowid"
        for key, state, rows in self._execute(query):
            request = self._asked.request(json.loads(state))
            yield Task(request, self._asked.expected_of(request), key, rows)

    def recording(self) -> AbstractContextManager[Callable[[Outcome], None]]:
        self._last = time.monotonic()
        return nullcontext(self._record)

    def result(self, state: Any) -> ResultT_co | Failure:
        failed, text = self._execute(
            "SELECT failed, result FROM results WHERE run = ? AND key = ?", (self._run, _key(state))
        ).fetchone()
        stored = json.loads(text)
        return Failure(**stored) if failed else self._asked.from_journal(stored)

    def reject(self, state: Any, failure: Failure) -> None:
        """Makes a failure of an answer that proved useless, so that the next run asks again."""
        query = "UPDATE results SET failed = 1, result = ? WHERE run = ? AND key = ?"
        self._execute(query, (json.dumps(vars(failure)), self._run, _key(state)))

    def has_results(self, *, failed: bool) -> bool:
        return bool(self._count("SELECT count(*) FROM results WHERE failed = ?", failed))

    def _record(self, outcome: Outcome) -> None:
        now = time.monotonic()
        timing, self._last = Timing(outcome.seconds, round(now - self._last, 7)), now
        if failure := next((each for each in outcome.answers if isinstance(each, Failure)), None):
            stored = vars(failure)
        else:
            answers = [each for each in outcome.answers if isinstance(each, Answer)]
            stored = self._asked.to_journal(answers, timing)
            if not self.sample:
                fields = list(map(stored_fields, answers))
                self.sample = StoredSample(outcome.task, fields)
                sample = json.dumps({"request": outcome.task.request, "answers": fields})
                self._execute("INSERT INTO samples VALUES (?, ?)", (self._run, sample))
        row = (self._run, outcome.task.key, failure is not None, json.dumps(stored))
        self._execute("INSERT INTO results VALUES (?, ?, ?, ?)", row)

    def _count(self, query: str, *values: object) -> int:
        return int(self._execute(query, values).fetchone()[0])


@contextmanager
def open_journal(
    path: Path,
    target: str,
    asked: Asked[ResultT_co],
    states: Iterable[Any],
    *,
    keep: bool,
    part_of: Path | None = None,
) -> Iterator[Journal[ResultT_co]]:
    """The file is removed afterwards, unless a later run could resume from it or `keep` is set.

    `part_of` is the folder to delete in order to start again, if the file alone is not enough.
    """
    with writing(path):
        if is_new := not path.exists():
            path.touch(PRIVATE)  # SQLite gives its log the same mode
    of_use = True
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as database:
            if is_new:
                database.execute(f"PRAGMA user_version = {_WITH_RECEIPTS}")
            database.executescript(_SCHEMA)
            journal, finished = Journal(part_of or path, database, target, asked), False
            try:
                journal.expect(states)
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
    """Whether it is a journal of version 0.1.0, which wrote no receipt for its output."""
    # Read as bytes, since another run may have it locked.
    with suppress(OSError), path.open("rb") as file:
        header = file.read(_USER_VERSION.stop)
        return header.startswith(b"SQLite") and not any(header[_USER_VERSION])
    return False


def _key(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=16).digest()
