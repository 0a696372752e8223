"""A `Store` in SQLite, so that a table of any size needs little memory and survives a crash."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from decision_client import Answer, ConfigurationError
from decision_lab.asking.answers import Failure, QuestionSet, Result, by_option, stored_fields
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


class Journal:
    """A result is found by its state, so rows may be added, edited or moved between two runs."""

    unit = "rows"

    def __init__(
        self, path: Path, database: sqlite3.Connection, target: str, asked: QuestionSet
    ) -> None:
        self.path, self._execute, self._asked = path, database.execute, asked
        # All that an answer depends on, apart from the state.
        self._run = _key((target, asdict(asked)))
        self.total = self.done = 0
        found = self._execute("SELECT sample FROM samples WHERE run = ?", (self._run,)).fetchone()
        self.sample: StoredSample | None = None
        if found:
            stored = json.loads(found[0])
            self.sample = StoredSample(Task(stored["request"], asked.expected), stored["answers"])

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
                "The question, --orders or the endpoint has changed, so every row is asked again."
            )

    def waiting(self) -> Iterator[Task]:
        expected = self._asked.expected
        for state, rows in self._execute("SELECT state, rows FROM waiting ORDER BY rowid"):
            yield Task(self._asked.request(json.loads(state)), expected, rows=rows)

    def recording(self) -> AbstractContextManager[Callable[[Outcome], None]]:
        return nullcontext(self._record)

    def result(self, state: Any) -> Result:
        failed, text = self._execute(
            "SELECT failed, result FROM results WHERE run = ? AND key = ?", (self._run, _key(state))
        ).fetchone()
        stored = json.loads(text)
        if failed:
            return Failure(**stored)
        for name, fields in stored.items():  # back into the form in which an endpoint sends them
            fields["type"] = self._asked.questions[name]["type"]
            if fields["type"] == "noul":
                fields["noul"] = fields["probabilities"]["true"]
        return self._asked.result({"answers": stored})

    def has_results(self, *, failed: bool) -> bool:
        return bool(self._count("SELECT count(*) FROM results WHERE failed = ?", failed))

    def _record(self, outcome: Outcome) -> None:
        request, result = outcome.task.request, self._asked.result_of(outcome.answers)
        if isinstance(result, Failure):
            stored = vars(result)
        else:
            stored = {name: _stored(answer) for name, answer in result.items()}
            if not self.sample:
                answers = list(map(stored_fields, result.values()))
                self.sample = StoredSample(outcome.task, answers)
                sample = json.dumps({"request": request, "answers": answers})
                self._execute("INSERT INTO samples VALUES (?, ?)", (self._run, sample))
        row = (self._run, _key(request["state"]), isinstance(result, Failure), json.dumps(stored))
        self._execute("INSERT INTO results VALUES (?, ?, ?, ?)", row)

    def _count(self, query: str, *values: object) -> int:
        return int(self._execute(query, values).fetchone()[0])


@contextmanager
def open_journal(
    path: Path, target: str, asked: QuestionSet, states: Iterable[Any], *, keep: bool
) -> Iterator[Journal]:
    """The file is removed afterwards, unless a later run could resume from it or `keep` is set."""
    with writing(path):
        if is_new := not path.exists():
            path.touch(PRIVATE)  # SQLite gives its log the same mode
    of_use = True
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as database:
            if is_new:
                database.execute(f"PRAGMA user_version = {_WITH_RECEIPTS}")
            database.executescript(_SCHEMA)
            journal, finished = Journal(path, database, target, asked), False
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


def _stored(answer: Answer) -> dict[str, Any]:
    flags = {name: getattr(answer, name) for name in ("calibrated", "needs_review", "actionable")}
    return {"probabilities": by_option(answer), **flags}


def _key(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=16).digest()
