"""CSV and TSV files."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import IO

from decision_lab.errors import BadInputError
from decision_lab.progress import log
from decision_lab.tables.cells import is_blank
from decision_lab.tables.header import HEADER_ROWS, Wanted
from decision_lab.tables.table import Row, Table

_DELIMITERS = ",;\t|"
_LONGEST_ROW = 2**24
_OPENING_QUOTE = re.compile(r' *"')
_QUOTED_TEXT = re.compile(r'(?:[^"]++|"")*+')
#: A doubled quote, or a quoted cell that goes on in the next line.
_SIGN_OF_QUOTING = re.compile(r'""|(^|\t)"[^"\t]*$')


class _BadQuoteError(BadInputError):
    pass


def delimited_table(name: str, text: IO[str], wanted: Wanted) -> Table:
    """Reads the file once through, so that a bad row is refused before any work is done."""
    delimiter, header, above = _layout(name, list(islice(_lines(name, text), HEADER_ROWS)), wanted)

    def body() -> Iterator[str]:
        return islice(_lines(name, text), header.number, None)

    rows: Callable[[], Iterator[Row]]
    try:
        rows = lambda: _quoted_rows(name, body(), delimiter, header)  # noqa: E731
        count = _checked_count(name, rows(), header)
    except _BadQuoteError:
        if delimiter != "\t" or any(map(_SIGN_OF_QUOTING.search, body())):
            raise
        # Many programs write TSV with no quoting, so that a quote is part of the text.
        rows = lambda: _plain_rows(body(), header)  # noqa: E731
        count = _checked_count(name, rows(), header)
        log.info(f"{name} does not quote its cells, so each line is read as one row")
    return Table(
        name=name,
        kind="delimited",
        header=header,
        rows=rows,
        row_count=count,
        above=above,
        delimiter=delimiter,
    )


def _lines(name: str, text: IO[str]) -> Iterator[str]:
    text.seek(0)
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_ROW), ""), 1):
        if len(line) == _LONGEST_ROW:
            raise BadInputError(f"{name}, line {number}: it is over {_LONGEST_ROW:,} characters")
        # Files that were joined keep their byte order marks, and DOS marked the end.
        if line := line.lstrip("\ufeff").rstrip("\x1a"):
            yield line


def _layout(name: str, lines: list[str], wanted: Wanted) -> tuple[str, Row, list[Row]]:
    """The delimiter is the one that makes a header of the wanted columns, so none is guessed."""
    is_tsv = name.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
    layouts, seen = [], []
    for delimiter in "\t" * is_tsv + _DELIMITERS:
        # Line by line, so that a stray quote in a title cannot swallow the header.
        rows = [Row(at, _cells_alone(line, delimiter)) for at, line in enumerate(lines, 1)]
        seen += rows[:6]
        if header := wanted.header_in([row for row in rows if not _is_hint(lines, row)]):
            layouts.append((delimiter, header, rows[: header.number - 1]))
    if not layouts:
        raise wanted.not_found(name, seen)
    if wanted.all_of or wanted.one_of:
        return min(layouts, key=lambda layout: (layout[1].number, -len(layout[1].cells)))
    return max(layouts, key=lambda layout: len(layout[1].cells))


def _is_hint(lines: list[str], row: Row) -> bool:
    return row.number == 1 and lines[0].lower().startswith("sep=")


def _cells_alone(line: str, delimiter: str) -> list[str]:
    try:
        return _cells([line], iter(()), delimiter)
    except ValueError:
        return _split(line, delimiter)


def _checked_count(name: str, rows: Iterator[Row], header: Row) -> int:
    width, count = len(header.cells), 0
    for row in rows:
        count += 1
        if len(row.cells) > width and not all(map(is_blank, row.cells[width:])):
            raise BadInputError(
                f"{name}, row {row.number}: it has {len(row.cells)} cells, and the header has "
                f"{width}; put quotes around text that holds the separator"
            )
    return count


def _plain_rows(lines: Iterator[str], header: Row) -> Iterator[Row]:
    for number, line in enumerate(lines, header.number + 1):
        yield Row(number, _split(line, "\t"))


def _quoted_rows(name: str, lines: Iterator[str], delimiter: str, header: Row) -> Iterator[Row]:
    tabs = len(header.cells) - 1 if delimiter == "\t" else 0
    for number, line in enumerate(lines, header.number + 1):
        try:
            cells = _cells(taken := [line], lines, delimiter)
            if tabs and len(taken) > 1 and line.count("\t") == tabs == taken[-1].count("\t"):
                raise ValueError("it takes in lines that look like whole rows")
        except ValueError as error:
            raise _BadQuoteError(
                f"{name}, row {number}: a quoted cell does not end properly ({error}); "
                'put quotes around the text, and write each quote inside it as ""'
            ) from error
        yield Row(number, cells)


def _cells(taken: list[str], more: Iterator[str], delimiter: str) -> list[str]:
    """Of the row that starts with the line in `taken`, to which further lines are added.

    The csv module cannot allow spaces around a quoted cell and also keep those of other cells.
    """
    line, at, cells = taken[0], 0, []
    if '"' not in line:
        return _split(line, delimiter)
    while True:
        if opening := _OPENING_QUOTE.match(line, at):
            cell, at = _quoted_cell(taken, opening.end(), more)
            line = taken[-1]
            if not (closing := _closing_quote(delimiter).match(line, at)):
                raise ValueError("text follows its closing quote")
            cells.append(cell)
            if not closing[1]:
                return cells
            at = closing.end()
        elif (end := line.find(delimiter, at)) >= 0:
            cells.append(line[at:end])
            at = end + 1
        else:
            return [*cells, line[at:].rstrip("\r\n")]


def _quoted_cell(taken: list[str], at: int, more: Iterator[str]) -> tuple[str, int]:
    """With the place of its closing quote, in the last line taken."""
    parts, size = [], 0
    while text := _QUOTED_TEXT.match(taken[-1], at):
        parts.append(text[0])
        if text.end() < len(taken[-1]):
            return "".join(parts).replace('""', '"'), text.end()
        if (size := size + len(text[0])) > _LONGEST_ROW or (line := next(more, None)) is None:
            break
        taken.append(line)
        at = 0
    raise ValueError("it has no closing quote")


@cache
def _closing_quote(delimiter: str) -> re.Pattern[str]:
    return re.compile(rf'"[ \xa0]*(?:([{delimiter}])|[\r\n]*\Z)')


def _split(line: str, delimiter: str) -> list[str]:
    return line.rstrip("\r\n").split(delimiter)
