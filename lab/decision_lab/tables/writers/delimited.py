"""CSV and TSV, written so that Excel opens them rightly."""

import csv
import io
import re
from collections.abc import Callable
from decimal import Decimal
from typing import IO, Any

from decision_lab.prediction.labelled import LabelledTable, Rows
from decision_lab.progress import log
from decision_lab.tables.values import as_text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠](?![\d.,]*\Z)")  # noqa: RUF001
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}")
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
#: What a spreadsheet takes for a number, a date, a time, an amount or an error.
_CONVERTED = re.compile(rf"(?=.*\d)([\W\d]|{_MONTHS}|[ap]m?|[et])+|#[a-z/0]+[!?]|#n/a", re.I)


def write_delimited(
    labelled: LabelledTable, rows: Rows, stream: IO[bytes], *, tabs: bool = False
) -> None:
    table = labelled.table
    delimiter = "\t" if tabs else (table.delimiter or ",").replace("\t", ",")
    cells = _Cells(decimal_comma=table.delimiter == ";")
    # A cell of a CSV is left as it is. One that was text in another kind of file must stay text.
    own = as_text if table.kind == "delimited" else cells.converted
    # Excel takes a file for UTF-8 only if it has a byte order mark.
    with io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace", newline="") as text:
        write = csv.writer(text, delimiter=delimiter).writerow
        for row in table.above:
            if row.number == 1 and row.cells and as_text(row.cells[0]).lower().startswith("sep="):
                text.write(f"sep={delimiter}\r\n" if delimiter == table.delimiter else "")
            else:
                write(map(own, row.cells))
        write([*map(own, labelled.own_cells(table.header)), *map(cells.added, labelled.added)])
        for row, added in rows:
            if added:
                write([*map(own, labelled.own_cells(row)), *map(cells.added, added)])
            else:
                write([] if list(row.cells) == [""] else map(own, row.cells))


class _Cells:
    def __init__(self, *, decimal_comma: bool) -> None:
        self._point, self._told = "," if decimal_comma else ".", False

    def added(self, cell: Any) -> str:
        if isinstance(cell, float):
            return str(cell).replace(".", self._point)
        return self._text(cell, is_changed_by_spreadsheets)

    def converted(self, cell: Any) -> str:
        return self._text(cell, _FORMULA.match)

    def _text(self, cell: Any, at_risk: Callable[[str], object]) -> str:
        text = as_text(cell)
        if isinstance(cell, int | float | Decimal) or not at_risk(text):
            return text
        if not self._told:
            self._told = True
            log.info(
                f"Text such as {text[:40]!r} gets an apostrophe in front, so that a spreadsheet "
                "keeps it as text. An xlsx, Parquet or JSON Lines file needs none."
            )
        return f"'{text}"


def is_changed_by_spreadsheets(text: str) -> bool:
    if _WHOLE_NUMBER.fullmatch(text):
        return False
    return bool(_FORMULA.match(text) or _CONVERTED.fullmatch(text[:60]))
