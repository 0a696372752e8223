"""Chooses the captured cases that a person should label."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from decision_client import Answer
from decision_lab.asking.answers import stored_fields
from decision_lab.captures.decisions import (
    CapturedQuestion,
    CapturedRequest,
    UnusableError,
    read_request,
    was_flagged,
)
from decision_lab.captures.records import Record
from decision_lab.captures.sheet import SheetRow
from decision_lab.captures.span import stamp
from decision_lab.captures.traffic import Exchange, Traffic
from decision_lab.cases.case import DISPUTED, FLAGGED, RANDOM, digest
from decision_lab.cases.sheet_cases import VERSION, spreadsheet_safe, to_cell


@dataclass(frozen=True, kw_only=True)
class Quotas:
    """The most that a sheet takes of each kind of case."""

    random: int | float
    """A number of requests, or a share of them."""
    flagged: int
    disputed: int


@dataclass
class Selection:
    """The rows of a review sheet."""

    quotas: Quotas
    longest_cell: float
    rows: list[SheetRow] = field(default_factory=list)
    found: Counter[str] = field(default_factory=Counter)
    """How many decisions of each kind there were to choose from."""
    taken: Counter[str] = field(default_factory=Counter)
    _drawn: int = 0
    _seen: set[str] = field(default_factory=set)

    def choose(self, traffic: Traffic) -> None:
        """The random sample is drawn first, so that it does not depend on which cases are hard."""
        for exchange in traffic.shuffled():
            try:
                self._consider(exchange)
            except UnusableError as reason:
                traffic.skipped[str(reason)] += 1

    def _consider(self, exchange: Exchange) -> None:
        record, copy = exchange.production, exchange.candidate
        assert record is not None
        request = read_request(record, copy)
        sides = [request.read_reply(record.reply).answers]
        if request.has_images:
            raise UnusableError("with images")
        with suppress(UnusableError):
            sides += [request.read_reply(copy.reply).answers] if copy else []
        wanted = self.quotas.random
        is_drawn = exchange.draw < wanted if isinstance(wanted, float) else self._drawn < wanted
        for asked, *answers in zip(request.questions, *sides, strict=True):
            self.found.update([RANDOM, *(reasons := list(_reasons(asked, answers)))])
            still_wanted = (r for r in reasons if self.taken[r] < getattr(self.quotas, r))
            if not (reason := RANDOM if is_drawn else next(still_wanted, None)):
                continue
            case = digest([request.state, asked.question])
            # Duplicates are kept only in the random sample, which must resemble the traffic.
            if is_drawn or case not in self._seen:
                self._take(_row(record, request, asked, answers, reason))
                self._seen.add(case)
        self._drawn += is_drawn

    def _take(self, row: SheetRow) -> None:
        # Excel counts a character beyond the first 65,536 as two.
        if max(len(text.encode("utf-16-le")) for text in (row.text, row.details)) > (
            2 * self.longest_cell
        ):
            raise UnusableError("too long for xlsx")
        self.rows.append(row)
        self.taken[row.picked] += 1


def _reasons(asked: CapturedQuestion, answers: Sequence[Answer]) -> Iterator[str]:
    if len(set(map(asked.chosen, answers))) > 1:
        yield DISPUTED
    if any(map(was_flagged, answers)):
        yield FLAGGED


def _row(
    record: Record,
    request: CapturedRequest,
    asked: CapturedQuestion,
    answers: Sequence[Answer],
    reason: str,
) -> SheetRow:
    text, form = to_cell(request.state)
    details = {
        "version": VERSION,
        "id": record.event_id,
        "key": asked.key,
        "question": asked.question,
        "form": form,
        "state_hash": digest(request.state),
        "answer": stored_fields(answers[0]),
    }
    return SheetRow(
        text=text,
        asked=asked,
        picked=reason,
        time=stamp(record.time),
        answers=list(map(asked.chosen, answers)),
        details=spreadsheet_safe(json.dumps(details, separators=(",", ":"))),
    )
