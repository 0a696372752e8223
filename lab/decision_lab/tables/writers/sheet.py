"""Writes a new sheet for a person to read or fill in, as xlsx, CSV or TSV."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decision_lab.files.io import writing
from decision_lab.tables.writers.delimited import SafeCells, csv_rows
from decision_lab.tables.writers.sheet_xml import letters
from decision_lab.tables.writers.values import as_text
from decision_lab.tables.writers.workbook import workbook_cell


@dataclass(frozen=True)
class Column:
    """Only xlsx keeps more of it than the name."""

    name: str
    width: int
    hidden: bool = False
    menus: Sequence[tuple[int, Sequence[str]]] = ()
    """For a column to fill in: from the top, a number of rows and the options that they offer."""


def write_sheet(
    path: Path, columns: Sequence[Column], rows: Iterable[Sequence[Any]], *, escape: bool = True
) -> None:
    """With `escape`, a CSV has an apostrophe before text that a spreadsheet would change."""
    suffix = path.suffix.lower()
    with writing(path):
        if suffix == ".xlsx":
            _write_workbook(path, columns, rows)
            return
        spell = SafeCells().added if escape else as_text
        with (
            path.open("wb") as stream,
            csv_rows(stream, "\t" if suffix == ".tsv" else ",") as write,
        ):
            write(column.name for column in columns)
            for row in rows:
                write(map(spell, row))


def _write_workbook(path: Path, columns: Sequence[Column], rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    book = Workbook(write_only=True)
    sheet: Any = book.create_sheet("review")
    sheet.freeze_panes = "A2"
    for at, column in enumerate(columns, 1):
        dimensions = sheet.column_dimensions[letters(at)]
        dimensions.width, dimensions.hidden = column.width, column.hidden
        if column.menus:
            _add_menus(book, sheet, letters(at), column.menus)
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)
    header = [workbook_cell(sheet, column.name) for column in columns]
    for cell in header:
        cell.font = bold
    sheet.append(header)
    last = 1
    for row in rows:
        cells = [workbook_cell(sheet, value) for value in row]
        for column, cell in zip(columns, cells, strict=True):
            if not column.hidden:
                cell.alignment = wrapped
            if column.menus:
                cell.number_format = "@"  # so that a label such as 007 or 1-2 stays as it is typed
        sheet.append(cells)
        last += 1
    # With a filter, Excel sorts a hidden column together with the others.
    sheet.auto_filter.ref = f"A1:{letters(len(columns))}{last}"
    book.save(path)


def _add_menus(
    book: Any, sheet: Any, column: str, menus: Sequence[tuple[int, Sequence[str]]]
) -> None:
    from openpyxl.worksheet.datavalidation import DataValidation

    lists = book.create_sheet("options")
    lists.sheet_state, first = "hidden", 2
    for number, (rows, options) in enumerate(menus, 1):
        lists.append([workbook_cell(lists, option) for option in options])
        # Other labels are allowed, since sorting can move a row to another question's menu.
        menu = DataValidation(
            type="list", formula1=f"{lists.title}!$A${number}:${letters(len(options))}${number}"
        )
        menu.add(f"{column}{first}:{column}{first + rows - 1}")
        sheet.data_validations.append(menu)
        first += rows
