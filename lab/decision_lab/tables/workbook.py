"""Reads Excel workbooks."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from decision_lab.errors import BadInputError
from decision_lab.installed import require
from decision_lab.progress import log
from decision_lab.tables.header import HEADER_ROWS, Wanted
from decision_lab.tables.names import folded, listed
from decision_lab.tables.table import Row, Table

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def workbook_table(name: str, data: IO[bytes], wanted: Wanted, sheet: str | None) -> Table:
    """The named sheet, or else the one visible sheet that has the wanted columns."""
    require("reading xlsx", "evaluate", "python_calamine")
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with _reading(name):
        book = CalamineWorkbook.from_filelike(data)
    titles = [
        each.name
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet
        and (sheet or each.visible == SheetVisibleEnum.Visible)
    ]
    if not (chosen := [title for title in titles if not sheet or folded(title) == folded(sheet)]):
        raise BadInputError(f"{name} has no sheet {sheet!r}, only {listed(titles)}")
    tables, seen, unreadable = [], [], []
    for title in chosen:
        try:
            with _reading(f"{name}, sheet {title!r},"):
                cells = book.get_sheet_by_name(title, load_merged_cells=False)
        except BadInputError as error:  # as when a stray cell in the far corner makes it too large
            unreadable.append(error)
            continue
        seen += (start := list(islice(_rows(cells), HEADER_ROWS)))
        if header := wanted.header_in(start):
            tables.append(_table(name, cells, header, start[: header.number - 1]))
    if not tables:
        raise unreadable[0] if unreadable else wanted.not_found(name, seen)
    for problem in unreadable:
        log.warning(f"{problem}. That sheet is left out.")
    if len(tables) > 1:
        several = listed([str(table.sheet) for table in tables])
        raise BadInputError(f"{name} has these columns on {several}; pick one with --sheet")
    return tables[0]


def _table(name: str, sheet: "CalamineSheet", header: Row, above: list[Row]) -> Table:
    last_row = sheet.end[0] + 1 if sheet.end else 0
    return Table(
        name=name,
        kind="xlsx",
        header=header,
        rows=lambda: islice(_rows(sheet), header.number, None),
        row_count=last_row - header.number,
        above=above,
        sheet=sheet.name,
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in calamine's Rust code is no Exception
        raise BadInputError(f"{name} cannot be read as an xlsx workbook: {error}") from error


def _rows(sheet: "CalamineSheet") -> Iterator[Row]:
    """From cell A1, each up to its last cell that holds anything."""
    empty_columns = [None] * (sheet.start[1] if sheet.start else 0)  # which calamine skips
    for number, values in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
        cells = [*empty_columns, *values]
        while cells and cells[-1] is None:
            cells.pop()
        yield Row(number, [_cell(value) for value in cells])


def _cell(value: Any) -> Any:
    """Excel has one type for numbers and one for dates, whatever a cell shows."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return getattr(value, "value", value)  # an error, such as #N/A, gives its text
