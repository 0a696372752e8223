"""An open table, whichever kind of file it is in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from decision_lab.errors import BadInputError
from decision_lab.tables.cells import cell_text, is_blank
from decision_lab.tables.names import column_key, tidy


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """As a spreadsheet shows it. In JSON, the line on which the record starts."""
    cells: Sequence[Any]
    """As the file has them. There may be fewer or more than the header has."""
    record: Mapping[str, Any] | None = None
    """The object itself, if the row is one."""

    def cell(self, column: int) -> Any:
        return self.cells[column] if column < len(self.cells) else None


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    kind: Literal["delimited", "xlsx", "parquet", "jsonl", "python"]
    header: Row
    rows: Callable[[], Iterator[Row]]
    """Streams the rows below the header, blank ones too. A new call ends the previous one."""
    row_count: int
    above: Sequence[Row] = ()
    """Titles and blank rows above the header."""
    delimiter: str | None = None
    encoding: str | None = None
    gzipped: bool = False
    sheet: str | None = None
    schema: Any = None
    """Of a Parquet file, as pyarrow gives it."""
    holds_requests: bool = False
    """Whether it is JSON whose records have their own questions."""

    @property
    def columns(self) -> list[str]:
        return [tidy(cell_text(cell)) for cell in self.header.cells]

    def find(self, name: str) -> int | None:
        """Where the column of this name is. Letter case and spaces do not count."""
        key = column_key(name)
        found = [at for at, column in enumerate(self.columns) if column_key(column) == key]
        if len(found) > 1:
            raise BadInputError(f"{self.place(self.header)}: two columns are called {name!r}")
        return found[0] if found else None

    def is_data(self, row: Row) -> bool:
        """False for a blank row, and for a repeat of the header, as in files that were joined."""
        if all(map(is_blank, row.cells)):
            return False
        named = [(at, name) for at, name in enumerate(self.header.cells) if not is_blank(name)]
        # In a table of one column, the header's word may be a text.
        return len(named) < 2 or not all(
            isinstance(cell := row.cell(at), str) and column_key(cell) == column_key(str(name))
            for at, name in named
        )

    @property
    def counted_as(self) -> str:
        return "line" if self.kind == "jsonl" else "row"

    def place(self, row: Row) -> str:
        return f"{self.name}, {self.counted_as} {row.number}"
