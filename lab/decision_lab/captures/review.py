"""The review sheet: the captured cases that a person should label, by filling in one column."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from decision_client import Answer
from decision_lab.asking.answers import stored_fields
from decision_lab.captures.comparison import SIDES
from decision_lab.captures.decisions import (
    CapturedQuestion,
    UnusableError,
    read_request,
    was_flagged,
)
from decision_lab.captures.records import Record
from decision_lab.captures.span import stamp
from decision_lab.captures.traffic import Exchange, Traffic
from decision_lab.cases.case import DISPUTED, FLAGGED, OFF_TOPIC, RANDOM, digest
from decision_lab.cases.sheet_cases import DETAILS, PICKED, TEXT, VERSION, spreadsheet_safe, to_cell
from decision_lab.evaluation.wording import shortened
from decision_lab.grouping import grouped
from decision_lab.tables.states import LABEL
from decision_lab.tables.writers.sheet import Column, write_sheet

#: The longest question or answer that is shown. These cells are never read back.
_SHOWN_CHARACTERS = 500


class ReviewSheet:
    """`quotas` is the most that it takes of each kind: rows, or random requests or their share."""

    def __init__(self, quotas: Mapping[str, int | float], longest_cell: float) -> None:
        self._quotas, self._longest_cell = quotas, longest_cell
        self.rows: list[tuple[CapturedQuestion, dict[str, str]]] = []
        self.found: Counter[str] = Counter()
        """How many decisions of each kind there were to choose from."""
        self.taken: Counter[str] = Counter()
        self._drawn = 0
        self._seen: set[str] = set()

    def choose(self, traffic: Traffic) -> None:
        """The random sample is drawn first, so that it does not depend on which cases are hard."""
        for exchange in traffic.shuffled():
            with traffic.skipping_unusable():
                self._consider(exchange)

    def write(self, path: Path, *, show_answers: bool) -> None:
        """Rows are grouped by question, so that the person need not switch between them."""
        questions = grouped(self.rows, lambda row: row[0].identity).values()
        menus = [(len(same), _menu(same[0][0])) for same in questions]
        columns = [
            Column(TEXT, 80),
            Column("question", 30),
            Column("options", 30),
            Column(LABEL, 24, menus=menus),
            Column(PICKED, 10),
            Column("time", 21),
            *([Column(side, 20) for side in SIDES] if show_answers else []),
            Column(DETAILS, 12, hidden=True),
        ]
        rows = (cells for same in questions for _, cells in same)
        lines = ([cells.get(column.name, "") for column in columns] for cells in rows)
        # `to_cell` has made each text safe already, in a way that can be read back.
        write_sheet(path, columns, lines, escape=False)

    def _consider(self, exchange: Exchange) -> None:
        record, copy = exchange.production, exchange.candidate
        assert record is not None
        request = read_request(record, copy)
        sides = [request.read_reply(record.reply).answers]
        if request.has_images:
            raise UnusableError("with images")
        with suppress(UnusableError):
            sides += [request.read_reply(copy.reply).answers] if copy else []
        wanted = self._quotas[RANDOM]
        is_drawn = exchange.draw < wanted if isinstance(wanted, float) else self._drawn < wanted
        for asked, *answers in zip(request.questions, *sides, strict=True):
            self.found.update([RANDOM, *(reasons := list(_reasons(asked, answers)))])
            still_wanted = (r for r in reasons if self.taken[r] < self._quotas[r])
            if not (reason := RANDOM if is_drawn else next(still_wanted, None)):
                continue
            case = digest([request.state, asked.question])
            # Duplicates are kept only in the random sample, which must resemble the traffic.
            if is_drawn or case not in self._seen:
                self._take(asked, _cells(record, request.state, asked, answers), reason)
                self._seen.add(case)
        self._drawn += is_drawn

    def _take(self, asked: CapturedQuestion, cells: dict[str, str], reason: str) -> None:
        # Excel counts a character beyond the first 65,536 as two.
        longest = max(len(cells[name].encode("utf-16-le")) for name in (TEXT, DETAILS)) / 2
        if longest > self._longest_cell:
            raise UnusableError("too long for xlsx")
        self.rows.append((asked, cells | {PICKED: reason}))
        self.taken[reason] += 1


def _reasons(asked: CapturedQuestion, answers: Sequence[Answer]) -> Iterator[str]:
    if len(set(map(asked.chosen, answers))) > 1:
        yield DISPUTED
    if any(map(was_flagged, answers)):
        yield FLAGGED


def _cells(
    record: Record, state: object, asked: CapturedQuestion, answers: Sequence[Answer]
) -> dict[str, str]:
    """By column. `answers` are production's, and then a shadow's."""
    text, form = to_cell(state)
    details = {
        "version": VERSION,
        "id": record.event_id,
        "key": asked.key,
        "question": asked.question,
        "form": form,
        "state_hash": digest(state),
        "answer": stored_fields(answers[0]),
    }
    return {
        TEXT: text,
        "question": _shown(asked.wording),
        "options": _shown(" | ".join(asked.names.values())),
        "time": stamp(record.time),
        **{side: _shown(asked.chosen(each)) for side, each in zip(SIDES, answers, strict=False)},
        DETAILS: spreadsheet_safe(json.dumps(details, separators=(",", ":"))),
    }


def _shown(text: str) -> str:
    return to_cell(shortened(text, _SHOWN_CHARACTERS))[0]


def _menu(asked: CapturedQuestion) -> list[str]:
    return list(dict.fromkeys([*asked.names.values(), OFF_TOPIC]))
