"""Reads a row as one candidate for a query."""

import json
from dataclasses import dataclass, replace
from typing import Any

from decision_client import ConfigurationError
from decision_lab.errors import BadInputError
from decision_lab.tables.cells import cell_text
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import column_key, tidy
from decision_lab.tables.options import CANDIDATE, QUERY, TableOptions
from decision_lab.tables.states import GROUP, StateReader
from decision_lab.tables.table import Row, Table

TO_RANK = (
    f"A ranking has the columns {QUERY!r} and {CANDIDATE!r}, or those that you name with "
    "--query-column and --candidate-column"
)


@dataclass(frozen=True, slots=True)
class Entry:
    group: str | None
    query: Any
    candidate: Any
    """None if the row has none."""

    @property
    def key(self) -> tuple[str | None, str]:
        """Rows that share it are ranked together, wherever they stand."""
        return self.group, _as_seen(self.query)


def ranking_columns(options: TableOptions) -> Wanted:
    names = [*options.query_columns, *options.candidate_columns]
    return Wanted(names, flags="--query-column and --candidate-column")


class QueryReader:
    def __init__(self, table: Table, options: TableOptions) -> None:
        if options.text_columns != TableOptions().text_columns:
            raise ConfigurationError(
                "a ranking has no --text-column or --other-columns; name each column with "
                "--query-column or --candidate-column"
            )
        if not (wanted := ranking_columns(options)).named_in(table.header.cells):
            raise wanted.not_found(table.name, [table.header])
        self._table = table
        self._query, self._candidate = (
            StateReader(table, replace(options, text_column=names))
            for names in (options.query_columns, options.candidate_columns)
        )
        self.group_at = _group_column(table, options)
        self._has_group: dict[str, bool] = {}

    def entry(self, row: Row) -> Entry:
        query, candidate = self._query.state(row), self._candidate.state(row)
        if candidate is None:
            return Entry(None, query, None)
        # A spreadsheet often names a query only in its first row, and the rest would be lost.
        if query is None:
            raise BadInputError(
                f"{self._table.place(row)}: it has a candidate and no query; "
                "repeat the query in each of its rows"
            )
        if self.group_at is None:
            return Entry(None, query, candidate)
        group = name_in(self._table, row, self.group_at)
        if self._has_group.setdefault(_as_seen(query), bool(group)) != bool(group):
            raise BadInputError(
                f"{self._table.place(row)}: only some rows of its query have a "
                f"{self._table.columns[self.group_at]!r}; repeat it in each of them"
            )
        return Entry(group, query, candidate)


def name_in(table: Table, row: Row, column: int) -> str | None:
    try:
        return tidy(cell_text(row.cell(column))) or None
    except ValueError as error:
        raise BadInputError(f"{table.place(row)}: {error}") from error


def _as_seen(query: Any) -> str:
    """Rows that were typed or pasted apart differ in spaces and accents that nobody can see."""
    fields = query.items() if isinstance(query, dict) else [("", query)]
    return json.dumps({key: tidy(each) if isinstance(each, str) else each for key, each in fields})


def _group_column(table: Table, options: TableOptions) -> int | None:
    """The column that keeps "Will it fit?" about one product apart from the same about another."""
    if named := options.group_column:
        if (at := table.find(named)) is None:
            raise Wanted([named], flags="--group-column").not_found(table.name, [table.header])
        return at
    taken = set(map(column_key, (*options.ignored_columns, *options.candidate_columns)))
    usual = (f"{options.query_columns[0]}_id", "query_id", "qid", GROUP)
    places = (table.find(name) for name in usual if column_key(name) not in taken)
    return next((at for at in places if at is not None), None)
