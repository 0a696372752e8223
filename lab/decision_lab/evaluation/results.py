"""The result of an evaluation: its summary, and the metrics and report in its folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from decision_lab.evaluation import wording
from decision_lab.evaluation.metrics import Metrics, measure, stored_run
from decision_lab.evaluation.predictions import METRICS, REPORT, Prediction
from decision_lab.evaluation.promises import check_promises
from decision_lab.evaluation.report.markup import check_page, framed
from decision_lab.evaluation.report.pages import run_page
from decision_lab.evaluation.wording import percent, quoted, score, shortened
from decision_lab.files.io import write_json, write_whole, writing
from decision_lab.text import aligned, printable

_MOST_QUESTIONS, _MOST_CLASSES, _MOST_PAIRS = 4, 6, 3
_HIDE_CASES = ".hide-cases"


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How a model did on labelled cases. `print` gives a summary, and a notebook the report."""

    predictions: Sequence[Prediction] = field(repr=False)
    """One for each labelled question of each case."""
    metrics: Metrics = field(repr=False)
    """Every figure, as in metrics.json."""
    folder: Path | None
    """Where the predictions, the metrics and the report are, if they were written."""
    hide_cases: bool = False
    missed_limits: Sequence[str] = ()
    """A sentence for each limit that was missed."""

    @property
    def accuracy(self) -> float | None:
        """A failed request counts as a wrong answer. None for a ranking, or if all is off topic."""
        return self.metrics.get("accuracy")

    @property
    def ndcg(self) -> float | None:
        """A ranking's nDCG@10, in which a failed query counts as 0. None for questions."""
        return self.metrics.get("ndcg")

    def page(self) -> str:
        """The report, as an HTML document."""
        return run_page(self.predictions, self.metrics, hide_cases=self.hide_cases)

    def _repr_html_(self) -> str:
        return framed(self.page())

    def __str__(self) -> str:
        metrics = self.metrics
        blocks = [aligned(wording.headline(metrics)), *_questions(metrics)]
        if metrics["run"].get("learning_curve"):
            blocks.append(aligned(wording.learning_rows(metrics)))
        remarks = [
            *(f"{each.status} {each.text}" for each in check_promises(self.predictions, metrics)),
            *wording.cautions(metrics),
            *metrics["run"].get("notes", ()),
        ]
        if failed := next((each for each in self.predictions if each.failed), None):
            remarks.append(f"First failure, at {failed.file}:{failed.row}: {failed.error}")
        if self.folder:
            remarks.append(f"Report: {self.folder / REPORT}")
        return "\n\n".join([*blocks, "\n".join(map(printable, remarks))]).rstrip()


def write_run(
    folder: Path | None,
    predictions: Sequence[Prediction],
    facts: Mapping[str, Any],
    *,
    hide_cases: bool,
) -> Evaluation:
    """Writes metrics.json and report.html, unless `folder` is None. See `measure` for `facts`."""
    metrics = measure(predictions, facts)
    run = Evaluation(predictions=predictions, metrics=metrics, folder=folder, hide_cases=hide_cases)
    write_report(run)
    return run


def write_report(run: Evaluation) -> None:
    if folder := run.folder:
        hides_cases(folder, run.hide_cases or None)  # also if the caller chose for a parent folder
        write_json(folder / METRICS, run.metrics, private=True)
        write_whole(folder / REPORT, [run.page()], private=not run.hide_cases)


def check_folder(folder: Path) -> dict[str, Any]:
    """Refuses a folder in which a report would replace another program's files.

    Returns the facts of the run that is there, if any.
    """
    check_page(folder / REPORT)
    return stored_run(folder) if folder.is_dir() else {}


def hides_cases(folder: Path | None, choice: bool | None) -> bool:
    """Whether the folder's pages leave out the cases. None keeps the earlier choice.

    The folder remembers it, since its page may be where others read it.
    """
    if folder is None:
        return bool(choice)
    mark = folder / _HIDE_CASES
    if choice:
        write_whole(mark, [])
    elif choice is False and mark.exists():
        with writing(mark):
            mark.unlink()
    return mark.exists()


def _questions(metrics: Metrics) -> Iterator[str]:
    questions, terms = metrics["questions"], wording.terms_of(metrics)
    for question in questions[:_MOST_QUESTIONS]:
        classes = wording.weakest_first(question)
        header = ["Class", "Cases", "Precision", "Recall", "95% interval", "F1"]
        header += ["Caught", "To review", "Missed"] if classes[0]["review"] else []
        lines = [aligned([header, *map(_class_row, classes[:_MOST_CLASSES])])]
        if len(questions) > 1:
            about = f"{wording.title(question, 60)} ({wording.overall(question, terms)})"
            lines.insert(0, printable(about))
        if len(classes) > _MOST_CLASSES:
            lines.append(f"These are the weakest of {len(classes):,} classes.")
        if len(classes) > 2 and (pairs := question["most_confused"][:_MOST_PAIRS]):
            lines.append(printable(f"Most confused: {', '.join(map(_pair, pairs))}."))
        yield "\n".join(lines)
    if len(questions) > _MOST_QUESTIONS:
        yield f"These are the first of {len(questions):,} questions."


def _class_row(figures: Mapping[str, Any]) -> list[str]:
    return [
        shortened(figures["option"], 40),
        f"{figures['labelled']:,}",
        percent(figures["precision"]),
        percent(figures["recall"]),
        wording.interval(figures["recall_interval"]),
        score(figures["f1"]),
        *(f"{count:,}" for count in (figures["review"] or {}).values()),
    ]


def _pair(pair: Mapping[str, Any]) -> str:
    return f"{quoted(pair['label'], 40)} taken for {quoted(pair['answer'], 40)} ({pair['count']:,})"
