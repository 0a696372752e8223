"""Joins SageMaker's output to the ledger, so that every input line has a result or an error."""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from decision_cli.batch.lines import line_error
from decision_cli.batch.workspace import Part, Workspace
from decision_client import map_in_order
from decision_client.connections.s3 import S3Path
from decision_client.replies import json_object
from decision_lab.files.io import write_whole
from decision_lab.text import printable

NOT_SCORED = "not_scored"
Row = dict[str, Any]


def collect_lines(workspace: Workspace, path: Path, out: str) -> tuple[str, Counter[str]]:
    """Writes the rows to `path`. Returns a summary that names `out`, and the errors by code."""
    total, errors, examples = 0, Counter[str](), dict[str, Row]()

    def lines() -> Iterator[str]:
        nonlocal total
        for row in all_rows(workspace):
            total += 1
            if "error" in row:
                errors[code := str(row.get("code"))] += 1
                examples.setdefault(code, row)
            yield json.dumps(row) + "\n"

    write_whole(path, lines())
    failed = errors.total()
    summary = [f"{total:,} lines: {total - failed:,} results and {failed:,} errors, in {out}"]
    for code, count in errors.most_common():
        row = examples[code]
        summary.append(f"  {count:,} {code}, first at {row['file']}:{row['line']}: {row['error']}")
    return "\n".join(map(printable, summary)), errors


def all_rows(workspace: Workspace) -> Generator[Row, None, None]:
    return (row for _, rows in _rows_by_part(workspace) for row in rows)


def _rows_by_part(workspace: Workspace) -> Iterator[tuple[Part, list[Row]]]:
    """In the input's order."""
    outputs = workspace.outputs()
    return map_in_order(
        lambda part: (part, _rows(workspace, part, outputs.get(part.name))), workspace.parts()
    )


def unscored_parts(workspace: Workspace) -> list[Part]:
    return [
        part
        for part, rows in _rows_by_part(workspace)
        if any(row.get("code") == NOT_SCORED for row in rows)
    ]


def _rows(workspace: Workspace, part: Part, output: S3Path | None) -> list[Row]:
    ledger = workspace.ledger(part)
    sent = [entry for entry in ledger if "error" not in entry]
    try:
        if output is None:
            raise ValueError("the job left no output for it")
        answers = _matched(sent, workspace.answers(output))
    except ValueError as fault:
        missing = line_error(f"this line is in {part.name}: {fault}", NOT_SCORED, retryable=True)
        answers = [missing] * len(sent)
    pending = iter(answers)
    return [entry if "error" in entry else entry | next(pending) for entry in ledger]


def _matched(sent: list[Row], lines: list[bytes]) -> list[Row]:
    """Only its position ties an answer to its line, so one fault spoils the whole part."""
    if len(lines) != len(sent):
        raise ValueError(f"its output has {len(lines)} lines for {len(sent)}")
    answers = []
    for entry, line in zip(sent, lines, strict=True):
        if (answer := json_object(line)) is None:
            raise ValueError("its output is not JSON Lines")
        if "id" in entry and answer.get("id", entry["id"]) != entry["id"]:
            raise ValueError("its output is in another order")
        answers.append(answer)
    return answers
