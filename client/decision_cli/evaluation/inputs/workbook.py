"""The rows of an Excel workbook."""

import io
import warnings
from pathlib import Path

from decision_cli.common.installed import require
from decision_cli.errors import BadInputError
from decision_cli.evaluation.inputs.columns import HEADER_ROWS, Columns, Row
from decision_cli.evaluation.inputs.labels import folded, listed


def workbook_rows(file: str, columns: Columns, sheet: str | None) -> list[Row]:
    require("reading xlsx", "evaluate", "openpyxl")
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheets = _sheets(file, with_hidden=sheet is not None)
    except Exception as error:  # a damaged workbook raises nearly anything
        raise BadInputError(f"{file} cannot be read as an xlsx workbook: {error}") from error
    names = [name for name in sheets if sheet is None or folded(name) == folded(sheet)]
    if not names:
        raise BadInputError(f"{file} has no sheet {sheet!r}, only {listed(list(sheets))}")
    starts = {name: sheets[name][:HEADER_ROWS] for name in names}
    usable = [name for name in names if any(columns.is_header(row) for _, row in starts[name])]
    if not usable:
        raise columns.not_found(file, (row for start in starts.values() for row in start))
    if len(usable) > 1:
        raise BadInputError(f"{file} has these columns on {listed(usable)}; pick one with --sheet")
    return sheets[usable[0]]


def _sheets(file: str, *, with_hidden: bool) -> dict[str, list[Row]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    book = load_workbook(io.BytesIO(Path(file).read_bytes()), read_only=True, data_only=True)
    sheets: dict[str, list[Row]] = {}
    for sheet in book.worksheets:
        if with_hidden or sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs misstate them
            rows = [[unescape(_text(value)) for value in row] for row in sheet.values]
            width = max(map(len, rows), default=0)
            for row in rows[:HEADER_ROWS]:
                row += [""] * (width - len(row))  # a note beside the table is no stray cell
            sheets[sheet.title] = [(number, row) for number, row in enumerate(rows, 1)]
    return sheets


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = "" if value is None else str(value)
    return text.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
