"""Writes Excel workbooks."""

import datetime
import math
from typing import IO, Any

from decision_lab.errors import BadInputError
from decision_lab.tables.writers.extended import ExtendedTable, Rows
from decision_lab.tables.writers.sheet_xml import escaped_for_excel
from decision_lab.tables.writers.values import as_text, kind_of
from decision_lab.tables.writers.workbook_copy import WorkbookCopy

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767


def check_fits_workbook(extended: ExtendedTable) -> None:
    table = extended.table
    width = WorkbookCopy(extended).width if _is_workbook(extended) else extended.width
    characters, row = extended.longest
    for size, limit, what in (
        (len(table.above) + 1 + table.row_count, MAX_ROWS, "rows"),
        (width + len(extended.added), MAX_COLUMNS, "columns"),
        (characters, MAX_CHARACTERS, f"characters in a cell of row {row}"),
    ):
        if size > limit:
            raise BadInputError(
                f"{table.name} would need {size:,} {what}, and xlsx holds {limit:,}; "
                "choose an --out that ends in .csv or .parquet"
            )


def write_workbook(extended: ExtendedTable, rows: Rows, stream: IO[bytes]) -> None:
    if _is_workbook(extended):
        WorkbookCopy(extended).write(rows, stream)
        return
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def write(*cells: Any) -> None:
        sheet.append([None if c in (None, "") else workbook_cell(sheet, c) for c in cells])

    for row in extended.table.above:
        write(*row.cells)
    write(*extended.own_cells(extended.table.header), *extended.added)
    for row, added in rows:
        write(*extended.own_cells(row), *added)
    book.save(stream)


def _is_workbook(extended: ExtendedTable) -> bool:
    return extended.table.kind == "xlsx" and not extended.table.gzipped


def workbook_cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if value is None or value == "":
        return WriteOnlyCell(sheet)
    too_early = isinstance(value, datetime.date) and value.year < 1900
    is_number = not isinstance(value, float) or math.isfinite(value)
    if kind_of(value) is not str and is_number and not too_early:
        return WriteOnlyCell(sheet, value)
    cell: Any = WriteOnlyCell(sheet)
    # Bypass openpyxl's setter, which makes a formula of "=1+1" and cuts long text after escaping.
    cell._value, cell.data_type = escaped_for_excel(as_text(value)), "s"
    return cell
