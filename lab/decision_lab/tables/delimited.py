"""Reads CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from typing import IO

from decision_lab.errors import BadInputError
from decision_lab.progress import log
from decision_lab.tables.cells import is_blank
from decision_lab.tables.header import HEADER_ROWS, Wanted
from decision_lab.tables.table import Row, Table

_DELIMITERS = ",;\t|"
_LONGEST_LINE = 2**24
_SPACES_AFTER_QUOTE = re.compile(r'"[ \xa0]++(?=[,;\t|\r\n]|\Z)')
#: A doubled quote, or a quoted cell that goes on in the next line.
_SIGN_OF_QUOTING = re.compile(r'""|(^|\t)"[^"\t]*$')


class _BadQuoteError(BadInputError):
    pass


def delimited_table(name: str, text: IO[str], wanted: Wanted) -> Table:
    """Reads the file once through, so that a bad row is refused before any work is done."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    delimiter, header, above = _layout(name, list(islice(_lines(name, text), HEADER_ROWS)), wanted)

    def body() -> Iterator[str]:
        return islice(_lines(name, text), header.number, None)

    def quoted_rows() -> Iterator[Row]:
        return _quoted_rows(name, body(), delimiter, header)

    def plain_rows() -> Iterator[Row]:
        return map(Row, count(header.number + 1), (_split(line, "\t") for line in body()))

    rows = quoted_rows
    try:
        row_count = _checked_count(name, rows(), header)
    except _BadQuoteError:
        if delimiter != "\t" or any(map(_SIGN_OF_QUOTING.search, body())):
            raise
        # Many programs write TSV with no quoting, so that a quote is part of the text.
        rows = plain_rows
        row_count = _checked_count(name, rows(), header)
        log.warning(f"{name} does not quote its cells, so each line is read as one row")
    return Table(
        name=name,
        kind="delimited",
        header=header,
        rows=rows,
        row_count=row_count,
        above=above,
        delimiter=delimiter,
    )


def _lines(name: str, text: IO[str]) -> Iterator[str]:
    text.seek(0)
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
        if len(line) == _LONGEST_LINE:
            raise BadInputError(f"{name}, line {number}: it is over {_LONGEST_LINE:,} characters")
        if line := line.rstrip("\x1a"):  # DOS marked the end of a file
            yield line


def _layout(name: str, lines: list[str], wanted: Wanted) -> tuple[str, Row, list[Row]]:
    """The delimiter, the header and the rows above it.

    The delimiter is the one that makes a header of the wanted columns, so none is guessed.
    """
    is_tsv = name.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
    has_hint = bool(lines) and lines[0].lower().startswith("sep=")  # Excel's, which is no header
    layouts, seen = [], []
    for delimiter in f"\t{_DELIMITERS}" if is_tsv else _DELIMITERS:
        # Line by line, so that a stray quote in a title cannot swallow the header.
        rows = [Row(at, _cells_of_line(line, delimiter)) for at, line in enumerate(lines, 1)]
        seen += rows[:6]
        if header := wanted.header_in(rows[1:] if has_hint else rows):
            layouts.append((delimiter, header, rows[: header.number - 1]))
    if not layouts:
        raise wanted.not_found(name, seen)
    if wanted.all_of or wanted.one_of:
        return min(layouts, key=lambda layout: (layout[1].number, -len(layout[1].cells)))
    return max(layouts, key=lambda layout: len(layout[1].cells))


def _cells_of_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(_parse(iter([line]), delimiter))[0]
    except csv.Error:
        return _split(line, delimiter)


def _checked_count(name: str, rows: Iterator[Row], header: Row) -> int:
    width, total = len(header.cells), 0
    for row in rows:
        total += 1
        if len(row.cells) > width and not all(map(is_blank, row.cells[width:])):
            raise BadInputError(
                f"{name}, row {row.number}: it has {len(row.cells)} cells, and the header has "
                f"{width}; put quotes around text that holds the separator"
            )
    return total


def _quoted_rows(name: str, lines: Iterator[str], delimiter: str, header: Row) -> Iterator[Row]:
    tabs = len(header.cells) - 1 if delimiter == "\t" else 0
    number = header.number + 1
    try:
        for cells, (first, *more) in _parse(lines, delimiter):
            if tabs and more and first.count("\t") == tabs == more[-1].count("\t"):
                raise csv.Error("it takes in lines that look like whole rows")
            yield Row(number, cells)
            number += 1
    except csv.Error as error:
        raise _BadQuoteError(
            f"{name}, row {number}: a quoted cell does not end properly ({error}); "
            'put quotes around the text, and write each quote inside it as ""'
        ) from error


def _parse(lines: Iterator[str], delimiter: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's cells, and the lines that it spans.

    People put spaces around quoted cells. No one dialect allows those, refuses a stray quote and
    keeps the spaces of unquoted cells, so each of the three has its own reader.
    """
    spanned: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            # Files that were joined keep their byte order marks, at the start of a row.
            spanned.append(line if spanned else line.lstrip("\ufeff"))
            yield spanned[-1]

    reader = partial(csv.reader, delimiter=delimiter)
    for cells in reader(recorded(), skipinitialspace=True):
        if '"' not in spanned[0]:
            yield _split(spanned[0], delimiter), spanned
        else:
            unpadded = (_SPACES_AFTER_QUOTE.sub('"', line) for line in spanned)
            next(reader(unpadded, skipinitialspace=True, strict=True))
            spaced = next(reader(spanned))
            is_same = [cell.strip() for cell in spaced] == [cell.strip() for cell in cells]
            yield spaced if is_same else cells, spanned
        spanned = []


def _split(line: str, delimiter: str) -> list[str]:
    return line.lstrip("\ufeff").rstrip("\r\n").split(delimiter)
