"""Writes the review sheet, in which a person fills in one column."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from decision_lab.captures.decisions import CapturedQuestion
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.cases.sheet_cases import DETAILS, PICKED, TEXT, to_cell
from decision_lab.evaluation.wording import shortened
from decision_lab.grouping import grouped
from decision_lab.tables.states import LABEL
from decision_lab.tables.writers.sheet import Column, write_sheet

#: The longest question or answer that is shown. These cells are never read back.
_SHOWN_CHARACTERS = 500


@dataclass(frozen=True, kw_only=True, slots=True)
class SheetRow:
    text: str
    asked: CapturedQuestion
    picked: str
    time: str
    answers: Sequence[str]
    """Production's, and then a shadow's."""
    details: str


def write_review_sheet(path: Path, rows: Sequence[SheetRow], *, show_answers: bool) -> None:
    """Rows are grouped by question, so that the person need not switch between them."""
    questions = list(grouped(rows, lambda row: row.asked.identity).values())
    menus = [
        (len(same), list(dict.fromkeys([*same[0].asked.names.values(), OFF_TOPIC])))
        for same in questions
    ]
    columns = [
        Column(TEXT, 80),
        Column("question", 30),
        Column("options", 30),
        Column(LABEL, 24, menus=menus),
        Column(PICKED, 10),
        Column("time", 21),
        *([Column("production", 20), Column("candidate", 20)] if show_answers else []),
        Column(DETAILS, 12, hidden=True),
    ]
    lines = (_cells(row, show_answers) for same in questions for row in same)
    # `to_cell` has made each text safe already, in a way that can be read back.
    write_sheet(path, columns, lines, escape=False)


def _cells(row: SheetRow, show_answers: bool) -> list[str]:
    def shown(text: str) -> str:
        return to_cell(shortened(text, _SHOWN_CHARACTERS))[0]

    question = map(shown, (row.asked.wording, " | ".join(row.asked.names.values())))
    answers = [*map(shown, row.answers), ""][:2] if show_answers else []
    return [row.text, *question, "", row.picked, row.time, *answers, row.details]
