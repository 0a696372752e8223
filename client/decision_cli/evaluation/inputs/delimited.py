"""The rows of a CSV or TSV file."""

import csv
import io
import re
from collections.abc import Iterator

from decision_cli.errors import BadInputError
from decision_cli.evaluation.inputs.columns import HEADER_ROWS, Columns, Row

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 2**24


def delimited_rows(text: str, file: str, columns: Columns) -> list[Row]:
    """The separator is the one that makes a header of the named columns, so none is guessed."""
    csv.field_size_limit(_LONGEST_CELL)
    text, seen = text.rstrip("\x1a"), []
    lines = text.split("\n", HEADER_ROWS)[:HEADER_ROWS]
    for separator in _SEPARATORS:
        # Line by line, so that a stray quote in a title cannot swallow the header.
        for above, line in enumerate(lines):
            start = list(_rows(line, file, separator, strict=False))
            if start and columns.is_header(start[0][1]):
                return _all_rows("\n" * above + text.split("\n", above)[-1], file, separator)
            seen += start if above < 6 else []
    raise columns.not_found(file, seen)


def _all_rows(text: str, file: str, separator: str) -> list[Row]:
    try:
        return list(_rows(text, file, separator))
    except BadInputError:
        if separator == "\t" and not re.search(r'""|(^|\t)"[^"\t]*\n', text, re.MULTILINE):
            # Many programs write TSV with no quoting, so that a quote is part of the text.
            return list(enumerate((line.split("\t") for line in text.split("\n")), 1))
    padded_cell = rf'("(?:[^"]|"")*+")[ \xa0]*(?=[{separator}\n]|\Z)'
    return list(_rows(re.sub(padded_cell, r"\1", text), file, separator))


def _rows(text: str, file: str, separator: str, *, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise BadInputError(
            f"{file}, row {number + 1}: a quoted cell does not end properly ({error}); "
            'a quote inside one is written twice, as ""'
        ) from error
