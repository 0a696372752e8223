"""A table with columns to add, and what a writer must know about it before the first row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import IO, Any

from decision_lab.tables.cells import is_blank
from decision_lab.tables.table import Row, Table
from decision_lab.tables.writers.values import as_text, kind_of

#: Each row with its added cells. A blank row has none.
Rows = Iterator[tuple[Row, list[Any]]]


class ExtendedTable:
    """Call `measure` for every row before the table is written."""

    def __init__(self, table: Table, added: Mapping[str, type], original: IO[bytes]) -> None:
        self.table = table
        self.added = added
        """Each added column's name and type."""
        self.original = original
        """The bytes of the table's file. Rows and data frames have none."""
        self.width = len(table.header.cells)
        self.longest = (0, 0)
        """The most characters in a cell, and that cell's row."""
        self.kinds: defaultdict[int, set[type]] = defaultdict(set)
        """The types of each column's values."""

    def measure(self, row: Row) -> None:
        for at, cell in enumerate(row.cells):
            if cell is None:
                continue
            if at >= self.width and not is_blank(cell):
                self.width = at + 1
            self.kinds[at].add(kind := kind_of(cell))
            if kind is str and (size := len(as_text(cell))) > self.longest[0]:
                self.longest = (size, row.number)

    def own_cells(self, row: Row) -> list[Any]:
        """Padded to the table's width, so that the added cells line up."""
        return [*row.cells[: self.width], *[None] * (self.width - len(row.cells))]

    def field_names(self) -> list[str]:
        """A distinct name for every column. An empty or repeated one gets its position."""
        given = [as_text(cell) for cell in self.own_cells(self.table.header)]
        taken, names = {*given, *self.added}, dict[str, None]()
        for at, name in enumerate(given, 1):
            if not name or name in names:
                stem = f"{name or 'column'}_"
                name = next(free for n in count(at) if (free := f"{stem}{n}") not in taken)
                taken.add(name)
            names[name] = None
        return [*names, *self.added]
