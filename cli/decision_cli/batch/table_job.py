"""A job for a table. Its folder keeps the table, so that any machine can write it back."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from decision_cli.batch.lines import Line, checked_line, reading_errors
from decision_cli.batch.results import all_rows
from decision_cli.batch.sources import Source
from decision_cli.batch.workspace import KeptTable, Workspace
from decision_lab.asking.answers import Failure, QuestionSet, Result
from decision_lab.errors import BatchError
from decision_lab.prediction.labelled import LabelledTable, open_labelled
from decision_lab.tables.options import TableOptions
from decision_lab.tables.table import Row
from decision_lab.tables.writers import write_table

_EXTENSIONS = {"xlsx": ".xlsx", "parquet": ".parquet", "jsonl": ".jsonl"}


@dataclass(frozen=True, kw_only=True)
class TablePlan:
    """How the job's table was read and asked about, which is stored with the job."""

    name: str
    path: str
    """Where the table was, so that a later --out cannot replace it."""
    extension: str
    reading: TableOptions
    asked: QuestionSet

    @classmethod
    def of(cls, workspace: Workspace) -> Self | None:
        """None for a job of requests."""
        if (stored := workspace.table_plan()) is None:
            return None
        columns = stored["reading"].pop("columns")
        reading = TableOptions(
            text_column=columns["text"],
            other_columns=not columns["text"],
            ignore_column=columns["ignored"],
            field_type=columns.get("types", {}),
            **stored["reading"],
        )
        return cls(**stored | {"reading": reading, "asked": QuestionSet(**stored["asked"])})

    def stored(self) -> dict[str, Any]:
        options = self.reading
        columns = {
            "text": options.text_columns,
            "ignored": options.ignored_columns,
            "types": dict(options.field_type),
        }
        reading = {"columns": columns, "encoding": options.encoding, "sheet": options.sheet}
        return asdict(self) | {"reading": reading}


@contextmanager
def table_lines(
    source: Source, reading: TableOptions, asked: QuestionSet, out: str | None
) -> Iterator[tuple[Iterator[Line], KeptTable]]:
    """The lines to send, and the plan and the bytes to keep with them."""
    with _opened(source, reading, asked) as labelled:
        table = labelled.table
        plan = TablePlan(
            name=source.name,
            path=source.name if "://" in source.name else os.path.realpath(source.name),
            extension=_EXTENSIONS.get(table.kind, ".tsv" if table.delimiter == "\t" else ".csv"),
            # What was detected here, since another machine might detect something else.
            reading=replace(reading, encoding=table.encoding, sheet=table.sheet),
            asked=asked,
        )

        def lines() -> Iterator[Line]:
            for number, (row, state) in enumerate(labelled.states(out or plan.extension)):
                request = json.dumps({"id": number, **asked.request(state)}, ensure_ascii=False)
                text = request.encode(errors="backslashreplace").decode()
                yield checked_line({"file": table.name, "line": row.number}, text)

        yield lines(), KeptTable(plan.stored(), labelled.original)


def collect_table(
    workspace: Workspace, plan: TablePlan, path: Path, out: str
) -> tuple[str, Counter[str]]:
    """As `collect_lines`, but it writes the table with the answers added."""
    entries = all_rows(workspace)

    def result_of(row: Row, _state: Any) -> Result:
        if (entry := next(entries, None)) is None or entry["line"] != row.number:
            raise BatchError(
                f"{plan.name} is read differently here than where the job was started; "
                "collect it with the same version of this package"
            )
        if "error" in entry:
            return Failure(str(entry.get("code")), str(entry["error"]))
        return plan.asked.result(entry)

    stored = Source(plan.name, workspace.open_table)
    with closing(entries), _opened(stored, plan.reading, plan.asked) as labelled:
        for _ in labelled.states(path.name):
            pass  # which measures the table
        write_table(path, labelled, labelled.rows(result_of))
        return labelled.summary(out), labelled.errors


@contextmanager
def _opened(source: Source, reading: TableOptions, asked: QuestionSet) -> Iterator[LabelledTable]:
    with ExitStack() as stack:
        with reading_errors(source.name), source.open() as stream:
            labelled = stack.enter_context(open_labelled(source.name, reading, asked, stream))
        yield labelled
