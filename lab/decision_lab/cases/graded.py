"""Queries with graded candidates, from tables with a row for each candidate."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mean
from typing import Any, Self

from decision_client import ConfigurationError
from decision_lab.cases.case import digest
from decision_lab.cases.labels import LabelMap, label_in, option_for
from decision_lab.errors import BadInputError
from decision_lab.grouping import grouped
from decision_lab.tables.cells import cell_value
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import column_key, listed
from decision_lab.tables.options import TableOptions
from decision_lab.tables.queries import Entry, QueryReader, name_in, ranking_columns
from decision_lab.tables.states import FAMILY, LABEL
from decision_lab.tables.table import Row, Table

_GRADE_COLUMNS = ("grade", LABEL)
#: A comma before exactly three digits may mark thousands.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")
_HIGHEST_GRADE = 10**12


@dataclass(frozen=True, kw_only=True)
class GradedQuery:
    """Its candidates differ from each other, and are in the file's order."""

    query: Any
    group: str | None
    family: str | None
    file: str
    rows: Sequence[int]
    candidates: Sequence[Any]
    grades: Sequence[float]


@dataclass(frozen=True, kw_only=True)
class GradedQueries:
    queries: Sequence[GradedQuery]
    notes: Sequence[str]
    """What the report should say about the reading. They quote no query."""

    def sample(self, limit: int) -> Self:
        """The same whatever the rows' order, and a part of any larger sample."""
        shuffled = sorted(self.queries, key=lambda each: digest([each.query, each.group]))
        chosen = set(map(id, shuffled[:limit]))
        return replace(self, queries=[each for each in self.queries if id(each) in chosen])


@dataclass(frozen=True, slots=True)
class _GradedRow:
    entry: Entry
    grade: float
    family: str | None
    file: str
    number: int


class GradedRows:
    """Gathers the rows of every file first, since those of one query may be anywhere."""

    def __init__(self, options: TableOptions, *, required: bool) -> None:
        self.files: list[str] = []
        self.required = required
        """Whether every table must be a ranking, where otherwise its header tells."""
        self._options, self._map = options, LabelMap(options.label_mappings)
        self._rows: list[_GradedRow] = []
        self._group_columns: dict[str, None] = {}
        self._empty = self._ungraded = 0

    @property
    def wanted(self) -> Wanted:
        if len(named := self._options.label_columns) > 1:
            raise ConfigurationError("a ranking has one grade, so give --label-column once")
        names = [*ranking_columns(self._options).all_of, *named]
        flags = "--query-column, --candidate-column and --label-column"
        return Wanted(names, () if named else _GRADE_COLUMNS, flags)

    def add(self, table: Table) -> None:
        self.files.append(table.name)
        grade_at, reader = self._grade_column(table), QueryReader(table, self._options)
        family_at = table.find((named := self._options.slice_column) or FAMILY)
        if named and family_at is None:
            raise Wanted([named], flags="--slice-column").not_found(table.name, [table.header])
        if reader.group_at is not None:
            self._group_columns[table.columns[reader.group_at]] = None
        for row in filter(table.is_data, table.rows()):
            if (entry := reader.entry(row)).candidate is None:
                self._empty += 1
            elif (grade := self._grade(table, row, grade_at)) is None:
                self._ungraded += 1
            else:
                family = None if family_at is None else name_in(table, row, family_at)
                self._rows.append(_GradedRow(entry, grade, family, table.name, row.number))

    def finish(self) -> GradedQueries:
        by_query = list(grouped(self._rows, lambda row: row.entry.key).values())
        sliced = self._has_one_family_each(by_query)
        copies = [
            list(grouped(rows, lambda row: json.dumps(row.entry.candidate)).values())
            for rows in by_query
        ]
        found = [_query(each, sliced=sliced) for each in copies]
        if not (queries := [each for each in found if len(set(each.grades)) > 1]):
            raise self._nothing_to_rank(found)
        repeats = [same for each in copies for same in each if len(same) > 1]
        notes = list(self._notes(repeats, len(found) - len(queries)))
        return GradedQueries(queries=queries, notes=notes)

    def _grade_column(self, table: Table) -> int:
        if not self.wanted.named_in(table.header.cells):
            raise self.wanted.not_found(table.name, [table.header])
        places = map(table.find, self._options.label_columns or _GRADE_COLUMNS)
        at = next(at for at in places if at is not None)
        sent = ranking_columns(self._options).all_of
        if column_key(name := table.columns[at]) in map(column_key, sent):
            raise BadInputError(f"{name!r} holds the grades, so it cannot be sent to the model")
        return at

    def _grade(self, table: Table, row: Row, column: int) -> float | None:
        try:
            label = self._map.renamed(label_in(row.cell(column)))
            grade = _as_grade(label, semicolons=table.delimiter == ";")
            if grade is None and not self._options.skip_unlabelled:
                raise ValueError("it has no grade; add one, or pass --skip-unlabelled")
        except ValueError as error:
            raise BadInputError(f"{table.place(row)}: {error}") from error
        return grade

    def _has_one_family_each(self, by_query: Sequence[Sequence[_GradedRow]]) -> bool:
        """A column that is just called `family` may describe the candidates, and is then unused."""
        odd = next((row for rows in by_query for row in rows if row.family != rows[0].family), None)
        if odd and self._options.slice_column:
            raise BadInputError(
                f"{odd.file}, row {odd.number}: --slice-column must be the same in all the rows "
                "of a query"
            )
        return odd is None

    def _nothing_to_rank(self, found: Sequence[GradedQuery]) -> BadInputError:
        files = ", ".join(self.files)
        if not found:
            return BadInputError(f"there is no graded candidate in {files}")
        if any(len(each.candidates) > 1 for each in found):
            return BadInputError(f"no query in {files} has candidates with different grades")
        same = f" and the same {listed(list(self._group_columns))}" if self._group_columns else ""
        return BadInputError(
            f"each query in {files} has only one candidate; the rows to rank together need the "
            f"same query{same}"
        )

    def _notes(self, repeats: Sequence[Sequence[_GradedRow]], even: int) -> Iterator[str]:
        if self._group_columns:
            columns = listed(list(self._group_columns))
            yield f"Rows are ranked together if they have the same query and the same {columns}."
        counts = {
            "Queries left out because their grades are all equal": even,
            "Rows left out because they have no candidate": self._empty,
            "Rows left out because they have no grade": self._ungraded,
            "Candidates that stand in several rows of a query, and count once": len(repeats),
            "Those of them whose grades differ, and are averaged": sum(
                len({row.grade for row in same}) > 1 for same in repeats
            ),
        }
        yield from (f"{what}: {count:,}." for what, count in counts.items() if count)


def _query(copies: Sequence[Sequence[_GradedRow]], *, sliced: bool) -> GradedQuery:
    """`copies` holds the rows of each candidate, which a join or several judges may repeat."""
    first = copies[0][0]
    return GradedQuery(
        query=first.entry.query,
        group=first.entry.group,
        family=first.family if sliced else None,
        file=first.file,
        rows=[same[0].number for same in copies],
        candidates=[same[0].entry.candidate for same in copies],
        # `mean` is exact, so that equal grades stay equal.
        grades=[mean(row.grade for row in same) if same[1:] else same[0].grade for same in copies],
    )


def _as_grade(label: str, *, semicolons: bool) -> float | None:
    """None if there is none. Raises ValueError with the cause."""
    value = cell_value(label, decimal_comma=semicolons or bool(_DECIMAL_COMMA.search(label)))
    if isinstance(value, str):
        with suppress(ValueError):
            value = int(option_for(label, ("0", "1")))  # which may be called no and yes
    if isinstance(value, str):
        raise ValueError(
            f"the grade {label[:80]!r} is not a plain number; give each word one, higher for a "
            f"better candidate, as in --map-label {f'{label[:80]}=1'!r}"
        )
    if value is not None and value < 0:
        raise ValueError(
            f"the grade {label} is negative, and nDCG needs 0 for a useless candidate; "
            f"change it, as in --map-label={label}=0"
        )
    if value is not None and value > _HIGHEST_GRADE:
        raise ValueError(f"the grade {label} is above {_HIGHEST_GRADE:,}; check --label-column")
    return None if value is None else float(value)
