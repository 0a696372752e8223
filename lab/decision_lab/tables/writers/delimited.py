"""Writes CSV and TSV so that Excel opens them rightly."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import IO, Any

from decision_lab.progress import log
from decision_lab.tables.writers.extended import ExtendedTable, Rows
from decision_lab.tables.writers.values import as_text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠](?![\d.,]*\Z)")  # noqa: RUF001
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}")
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
#: What a spreadsheet takes for a number, a date, a time, an amount or an error.
_CONVERTED = re.compile(rf"(?=.*\d)([\W\d]|{_MONTHS}|[ap]m?|[et])+|#[a-z/0]+[!?]|#n/a", re.I)


def write_delimited(
    extended: ExtendedTable, rows: Rows, stream: IO[bytes], *, tabs: bool = False
) -> None:
    table = extended.table
    delimiter = "\t" if tabs else (table.delimiter or ",").replace("\t", ",")
    cells = SafeCells(decimal_comma=table.delimiter == ";")
    # A cell of a CSV is left as it is. One that was text in another kind of file must stay text.
    own = as_text if table.kind == "delimited" else cells.converted
    with csv_rows(stream, delimiter) as write:
        for row in table.above:
            if row.number > 1 or not as_text(row.cell(0)).lower().startswith("sep="):
                write(map(own, row.cells))
            elif delimiter == table.delimiter:
                write(["sep=", ""])  # Excel's hint, which ends in the delimiter
        write([*map(own, extended.own_cells(table.header)), *map(cells.added, extended.added)])
        for row, added in rows:
            if added:
                write([*map(own, extended.own_cells(row)), *map(cells.added, added)])
            else:
                write([] if list(row.cells) == [""] else map(own, row.cells))


@contextmanager
def csv_rows(stream: IO[bytes], delimiter: str) -> Iterator[Callable[[Iterable[str]], object]]:
    """Gives a function that writes one row."""
    # Excel takes a file for UTF-8 only if it has a byte order mark.
    with io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace", newline="") as text:
        yield csv.writer(text, delimiter=delimiter).writerow


class SafeCells:
    """Spells cells for a CSV, with an apostrophe before text that a spreadsheet would change."""

    def __init__(self, *, decimal_comma: bool = False) -> None:
        self._point, self._told = "," if decimal_comma else ".", False

    def added(self, cell: Any) -> str:
        """For a cell that we add, which must not become a formula, a number or a date."""
        if isinstance(cell, float):
            return str(cell).replace(".", self._point)
        return self._text(cell, is_changed_by_spreadsheets)

    def converted(self, cell: Any) -> str:
        """For a user's cell from another kind of file, which must not become a formula."""
        return self._text(cell, _FORMULA.match)

    def _text(self, cell: Any, at_risk: Callable[[str], object]) -> str:
        text = as_text(cell)
        if isinstance(cell, int | float | Decimal) or not at_risk(text):
            return text
        if not self._told:
            self._told = True
            log.warning(
                f"Text such as {text[:40]!r} gets an apostrophe in front, so that a spreadsheet "
                "keeps it as text. An xlsx, Parquet or JSON Lines file needs none."
            )
        return f"'{text}"


def is_changed_by_spreadsheets(text: str) -> bool:
    if _WHOLE_NUMBER.fullmatch(text):
        return False
    return bool(_FORMULA.match(text) or _CONVERTED.fullmatch(text[:60]))
