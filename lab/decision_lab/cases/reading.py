"""Reads labelled cases from the files that users have."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace

from decision_cli.flags.tables import asks_questions
from decision_lab.cases.case import Case, LabelledCases, digest
from decision_lab.cases.json_cases import json_cases
from decision_lab.cases.mapping import LabelMap
from decision_lab.cases.sheet_cases import SHEET_COLUMNS, Sheets, is_sheet
from decision_lab.cases.table_cases import TableCases
from decision_lab.errors import BadInputError
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import listed
from decision_lab.tables.opening import open_table
from decision_lab.tables.table import Row

#: All cases are held in memory.
_MOST_MB, _MOST_CASES = 500, 1_000_000


def read_cases(arguments: argparse.Namespace, *, need_labels: bool = True) -> LabelledCases:
    """Without `need_labels`, a table needs no label column, and cases with no label are kept."""
    try:
        return _read(arguments, need_labels)
    except MemoryError:
        pass  # the cases are freed only once the exception has gone
    files = ", ".join(arguments.files)
    raise BadInputError(f"there is not enough memory for the cases of {files}; use a part of them")


def sample(cases: Sequence[Case], limit: int) -> list[Case]:
    """Files are often sorted by label. This is the same each time, and part of any larger one."""
    shuffled = sorted(range(len(cases)), key=lambda index: digest([cases[index].state, index]))
    return [cases[index] for index in sorted(shuffled[:limit])]


class _OwnQuestions(Wanted):
    """Without a question in the flags, the only table that will do is a review sheet."""

    def not_found(self, file: str, rows: Iterable[Row]) -> BadInputError:
        return BadInputError(
            f"{file} is a table; give the --question to ask about each text, or a --questions "
            f"file. Only a review sheet needs neither, and has the columns {listed(SHEET_COLUMNS)}"
        )


def _read(arguments: argparse.Namespace, need_labels: bool) -> LabelledCases:
    tables = TableCases(arguments, need_labels) if asks_questions(arguments) else None
    wanted = tables.wanted if tables else _OwnQuestions(SHEET_COLUMNS)
    sheets = Sheets(LabelMap(arguments.map_label or ()))
    cases: list[Case] = []
    rows, has_table = 0, False
    for file in arguments.files:
        with open_table(
            file,
            replace(wanted, or_else=SHEET_COLUMNS),
            encoding=arguments.encoding,
            sheet=arguments.sheet,
            max_mb=_MOST_MB,
        ) as table:
            # A workbook's count of its rows may be anything.
            if (rows := rows + table.row_count * (table.kind != "xlsx")) > _MOST_CASES:
                raise BadInputError(
                    f"{table.name} brings the rows to {rows:,}, and the limit is "
                    f"{_MOST_CASES:,}; use a part of them"
                )
            if tables and table.holds_requests:
                raise _needless_question(arguments, table.name)
            if table.holds_requests:
                _refuse_table_flags(arguments, table.name, "map_label")
                cases += json_cases(table, jevbench_as_semif=arguments.jevbench_as == "semif")
            elif tables and not is_sheet(table):
                tables.add(table)
                has_table = True
            else:
                if not tables:
                    _refuse_table_flags(arguments, table.name)
                sheets.add(table)
    if tables and not has_table:
        raise _needless_question(arguments, table.name)
    found = tables.finish() if tables else LabelledCases(cases=cases)
    if sheets.files:
        found = sheets.joined_to(found)
    return _labelled(found, arguments) if need_labels else found


def _needless_question(arguments: argparse.Namespace, file: str) -> BadInputError:
    flag = "--question" if arguments.question else "--questions"
    return BadInputError(f"{file} holds its own questions; leave out {flag}")


def _refuse_table_flags(arguments: argparse.Namespace, file: str, *more: str) -> None:
    for name in ("other_columns", "ignore_column", *more, "slice_column", "group_column"):
        if getattr(arguments, name):
            flag = "--" + name.replace("_", "-")
            raise BadInputError(f"{file} holds its own questions, and {flag} is for tables")


def _labelled(found: LabelledCases, arguments: argparse.Namespace) -> LabelledCases:
    unlabelled = [case for case in found.cases if not case.labels]
    if unlabelled and not arguments.skip_unlabelled:
        first, more = unlabelled[0], len(unlabelled) - 1
        label = "label" if found.questions else '"expected" answer'
        raise BadInputError(
            f"{first.file}, {first.counted_as} {first.row}: it has no {label}"
            + (f", and nor have {more} more" if more else "")
            + "; add one, or pass --skip-unlabelled"
        )
    if len(unlabelled) == len(found.cases):
        raise BadInputError(f"there is no labelled case in {', '.join(arguments.files)}")
    return LabelledCases(
        cases=[case for case in found.cases if case.labels],
        questions=found.questions,
        unlabelled=found.unlabelled + len(unlabelled),
        notes=found.notes,
    )
