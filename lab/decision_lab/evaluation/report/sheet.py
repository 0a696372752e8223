"""Lists a run's mistakes in a sheet, the surest first, since those are often wrong labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError
from decision_core.questions import loosely
from decision_lab.cases.sheet_cases import SHEET_SUFFIXES
from decision_lab.evaluation.metrics import Metrics, shareable
from decision_lab.evaluation.predictions import Prediction, option_names
from decision_lab.evaluation.wording import shortened
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.tables.writers import check_writable, extension_of
from decision_lab.tables.writers.sheet import Column, write_sheet

_COLUMNS = [
    Column("file", 20),
    Column("row", 8),
    Column("text", 80),
    Column("question", 30),
    Column("label", 20),
    Column("answer", 20),
    Column("probability", 14),
    Column("needs_review", 16),
]
_SHOWN_CHARACTERS = 500


def sheet_output(path: Path, *, overwrite: bool) -> Output:
    """Refuses a name or a file that will not do, before any work."""
    if path.suffix.lower() not in SHEET_SUFFIXES or path.is_dir():
        endings = ", ".join(SHEET_SUFFIXES)
        raise ConfigurationError(f"--sheet ({path}) must name a file that ends in one of {endings}")
    extension_of(path.name)
    check_writable(str(path), [])
    # It is never refreshed, since it may be open in a spreadsheet with notes not yet saved.
    (output := Output(path, (), overwrite, private=True, flag="--sheet")).check()
    return output


def surest_mistakes(predictions: Sequence[Prediction]) -> list[Prediction]:
    wrong = (p for p in predictions if not p.failed and p.is_mistake)
    return sorted(wrong, key=lambda prediction: -prediction.confidence)


def write_mistakes(
    output: Output, predictions: Sequence[Prediction], metrics: Metrics, *, hide_cases: bool
) -> int:
    """Returns how many mistakes there are."""
    mistakes = surest_mistakes(predictions)
    columns = [column for column in _COLUMNS if not (hide_cases and column.name == "text")]
    records = _hidden(mistakes, metrics) if hide_cases else map(_record, mistakes)
    rows = ([record[column.name] for column in columns] for record in records)
    with sole_writer(output.path), output.drafting() as draft:
        write_sheet(draft.path, columns, rows)
    return len(mistakes)


def _record(mistake: Prediction) -> dict[str, Any]:
    names = dict(zip(mistake.options, option_names(mistake), strict=False))
    label, answer = (
        shortened(names.get(key, key), _SHOWN_CHARACTERS)
        for key in (mistake.expected, str(mistake.predicted))
    )
    return {
        "file": mistake.file,
        "row": mistake.row,
        "text": mistake.state,
        "question": shortened(mistake.question_text, _SHOWN_CHARACTERS),
        "label": label,
        "answer": answer,
        "probability": round(float(mistake.confidence), 4),
        "needs_review": bool(mistake.needs_review),
    }


def _hidden(mistakes: Sequence[Prediction], metrics: Metrics) -> Iterator[dict[str, Any]]:
    """The records without anything that a page with hidden cases leaves out."""
    files = {name: f"File {number}" for number, name in enumerate(metrics["files"], 1)}
    shared = {loosely(question["question"]) for question in shareable(metrics)["questions"]}
    for mistake in mistakes:
        record = _record(mistake) | {"file": files.get(mistake.file)}
        if mistake.loose_wording not in shared:
            record |= dict.fromkeys(("question", "label", "answer"))
        yield record
