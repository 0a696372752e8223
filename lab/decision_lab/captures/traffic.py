"""Captured records in a temporary database, so that joining and shuffling them takes no memory."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import IO, NamedTuple

from decision_client import map_in_order
from decision_lab.captures.decisions import UnusableError
from decision_lab.captures.folders import CaptureFile, Folder, files_in
from decision_lab.captures.records import Record, parse_record
from decision_lab.captures.span import Span
from decision_lab.errors import BadInputError, LocalError
from decision_lab.progress import log, progress_bar
from decision_lab.tables.names import listed

PRODUCTION, CANDIDATE = "AllTraffic", "Candidate"
_DOWNLOADS = 8
#: The most time between a request and its shadow copy, when they are matched by content.
_APART_SECONDS = 60
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    CREATE TABLE bodies (id INTEGER PRIMARY KEY, request, reply);
    CREATE TABLE records (
        id INTEGER PRIMARY KEY, is_candidate, event, draw, time, content, is_shadow, round_trip,
        partner, UNIQUE (event, is_candidate)
    );
"""
_EXCHANGES = """
    SELECT own.draw, own.is_candidate, own.event, own.time, a.request, a.reply, own.round_trip,
        copy.id, b.request, b.reply, copy.round_trip
    FROM records own CROSS JOIN bodies a ON a.id = own.id
    LEFT JOIN records copy ON copy.id = own.partner LEFT JOIN bodies b ON b.id = own.partner
"""


class Exchange(NamedTuple):
    """One request, with the record of each variant that received it."""

    draw: float
    """A random number from 0 to 1. It is a hash of the event id, so samples are repeatable."""
    production: Record | None
    candidate: Record | None


class Traffic:
    """The captured requests of one endpoint, each paired with its copy if there is a shadow."""

    def __init__(self, database: sqlite3.Connection, files: Sequence[CaptureFile]) -> None:
        self._database = database
        self.endpoint = files[0].endpoint
        self.production, self.candidate = _roles({file.variant for file in files})
        self.skipped: Counter[str] = Counter()
        """How many records were left out, by reason."""

    def add(self, file: CaptureFile, lines: IO[bytes], span: Span) -> None:
        for line in filter(bytes.strip, lines):
            if (record := parse_record(line)) is None:
                self.skipped["unreadable"] += 1
            elif record.time in span and record.is_own:
                self.skipped["own"] += 1
            elif record.time in span:
                self._insert(record, is_candidate=file.variant == self.candidate)

    @contextmanager
    def skipping_unusable(self) -> Iterator[None]:
        """An `UnusableError` ends the block, and is counted under its reason."""
        try:
            yield
        except UnusableError as reason:
            self.skipped[str(reason)] += 1

    def join(self) -> None:
        """Pairs records by event id, or else by content: AWS does not promise to keep the id."""
        run = self._database.execute
        run(
            "UPDATE records AS own SET partner = (SELECT id FROM records WHERE event = own.event "
            "AND is_candidate = 1 - own.is_candidate)"
        )
        if self.count(is_candidate=True) and not self.pairs:
            self._join_by_content()

    @property
    def pairs(self) -> int:
        return self._number("count(partner)", is_candidate=True)

    @property
    def is_marked_shadow(self) -> bool:
        return bool(self._number("max(is_shadow)", is_candidate=True))

    def count(self, *, is_candidate: bool) -> int:
        return self._number("count(*)", is_candidate=is_candidate)

    def times(self, *, is_candidate: bool) -> tuple[float, float]:
        """The times of the first and the last record."""
        first, last = (
            self._number(f, is_candidate=is_candidate) for f in ("min(time)", "max(time)")
        )
        return first, last

    def exchanges(self) -> Iterator[Exchange]:
        """Every request once."""
        return self._select("WHERE own.partner IS NULL OR NOT own.is_candidate ORDER BY own.id")

    def shuffled(self) -> Iterator[Exchange]:
        """Production's requests in random order, so that the first N are a random sample."""
        self._database.execute("CREATE INDEX IF NOT EXISTS by_draw ON records (draw)")
        return self._select("WHERE NOT own.is_candidate ORDER BY own.draw")

    def find(self, event_id: str) -> Exchange | None:
        """The request to production that has this id."""
        return next(self._select("WHERE own.event = ? AND NOT own.is_candidate", event_id), None)

    def _insert(self, record: Record, *, is_candidate: bool) -> None:
        run = self._database.execute
        body = run("INSERT INTO bodies VALUES (NULL, ?, ?)", [record.request, record.reply])
        draw = int.from_bytes(hashlib.sha256(record.event_id.encode()).digest()[:6]) / 2**48
        content = hashlib.sha256(record.inference_id.encode() + (record.request or b""))
        # A file may have been copied twice, and a replay asks again about what failed.
        run(
            "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            [
                *(body.lastrowid, is_candidate, record.event_id, draw, record.time),
                *(record.request and content.digest()[:16], record.is_shadow, record.round_trip),
            ],
        )

    def _join_by_content(self) -> None:
        run = self._database.execute
        run("CREATE TABLE copies AS SELECT id, content, time FROM records WHERE is_candidate")
        run(
            "CREATE INDEX free ON records (content, time) "
            "WHERE partner IS NULL AND NOT is_candidate"
        )
        for copy, content, time in run("SELECT * FROM copies ORDER BY time"):
            found = run(
                "SELECT id FROM records WHERE partner IS NULL AND NOT is_candidate "
                "AND content = ? AND time BETWEEN ? AND ? ORDER BY time LIMIT 1",
                [content, time - _APART_SECONDS, time + _APART_SECONDS],
            )
            for [own] in found.fetchall():
                for pair in ((copy, own), (own, copy)):
                    run("UPDATE records SET partner = ? WHERE id = ?", pair)
        # Callers repeat requests, so a few matches do not show that the candidate is a shadow.
        if not self.is_marked_shadow and 10 * self.pairs < 9 * self.count(is_candidate=True):
            run("UPDATE records SET partner = NULL")

    def _number(self, figure: str, *, is_candidate: bool) -> int:
        query = f"SELECT {figure} FROM records WHERE is_candidate = ?"
        return self._database.execute(query, [is_candidate]).fetchone()[0] or 0

    def _select(self, condition: str, *values: str) -> Iterator[Exchange]:
        for row in self._database.execute(f"{_EXCHANGES} {condition}", values):
            draw, is_candidate, event, time = row[:4]
            own, copy = (
                Record(event_id=event, time=time, request=request, reply=reply, round_trip=seconds)
                for request, reply, seconds in (row[4:7], row[8:])
            )
            partner = None if row[7] is None else copy
            yield Exchange(draw, None, own) if is_candidate else Exchange(draw, own, partner)


@contextmanager
def read_traffic(folder: Folder, span: Span, variant: str | None = None) -> Iterator[Traffic]:
    """With a `variant`, only that is read, and it counts as production."""
    files = [file for file in files_in(folder, span) if variant in (None, file.variant)]
    whose = f" of the variant {variant!r}" if variant else ""
    nothing = BadInputError(
        f"{folder} holds no captured request{whose} {span}".rstrip()
        + "; check the place and --since. SageMaker takes a few minutes to deliver them"
    )
    if not files:
        raise nothing
    if len(endpoints := sorted({file.endpoint for file in files})) > 1:
        raise BadInputError(f"{folder} holds {listed(endpoints)}; name one endpoint's folder")
    # A replay reads its requests on another thread.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        try:
            traffic = Traffic(database, files)
            database.executescript(_TABLES)
            fetched = map_in_order(lambda f: folder.fetch(f.path), files, concurrency=_DOWNLOADS)
            with progress_bar("Reading", len(files), "files") as progress, closing(fetched):
                for file, lines in zip(files, fetched, strict=True):
                    with lines:
                        traffic.add(file, lines, span)
                    progress.update()
            if not traffic.count(is_candidate=False):
                if own := traffic.skipped["own"]:
                    log.info(f"Skipped requests of the `decisions` commands: {own:,}.")
                raise nothing
            traffic.join()
            yield traffic
        except sqlite3.OperationalError as error:
            raise LocalError(
                f"cannot keep the requests in a temporary file ({error}); "
                "shorten the span, or point TMPDIR at a larger disk"
            ) from error


def _roles(variants: set[str]) -> tuple[str, str | None]:
    if len(variants) == 1:
        return variants.pop(), None
    if len(variants) > 2 or PRODUCTION not in variants:
        raise BadInputError(
            f"these captures are of {listed(sorted(variants))}; it takes {PRODUCTION!r} and one "
            "candidate, or a single --variant"
        )
    return PRODUCTION, (variants - {PRODUCTION}).pop()
