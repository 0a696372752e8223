"""Recognises a table's header, below any titles and notes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from decision_lab.errors import BadInputError
from decision_lab.tables.cells import cell_text, cell_value, is_blank
from decision_lab.tables.names import column_key, listed, tidy
from decision_lab.tables.table import Row

#: How far down a header is looked for.
HEADER_ROWS = 50


@dataclass(frozen=True)
class Wanted:
    """The columns that a command needs. The header is the first row that names them."""

    all_of: Sequence[str] = ()
    one_of: Sequence[str] = ()
    flags: str = "--text-column"
    """The flags that the error suggests when the columns are missing."""
    or_else: Sequence[Sequence[str]] = ()
    """Other sets of columns that are accepted in their place, such as a review sheet's."""

    def named_in(self, cells: Sequence[Any]) -> bool:
        names = {column_key(cell_text(cell)) for cell in cells if not is_blank(cell)}
        if any(names.issuperset(map(column_key, other)) for other in self.or_else):
            return True
        return all(column_key(name) in names for name in self.all_of) and (
            not self.one_of or any(column_key(name) in names for name in self.one_of)
        )

    def header_in(self, rows: Sequence[Row]) -> Row | None:
        if self.all_of or self.one_of:
            return next((row for row in rows if self.named_in(row.cells)), None)
        # With no name to go by, it is the first row of words that spans most of the table.
        widest = max((len(_filled(row)) for row in rows), default=0)
        first = next((row for row in rows if 2 * len(_filled(row)) > widest), None)
        is_words = first and any(isinstance(cell_value(cell), str) for cell in first.cells)
        return first if is_words else None

    def not_found(self, file: str, rows: Iterable[Row]) -> BadInputError:
        widest: list[str] = max(map(_filled, rows), key=len, default=[])
        found = f"(found: {listed(widest) or 'nothing'})"
        names = [*map(repr, self.all_of), " or ".join(map(repr, self.one_of))]
        if not (wanted := " and ".join(filter(None, names))):
            return BadInputError(f"{file} has no header that names its columns {found}")
        columns, them = ("columns", "them") if " and " in wanted else ("column", "it")
        return BadInputError(
            f"{file} has no header with the {columns} {wanted}; name {them} with {self.flags} "
            + found
        )


def _filled(row: Row) -> list[str]:
    return [tidy(cell_text(cell)) for cell in row.cells if not is_blank(cell)]
