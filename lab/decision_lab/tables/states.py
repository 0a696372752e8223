"""Turns a row into the state that a question is asked about."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count, islice
from typing import Any

from decision_lab.errors import BadInputError
from decision_lab.progress import log
from decision_lab.tables.cells import cell_text, cell_value, decimal_marks, json_value, word_value
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import column_key, listed, tidy
from decision_lab.tables.options import TableOptions
from decision_lab.tables.table import Row, Table

#: These columns describe a case, and are never part of its state.
LABEL, FAMILY, GROUP = "label", "family", "group"
_MOST_REMEMBERED = 10_000


class StateReader:
    def __init__(self, table: Table, options: TableOptions, without: Collection[str] = ()) -> None:
        """`without` names the label columns, which `other_columns` must leave out."""
        self._table, self._is_typed = table, options.other_columns
        self._decimals_seen: dict[tuple[str, float], str] = {}
        self._noted: set[str] = set()
        if options.other_columns:
            self._places = _other_columns(table, options.ignored_columns, without)
        else:
            names = options.text_columns
            self._places = {name: at for name in names if (at := table.find(name)) is not None}
            if len(self._places) < len(names):
                raise Wanted(names).not_found(table.name, [table.header])
        stated = {column_key(name) for name, kind in options.field_type.items() if kind != "number"}
        self._as_spelled = {name for name in self._places if column_key(name) in stated}
        needs_marks = self._is_typed and table.delimiter
        self._marks = _decimal_marks(table, self._places.values()) if needs_marks else {}

    def state(self, row: Row) -> Any:
        """None if the row has nothing in these columns. An empty cell is left out of an object."""
        try:
            values = {name: self._value(name, row, at) for name, at in self._places.items()}
        except ValueError as error:
            raise BadInputError(f"{self._table.place(row)}: {error}") from error
        if len(values) == 1 and not self._is_typed:
            return next(iter(values.values()))
        return {name: value for name, value in values.items() if value is not None} or None

    def _value(self, name: str, row: Row, at: int) -> Any:
        cell = row.cell(at)
        if isinstance(cell, dict | list):
            return json_value(cell) or None
        if not self._is_typed:
            text = cell_text(cell)
            return text if tidy(text) else None
        if name in self._as_spelled and isinstance(cell, str):
            return word_value(cell_text(cell))
        value = cell_value(
            cell, decimal_comma=self._table.delimiter == ";", mark=self._marks.get(at)
        )
        if isinstance(value, float) and isinstance(cell, str) and name not in self._noted:
            self._note_merged_codes(name, row, value, cell_text(cell))
        return value

    def _note_merged_codes(self, name: str, row: Row, value: float, text: str) -> None:
        """Warns once for each column in which codes such as 1.1 and 1.10 become one number."""
        if len(self._decimals_seen) < _MOST_REMEMBERED:
            self._decimals_seen.setdefault((name, value), text)
        if (earlier := self._decimals_seen.get((name, value), text)) != text:
            self._noted.add(name)
            log.warning(
                f"{self._table.place(row)}: {name!r} has both {earlier} and {text}, which are read "
                f"as one number. If they are codes, add --field-type {f'{name}=category'!r}."
            )


def _decimal_marks(table: Table, columns: Iterable[int]) -> dict[int, str]:
    """The decimal mark of each column whose first rows show one, and never the other."""
    shown: dict[int, set[str]] = {at: set() for at in columns}
    for row in islice(table.rows(), _MOST_REMEMBERED):
        for at, marks in shown.items():
            marks.update(decimal_marks(row.cell(at)))
    return {at: marks.pop() for at, marks in shown.items() if len(marks) == 1}


def _other_columns(
    table: Table, ignored: Sequence[str], without: Collection[str]
) -> dict[str, int]:
    """Each field's column. A repeated name gets a number, as in Comment and Comment_2."""
    columns = table.columns
    keys = set(map(column_key, columns))
    # A misspelt name would leave in the very column that gives the answer away.
    if unknown := [name for name in ignored if column_key(name) not in keys]:
        raise BadInputError(
            f"--ignore-column names {unknown[0]!r}, and {table.name} has {listed(columns)}"
        )
    left_out = {column_key(name) for name in (*ignored, *without, LABEL, FAMILY, GROUP)}
    places: dict[str, int] = {}
    for at, name in enumerate(columns):
        if name in places:
            numbered = (f"{name}_{number}" for number in count(2))
            places[next(n for n in numbered if n not in places and column_key(n) not in keys)] = at
        elif name and column_key(name) not in left_out:
            places[name] = at
    if not places:
        raise BadInputError(f"{table.name} has no other columns to make a state of")
    rest = list(dict.fromkeys(name for name in columns if name and name not in places))
    omitted = [listed(rest)] if rest else []
    if not all(columns):
        omitted.append("columns with no name")
    note = f" Left out: {' and '.join(omitted)}." if omitted else ""
    log.info(f"The state holds {listed(list(places), 30)}.{note}")
    return places
