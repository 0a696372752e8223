"""Reads labelled cases from the files that users have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from decision_cli.common.files import read_text
from decision_cli.errors import BadInputError
from decision_cli.evaluation.cases import Case, digest
from decision_cli.evaluation.inputs.columns import Columns
from decision_cli.evaluation.inputs.delimited import delimited_rows
from decision_cli.evaluation.inputs.json_cases import json_cases
from decision_cli.evaluation.inputs.table_cases import Entry, TableQuestion, table_cases
from decision_cli.evaluation.inputs.workbook import workbook_rows

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_START = re.compile(r'[\s\[\ufeff\x1e]*\{\s*"')


@dataclass(frozen=True, kw_only=True)
class Reading:
    columns: Columns
    question: TableQuestion | None = None
    sheet: str | None = None
    jevbench_as_semif: bool = True
    skip_unlabelled: bool = False


def read_cases(files: Sequence[str], how: Reading) -> tuple[list[Case], int]:
    """The labelled cases, and how many had no label."""
    cases: list[Case] = []
    entries: list[Entry] = []
    for file in files:
        text = None if _is_workbook(file) else read_text(file)
        if text and (_JSON_START.match(text) or file.lower().endswith((".jsonl", ".json"))):
            if how.question:
                raise BadInputError(f"{file} holds its own questions; leave out --question")
            cases += json_cases(text, file, jevbench_as_semif=how.jevbench_as_semif)
            continue
        if not how.question:
            raise BadInputError(f"{file} is a table; give the --question to ask about each text")
        rows = (
            delimited_rows(text, file, how.columns)
            if text
            else workbook_rows(file, how.columns, how.sheet)
        )
        entries += ((file, *entry) for entry in how.columns.read(file, rows))
    if how.question and entries:
        cases += table_cases(entries, how.question)
    unlabelled = [case for case in cases if not case.labels]
    if unlabelled and not how.skip_unlabelled:
        first, more = unlabelled[0], len(unlabelled) - 1
        place, label = ("row", "label") if entries else ("line", '"expected" answer')
        raise BadInputError(
            f"{first.file}, {place} {first.row}: it has no {label}"
            + (f", and nor have {more} more" if more else "")
            + "; add one, or pass --skip-unlabelled"
        )
    if len(unlabelled) == len(cases):
        raise BadInputError(f"there is no labelled case in {', '.join(files)}")
    return [case for case in cases if case.labels], len(unlabelled)


def sample(cases: Sequence[Case], limit: int) -> list[Case]:
    """Files are often sorted by label. This is the same each time, and part of any larger one."""
    shuffled = sorted(range(len(cases)), key=lambda index: digest([cases[index].state, index]))
    return [cases[index] for index in sorted(shuffled[:limit])]


def _is_workbook(file: str) -> bool:
    try:
        if not Path(file).is_file():  # a pipe can be read only once
            return False
        with Path(file).open("rb") as stream:
            start = stream.read(4)
    except OSError:
        return False  # reading it as text names the cause
    if start == _OLD_EXCEL:
        raise BadInputError(f"{file} is an old or encrypted workbook; save it as plain xlsx or CSV")
    return start == _ZIP
