"""Finds the text and label columns among a table's rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from decision_cli.errors import BadInputError
from decision_cli.evaluation.inputs.labels import folded, listed, tidy

Row = tuple[int, Sequence[str]]
"""Its number, as a spreadsheet shows it, and its cells."""

#: How far down a header is looked for, below titles and notes.
HEADER_ROWS = 50


@dataclass(frozen=True, kw_only=True)
class Columns:
    text: str
    label: str

    def is_header(self, cells: Sequence[str]) -> bool:
        return {_name(self.text), _name(self.label)} <= set(map(_name, cells))

    def not_found(self, file: str, first_rows: Iterable[Row]) -> BadInputError:
        filled = ([tidy(cell) for cell in cells if cell.strip()] for _, cells in first_rows)
        widest: list[str] = max(filled, key=len, default=[])
        return BadInputError(
            f"{file} has no header with the columns {self.text!r} and {self.label!r}; name them "
            f"with --text-column and --label-column (found: {listed(widest) or 'nothing'})"
        )

    def read(self, file: str, rows: Iterable[Row]) -> Iterator[tuple[int, str, str]]:
        """The number, text and label of each row below the header that holds anything."""
        rows = iter(rows)
        number, header = next(row for row in rows if self.is_header(row[1]))
        names = [_name(cell) for cell in header]
        for name in (self.text, self.label):
            if names.count(_name(name)) > 1:
                raise BadInputError(f"{file}, row {number}: two columns are called {name!r}")
        text_at, label_at = names.index(_name(self.text)), names.index(_name(self.label))
        for number, cells in rows:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise BadInputError(
                    f"{file}, row {number}: it has {len(cells)} cells, and the header has "
                    f"{len(header)}; put quotes around text that holds the separator"
                )
            text, label = (cells[at] if at < len(cells) else "" for at in (text_at, label_at))
            repeats_header = _name(label) == names[label_at] and _name(text) == names[text_at]
            if (tidy(text) or tidy(label)) and not repeats_header:
                yield number, text.strip(), tidy(label)


def _name(cell: str) -> str:
    return folded(cell.replace("_", " "))
