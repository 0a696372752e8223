"""Excel workbooks."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from decision_lab.errors import BadInputError
from decision_lab.installed import require
from decision_lab.tables.header import HEADER_ROWS, Wanted
from decision_lab.tables.names import folded, listed
from decision_lab.tables.table import Row, Table

_BATCH_ROWS = 200


def workbook_table(name: str, data: IO[bytes], wanted: Wanted, sheet: str | None) -> Table:
    require("reading xlsx", "evaluate", "openpyxl")
    from openpyxl import load_workbook

    with _reading(name):
        book = load_workbook(data, read_only=True, data_only=True)
        sheets = {s.title: s for s in book.worksheets if sheet or s.sheet_state == "visible"}
        claimed_rows = {title: found.max_row or 0 for title, found in sheets.items()}
    titles = [title for title in sheets if sheet is None or folded(title) == folded(sheet)]
    if not titles:
        raise BadInputError(f"{name} has no sheet {sheet!r}, only {listed(list(sheets))}")
    starts = {title: list(islice(_rows(name, sheets[title]), HEADER_ROWS)) for title in titles}
    headers = {title: row for title in titles if (row := wanted.header_in(starts[title]))}
    if not headers:
        raise wanted.not_found(name, (row for start in starts.values() for row in start))
    if len(headers) > 1:
        raise BadInputError(
            f"{name} has these columns on {listed(list(headers))}; pick one with --sheet"
        )
    [(title, header)] = headers.items()
    return Table(
        name=name,
        kind="xlsx",
        header=header,
        rows=lambda: islice(_rows(name, sheets[title]), header.number, None),
        row_count=max(claimed_rows[title], len(starts[title])) - header.number,
        above=starts[title][: header.number - 1],
        sheet=title,
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            yield
    except MemoryError:
        raise
    except Exception as error:  # a damaged workbook raises nearly anything
        raise BadInputError(f"{name} cannot be read as an xlsx workbook: {error}") from error


def _rows(name: str, sheet: Any) -> Iterator[Row]:
    """Up to the last one that holds anything, since formatting can reach the sheet's end."""
    sheet.reset_dimensions()  # some programs misstate them
    numbered, last = enumerate(map(_cells, sheet.values), 1), 0
    while True:
        with _reading(name):
            batch = list(islice(numbered, _BATCH_ROWS))
        if not batch:
            return
        for number, cells in batch:
            if cells:
                yield from (Row(blank, ()) for blank in range(last + 1, number))
                yield Row(last := number, cells)


def _cells(values: Sequence[Any]) -> list[Any]:
    """Up to the last one that holds anything, without a step for each of 16,384 columns."""
    from openpyxl.utils.escape import unescape

    cells: list[Any] = []
    filled = len(values) - values.count(None)
    while filled:
        value = values[len(cells)]
        cells.append(unescape(value) if isinstance(value, str) else value)
        filled -= value is not None
    return cells
