"""Reads labelled cases from the files that users have."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from decision_lab.cases.case import Case, LabelledCases, digest
from decision_lab.cases.json_cases import json_cases
from decision_lab.cases.labels import LabelMap
from decision_lab.cases.sheet_cases import SHEET_COLUMNS, Sheets, is_sheet
from decision_lab.cases.table_cases import TableCases
from decision_lab.errors import BadInputError
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import listed
from decision_lab.tables.opening import open_table
from decision_lab.tables.options import Data, Questions, TableOptions
from decision_lab.tables.table import Row

#: All cases are held in memory.
_MOST_MB, _MOST_CASES = 500, 1_000_000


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
    if isinstance(questions, str) and " " not in questions and questions.endswith(".json"):
        raise BadInputError(
            f"{questions!r} looks like a file, but would be the question's wording; give the file "
            f"as --questions, or in Python as load_questions({questions!r})"
        )
    paths = data if isinstance(data, list | tuple) and all(map(_is_path, data)) else []
    sources: Sequence[Any] = paths or [data]
    names = ", ".join(str(each) if _is_path(each) else "the data" for each in sources)
    with suppress(MemoryError):  # raise outside the handler, once the cases have been freed
        found = _read(sources, questions, options, need_labels)
        return _labelled(found, options, names) if need_labels else found
    raise BadInputError(f"there is not enough memory for the cases of {names}; use a part of them")


def sample(cases: Sequence[Case], limit: int) -> list[Case]:
    """A random sample, since files are often sorted by label.

    It is the same each time, and it is a part of any larger sample.
    """
    shuffled = sorted(range(len(cases)), key=lambda index: digest([cases[index].state, index]))
    return [cases[index] for index in sorted(shuffled[:limit])]


class _OwnQuestions(Wanted):
    """The columns to look for when no question is given: only a review sheet will do."""

    def not_found(self, file: str, rows: Iterable[Row]) -> BadInputError:
        return BadInputError(
            f"{file} is a table; give the --question to ask about each text, or a --questions "
            f"file. Only a review sheet needs neither, and has the columns {listed(SHEET_COLUMNS)}"
        )


def _is_path(source: object) -> bool:
    return isinstance(source, str | PathLike)


def _read(
    sources: Sequence[Data],
    questions: Questions | None,
    options: TableOptions,
    need_labels: bool,
) -> LabelledCases:
    tables = None if questions is None else TableCases(questions, options, need_labels)
    wanted = replace(
        tables.wanted if tables else _OwnQuestions(SHEET_COLUMNS), or_else=SHEET_COLUMNS
    )
    sheets = Sheets(LabelMap(options.label_mappings))
    cases: list[Case] = []
    rows = 0
    for source in sources:
        with open_table(
            source, wanted, encoding=options.encoding, sheet=options.sheet, max_mb=_MOST_MB
        ) as table:
            rows += table.row_count
            if rows > _MOST_CASES:
                raise BadInputError(
                    f"{table.name} brings the rows to {rows:,}, and the limit is "
                    f"{_MOST_CASES:,}; use a part of them"
                )
            if tables and table.holds_requests:
                raise _needless_question(questions, table.name)
            if table.holds_requests:
                _refuse_table_options(options, table.name, "map_label")
                cases += json_cases(table, jevbench_as_semif=options.jevbench_as == "semif")
            elif tables and not is_sheet(table):
                tables.add(table)
            else:
                if not tables:
                    _refuse_table_options(options, table.name)
                sheets.add(table)
    if tables and not tables.files:
        raise _needless_question(questions, table.name)
    found = tables.finish() if tables else LabelledCases(cases=cases)
    return sheets.joined_to(found) if sheets.files else found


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
