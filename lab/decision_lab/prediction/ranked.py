"""A table whose rows are candidates, with the columns that their scores and ranks go in."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from decision_lab.asking.answers import NO_TEXT, Failure
from decision_lab.asking.ranking import Scores
from decision_lab.errors import BadInputError
from decision_lab.prediction.labelled import AnsweredTable, open_copy
from decision_lab.tables.header import Wanted
from decision_lab.tables.opening import MOST_MB, check_fits_memory
from decision_lab.tables.options import Data, TableOptions
from decision_lab.tables.queries import TO_RANK, QueryReader, ranking_columns
from decision_lab.tables.table import Row, Table
from decision_lab.tables.writers import check_fits
from decision_lab.tables.writers.extended import Rows


@dataclass(frozen=True)
class _Query:
    query: Any
    candidates: list[Any] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Each candidate's position among the table's rows."""


class RankedTable(AnsweredTable):
    def __init__(self, table: Table, options: TableOptions, original: IO[bytes]) -> None:
        super().__init__(table, {"score": float, "rank": int}, original)
        self._reader = QueryReader(table, options)
        self._queries: dict[object, _Query] = {}

    def queries(self, out: str | None) -> list[_Query]:
        """Reads all the rows, and checks that they fit `out`."""
        for place, row in enumerate(self.table.rows()):
            self.measure(row)
            if self.table.is_data(row) and (entry := self._reader.entry(row)).candidate is not None:
                query = self._queries.setdefault(entry.key, _Query(entry.query))
                query.candidates.append(entry.candidate)
                query.places.append(place)
        if not self._queries:
            raise BadInputError(f"{self.table.name} has no row with a candidate")
        if out:
            check_fits(out, self)
        return list(self._queries.values())

    def rows(self, results: Sequence[Scores | Failure]) -> Rows:
        """Every row with its added cells, given a result for each of `queries`."""
        by_place: dict[int, tuple[float, int] | Failure] = {}
        for query, result in zip(self._queries.values(), results, strict=True):
            if isinstance(result, Failure):
                by_place |= dict.fromkeys(query.places, result)
                continue
            # Equal scores keep the file's order, which is often that of an earlier search.
            best_first = sorted(zip(result.scores, query.places, strict=True), key=lambda s: -s[0])
            for rank, (score, place) in enumerate(best_first, 1):
                by_place[place] = float(f"{score:.9g}"), rank
        for place, row in enumerate(self.table.rows()):
            if not self._gets_cells(row):
                yield row, []
            elif isinstance(found := by_place.get(place, NO_TEXT), Failure):
                yield row, [None, None, self._error_cell(row, found)]
            else:
                self.answered += 1
                yield row, [*found, None]

    def _answered_in_words(self) -> str:
        return f"{self.answered:,} ranked (queries: {len(self._queries):,})"

    def _summary_lines(self, out: str | None) -> Iterator[str]:
        yield from super()._summary_lines(out)
        if self._reader.group_at is not None:
            group = self.table.columns[self._reader.group_at]
            yield f"  Rows are ranked together if they have the same query and the same {group!r}."


class _WithoutQuestion(Wanted):
    def not_found(self, file: str, rows: Iterable[Row]) -> BadInputError:
        return BadInputError(
            f"give a --questions file, or a --question, to ask about each row of {file}. {TO_RANK}"
        )


@contextmanager
def open_ranked(data: Data, options: TableOptions) -> Iterator[RankedTable]:
    wanted = ranking_columns(options)
    if not options.names_ranking_columns:
        wanted = _WithoutQuestion(wanted.all_of)
    with open_copy(data, options, wanted, max_mb=MOST_MB) as (table, copy):
        check_fits_memory(table, table.row_count)
        yield RankedTable(table, options, copy)
