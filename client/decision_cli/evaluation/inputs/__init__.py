"""Reads labelled cases from the files that users have."""

import argparse
from collections.abc import Sequence

from decision_cli.errors import BadInputError
from decision_cli.evaluation.cases import Case, LabelledCases, digest
from decision_cli.evaluation.inputs.json_cases import json_cases
from decision_cli.evaluation.inputs.table_cases import TableCases
from decision_cli.tables.flags import (
    Once,
    Several,
    add_question_flags,
    add_table_flags,
    asks_questions,
)
from decision_cli.tables.header import Wanted
from decision_cli.tables.opening import open_table
from decision_cli.tables.states import LABEL

#: All cases are held in memory.
_MOST_MB, _MOST_CASES = 500, 1_000_000


def add_case_flags(parser: argparse.ArgumentParser) -> None:
    """The files, and every flag that `read_cases` reads."""
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines"
    )
    add_question_flags(parser)
    add_table_flags(parser)
    parser.set_defaults(text_column="text")
    add = parser.add_argument_group("labels").add_argument
    add(
        "--label-column",
        action=Several,
        default=LABEL,
        metavar="[QUESTION=]NAME",
        help="one for each question (default: the question's name, or label)",
    )
    add(
        "--map-label",
        action="append",
        metavar="LABEL=OPTION",
        help="the option that a label stands for, such as hateful=yes; repeat it",
    )
    add("--skip-unlabelled", action="store_true", help="leave out cases that have no label")
    add("--slice-column", action=Once, metavar="NAME", help="figures by value (default: family)")
    add("--group-column", action=Once, metavar="NAME", help="marks related rows (default: group)")
    add(
        "--jevbench-as",
        choices=("semif", "system-one"),
        default="semif",
        help="the format in which JevBench's tasks are sent (default: semif)",
    )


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


def _read(arguments: argparse.Namespace, need_labels: bool) -> LabelledCases:
    tables = TableCases(arguments, need_labels) if asks_questions(arguments) else None
    cases: list[Case] = []
    rows = 0
    for file in arguments.files:
        with open_table(
            file,
            tables.wanted if tables else Wanted(),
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
                flag = "--question" if arguments.question else "--questions"
                raise BadInputError(f"{table.name} holds its own questions; leave out {flag}")
            if tables:
                tables.add(table)
            elif table.holds_requests:
                _refuse_table_flags(arguments, table.name)
                cases += json_cases(table, jevbench_as_semif=arguments.jevbench_as == "semif")
            else:
                raise BadInputError(
                    f"{table.name} is a table; give the --question to ask about each text, "
                    "or a --questions file"
                )
    found = tables.finish() if tables else LabelledCases(cases=cases)
    return _labelled(found, arguments) if need_labels else found


def _refuse_table_flags(arguments: argparse.Namespace, file: str) -> None:
    for name in ("other_columns", "ignore_column", "map_label", "slice_column", "group_column"):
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
        unlabelled=len(unlabelled),
        notes=found.notes,
    )
