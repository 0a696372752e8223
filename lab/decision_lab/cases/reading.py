"""Reads labelled cases from the files that users have."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from decision_lab.cases.case import Case, LabelledCases, digest
from decision_lab.cases.graded import GradedQueries, GradedRows
from decision_lab.cases.json_cases import json_cases
from decision_lab.cases.labels import LabelMap
from decision_lab.cases.sheet_cases import SHEET_COLUMNS, Sheets, is_sheet
from decision_lab.cases.table_cases import TableCases
from decision_lab.errors import BadInputError
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import listed
from decision_lab.tables.opening import MOST_MB, check_fits_memory, open_table
from decision_lab.tables.options import CANDIDATE, QUERY, Data, Questions, TableOptions
from decision_lab.tables.queries import TO_RANK
from decision_lab.tables.table import Row, Table

_RANKING_COLUMNS = (QUERY, CANDIDATE)
_NO_RANKER_IS_TRAINED = (
    "A ranking takes no question, and no ranker can be trained. To score one, run "
    "`decisions evaluate` without --question, and say what to rank by with --criterion"
)


def read_cases(
    data: Data,
    questions: Questions | None,
    options: TableOptions = TableOptions(),
    *,
    need_labels: bool = True,
) -> LabelledCases:
    """`questions` is None if the cases hold their own, as JSON cases and review sheets do.

    Without `need_labels`, a table needs no label column, and cases with no label are kept.
    """
    found = _read_any(data, questions, options, need_labels, None)
    assert isinstance(found, LabelledCases)
    return found


def read_cases_or_queries(
    data: Data, questions: Questions | None, options: TableOptions, *, ranks: bool
) -> LabelledCases | GradedQueries:
    """With no question, a table of queries and candidates is a ranking. `ranks` insists on one."""
    ranks = ranks or options.names_ranking_columns
    graded = GradedRows(options, required=ranks) if questions is None else None
    return _read_any(data, questions, options, True, graded)


def _read_any(
    data: Data,
    questions: Questions | None,
    options: TableOptions,
    need_labels: bool,
    graded: GradedRows | None,
) -> LabelledCases | GradedQueries:
    if options.names_ranking_columns and not graded:
        raise BadInputError(
            f"--query-column and --candidate-column are for a ranking. {_NO_RANKER_IS_TRAINED}"
        )
    if isinstance(questions, str) and " " not in questions and questions.endswith(".json"):
        raise BadInputError(
            f"{questions!r} looks like a file, but would be the question's wording; give the file "
            f"as --questions, or in Python as load_questions({questions!r})"
        )
    paths = data if isinstance(data, list | tuple) and all(map(_is_path, data)) else []
    sources: Sequence[Any] = paths or [data]
    names = ", ".join(str(each) if _is_path(each) else "the data" for each in sources)
    with suppress(MemoryError):  # raise outside the handler, once the cases have been freed
        found = _read(sources, questions, options, need_labels, graded)
        if isinstance(found, GradedQueries) or not need_labels:
            return found
        return _labelled(found, options, names)
    raise BadInputError(f"there is not enough memory for the cases of {names}; use a part of them")


def sample(cases: Sequence[Case], limit: int) -> list[Case]:
    """A random sample, since files are often sorted by label.

    It is the same each time, and it is a part of any larger sample.
    """
    shuffled = sorted(range(len(cases)), key=lambda index: digest([cases[index].state, index]))
    return [cases[index] for index in sorted(shuffled[:limit])]


class _OwnQuestions(Wanted):
    """The columns to look for when no question is given: a review sheet's, or a ranking's."""

    def not_found(self, file: str, rows: Iterable[Row]) -> BadInputError:
        return BadInputError(
            f"{file} is a table; give the --question to ask about each text, or a --questions "
            f"file. A review sheet needs neither, and has the columns {listed(SHEET_COLUMNS)}. "
            + TO_RANK
        )


def _is_path(source: object) -> bool:
    return isinstance(source, str | PathLike)


def _read(
    sources: Sequence[Data],
    questions: Questions | None,
    options: TableOptions,
    need_labels: bool,
    graded: GradedRows | None,
) -> LabelledCases | GradedQueries:
    tables = None if questions is None else TableCases(questions, options, need_labels)
    wanted = replace(
        tables.wanted if tables else _OwnQuestions(SHEET_COLUMNS),
        or_else=[SHEET_COLUMNS, _RANKING_COLUMNS],
    )
    if graded and graded.required:
        wanted = graded.wanted
    sheets = Sheets(LabelMap(options.label_mappings))
    cases: list[Case] = []
    rows = 0
    for source in sources:
        with open_table(
            source, wanted, encoding=options.encoding, sheet=options.sheet, max_mb=MOST_MB
        ) as table:
            check_fits_memory(table, rows := rows + table.row_count)
            if tables and table.holds_requests:
                raise _needless_question(questions, table.name)
            if (graded and graded.required) or _holds_queries(table, tables):
                if not graded:
                    raise BadInputError(
                        f"{table.name} holds queries and candidates. {_NO_RANKER_IS_TRAINED}"
                    )
                graded.add(table)
            elif table.holds_requests:
                _refuse_table_options(options, table.name, "map_label")
                cases += json_cases(table, jevbench_as_semif=options.jevbench_as == "semif")
            elif tables and not is_sheet(table):
                tables.add(table)
            else:
                if not tables:
                    _refuse_table_options(options, table.name)
                sheets.add(table)
    if graded and graded.files:
        if len(graded.files) < len(sources):
            raise BadInputError(
                f"{graded.files[0]} holds a ranking, and not every file does; evaluate it apart"
            )
        return graded.finish()
    if tables and not tables.files:
        raise _needless_question(questions, table.name)
    found = tables.finish() if tables else LabelledCases(cases=cases)
    return sheets.joined_to(found) if sheets.files else found


def _holds_queries(table: Table, tables: TableCases | None) -> bool:
    """A question may still be asked about such a table, if its columns are named."""
    header = table.header.cells
    if table.holds_requests or is_sheet(table) or (tables and tables.wanted.named_in(header)):
        return False
    return Wanted(_RANKING_COLUMNS).named_in(header)


def _needless_question(questions: Questions | None, file: str) -> BadInputError:
    flag = "--questions" if isinstance(questions, Mapping) else "--question"
    return BadInputError(f"{file} holds its own questions; leave out {flag}")


def _refuse_table_options(options: TableOptions, file: str, *more: str) -> None:
    for name in ("other_columns", "ignore_column", *more, "slice_column", "group_column"):
        if getattr(options, name):
            flag = "--" + name.replace("_", "-")
            raise BadInputError(f"{file} holds its own questions, and {flag} is for tables")


def _labelled(found: LabelledCases, options: TableOptions, names: str) -> LabelledCases:
    unlabelled = [case for case in found.cases if not case.labels]
    if unlabelled and not options.skip_unlabelled:
        first, more = unlabelled[0], len(unlabelled) - 1
        label = "label" if found.questions else '"expected" answer'
        raise BadInputError(
            f"{first.place}: it has no {label}"
            + (f", and nor have {more} more" if more else "")
            + "; add one, or pass --skip-unlabelled"
        )
    if len(unlabelled) == len(found.cases):
        raise BadInputError(f"there is no labelled case in {names}")
    labelled = [case for case in found.cases if case.labels]
    return replace(found, cases=labelled, unlabelled=found.unlabelled + len(unlabelled))
