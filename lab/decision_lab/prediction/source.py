"""The table that is labelled, as it was when the run began."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from decision_lab.asking.verdicts import Asked
from decision_lab.errors import BadInputError
from decision_lab.tables.cells import is_blank
from decision_lab.tables.header import Wanted
from decision_lab.tables.opening import open_table
from decision_lab.tables.options import TableOptions
from decision_lab.tables.states import StateReader
from decision_lab.tables.table import Row, Table
from decision_lab.tables.values import as_text, kind_of


@dataclass
class Shape:
    """What a writer must know before its first row."""

    width: int
    rows: int = 0
    longest: tuple[int, int] = (0, 0)
    """The most characters in a cell, and that cell's row."""
    kinds: defaultdict[int, set[type]] = field(default_factory=lambda: defaultdict(set))
    """Of each column's values."""

    def include(self, row: Row) -> None:
        self.rows += 1
        for at, cell in enumerate(row.cells):
            if cell is None:
                continue
            if at >= self.width and not is_blank(cell):
                self.width = at + 1
            self.kinds[at].add(kind := kind_of(cell))
            if kind is str and (size := len(as_text(cell))) > self.longest[0]:
                self.longest = (size, row.number)


@dataclass
class SourceTable:
    table: Table
    reader: StateReader
    copy: IO[bytes]
    """The file's bytes."""
    shape: Shape

    def states(self) -> Iterator[tuple[Row, Any]]:
        """Of the rows that have one. Reading them all completes `shape`."""
        self.shape, found = Shape(len(self.table.header.cells)), False
        for row in self.table.rows():
            self.shape.include(row)
            if self.table.is_data(row) and (state := self.reader.state(row)) is not None:
                found = True
                yield row, state
        if not found:
            raise BadInputError(f"{self.table.name} has no row with anything to ask about")


@contextmanager
def open_source(
    name: str, stream: IO[bytes], options: TableOptions, asked: Asked
) -> Iterator[SourceTable]:
    """Works on a copy, since a run takes hours and the file may be saved again meanwhile."""
    with ExitStack() as stack:
        try:
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
        except OSError as error:
            raise BadInputError(f"cannot copy {name} to a temporary file: {error}") from error
        wanted, encoding, sheet = Wanted(options.text_columns), options.encoding, options.sheet
        table = stack.enter_context(
            open_table(name, wanted, encoding=encoding, sheet=sheet, stream=copy)
        )
        reader = StateReader(table, options, without=asked.questions)
        yield SourceTable(table, reader, copy, Shape(len(table.header.cells)))
