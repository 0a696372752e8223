"""Writes the review sheet, in which a person fills in one column."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decision_lab.captures.decisions import CapturedQuestion
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.cases.sheet_cases import DETAILS, PICKED, TEXT
from decision_lab.cases.sheet_text import to_cell
from decision_lab.evaluation.wording import shortened
from decision_lab.grouping import grouped
from decision_lab.tables.states import LABEL
from decision_lab.tables.writers.sheet_xml import letters
from decision_lab.tables.writers.workbook import workbook_cell

#: Each column's name and width.
_COLUMNS = {TEXT: 80, "question": 30, "options": 30, LABEL: 24, PICKED: 10, "time": 21}
_ANSWER_COLUMNS = {"production": 20, "candidate": 20}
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


def write_sheet(path: Path, rows: Sequence[SheetRow], *, show_answers: bool) -> None:
    """Rows are grouped by question, so that the person need not switch between them."""
    questions = list(grouped(rows, lambda row: row.asked.identity).values())
    widths = _COLUMNS | (_ANSWER_COLUMNS if show_answers else {}) | {DETAILS: 12}
    lines = (_cells(row, show_answers) for same in questions for row in same)
    if path.suffix.lower() == ".xlsx":
        _write_workbook(path, widths, lines, questions)
        return
    # Excel takes a file for UTF-8 only if it has a byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(widths)
        writer.writerows(lines)


def _cells(row: SheetRow, show_answers: bool) -> list[str]:
    def shown(text: str) -> str:
        return to_cell(shortened(text, _SHOWN_CHARACTERS))[0]

    question = map(shown, (row.asked.wording, " | ".join(row.asked.names.values())))
    answers = [*map(shown, row.answers), ""][:2] if show_answers else []
    return [row.text, *question, "", row.picked, row.time, *answers, row.details]


def _write_workbook(
    path: Path,
    widths: dict[str, int],
    lines: Iterator[list[str]],
    questions: Sequence[Sequence[SheetRow]],
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook(write_only=True)
    sheet: Any = book.create_sheet("review")
    menus: Any = book.create_sheet("options")
    menus.sheet_state, sheet.freeze_panes = "hidden", "A2"
    for at, (name, width) in enumerate(widths.items(), 1):
        column = sheet.column_dimensions[letters(at)]
        column.width, column.hidden = width, name == DETAILS
    label, first = letters(list(widths).index(LABEL) + 1), 2
    # With this, Excel sorts the hidden column together with the others.
    sheet.auto_filter.ref = f"A1:{letters(len(widths))}{1 + sum(map(len, questions))}"
    for number, rows in enumerate(questions, 1):
        names = dict.fromkeys([*rows[0].asked.names.values(), OFF_TOPIC])
        menus.append([workbook_cell(menus, name) for name in names])
        # Other labels are allowed, since sorting can move a row to another question's menu.
        menu = DataValidation(
            type="list", formula1=f"options!$A${number}:${letters(len(names))}${number}"
        )
        menu.add(f"{label}{first}:{label}{first + len(rows) - 1}")
        sheet.data_validations.append(menu)
        first += len(rows)
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)
    header = [workbook_cell(sheet, name) for name in widths]
    for cell in header:
        cell.font = bold
    sheet.append(header)
    for line in lines:
        cells = [workbook_cell(sheet, text) or WriteOnlyCell(sheet) for text in line]
        for cell in cells[:-1]:
            cell.alignment = wrapped
        # So that a label such as 007 or 1-2 stays as it is typed.
        cells[list(widths).index(LABEL)].number_format = "@"
        sheet.append(cells)
    book.save(path)
