"""Writes a run's metrics and report, and says what they hold."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from decision_cli.flags.evaluation import add_cost_flags, add_hide_flag, hides_cases
from decision_lab.evaluation import class_wording, wording
from decision_lab.evaluation.evidence import representative
from decision_lab.evaluation.limits import (
    add_limit_flags,
    check_limits,
    missed_limits,
    missed_recalls,
)
from decision_lab.evaluation.metrics import Metrics, measure, stored_run
from decision_lab.evaluation.predictions import METRICS, REPORT, Prediction
from decision_lab.evaluation.report.markup import check_page
from decision_lab.evaluation.report.pages import run_page
from decision_lab.evaluation.report.verdicts import verdicts
from decision_lab.evaluation.wording import percent, score, shortened
from decision_lab.files.io import write_json, write_whole
from decision_lab.progress import log
from decision_lab.text import aligned, printable

_MOST_QUESTIONS, _MOST_CLASSES, _MOST_PAIRS = 4, 6, 3


def add_result_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `conclude` reads, beside `--out`, and those of `hosting_for`."""
    add_hide_flag(parser)
    add_cost_flags(parser)
    add_limit_flags(parser)


def check_folder(folder: Path) -> dict[str, Any]:
    """Refuses one whose report would replace another program's files. Returns its `stored_run`."""
    check_page(folder / REPORT)
    return stored_run(folder) if folder.is_dir() else {}


def conclude(
    arguments: argparse.Namespace, predictions: Sequence[Prediction], facts: Mapping[str, Any]
) -> int:
    """Publishes a run in `--out`, and returns the exit status. `facts` is `measure`'s `run`."""
    hide_cases = hides_cases(arguments, arguments.out)
    metrics = publish(arguments.out, predictions, facts, hide_cases=hide_cases)
    check_limits(arguments, predictions := representative(predictions))
    missed = missed_limits(metrics, arguments.min_accuracy, arguments.max_ece)
    is_limited = arguments.min_recall or {arguments.min_accuracy, arguments.max_ece} != {None}
    if is_limited and metrics.get("only_picked"):
        missed.append("no case was drawn at random, so no limit can be met")
    if is_limited and not metrics["count"]:
        missed.append("every case is off topic, so no limit can be met")
    if arguments.min_recall:
        missed += missed_recalls(arguments.min_recall, predictions)
    for limit in missed:
        log.info(f"decisions {arguments.command}: {limit}")
    return 1 if missed else 0


def publish(
    folder: Path,
    predictions: Sequence[Prediction],
    run: Mapping[str, Any],
    *,
    hide_cases: bool = False,
) -> Metrics:
    """`measure` says what `run` may hold. It is stored, so `decisions report` shows it again."""
    metrics = write_report(folder, predictions, run, hide_cases=hide_cases)
    remarks = [*class_wording.cautions(metrics), *wording.cautions(metrics), *run.get("notes", ())]
    remarks[:0] = (f"{each.outcome} {each.text}" for each in verdicts(predictions, metrics))
    if failed := next((prediction for prediction in predictions if prediction.failed), None):
        remarks.append(f"First failure, at {failed.file}:{failed.row}: {failed.error}")
    remarks.append(f"Report: {folder / REPORT}")
    blocks = [aligned(wording.headline(metrics)), *_questions(metrics), *_learning(metrics)]
    print(*blocks, "\n".join(map(printable, remarks)), sep="\n\n")
    return metrics


def write_report(
    folder: Path, predictions: Sequence[Prediction], run: Mapping[str, Any], *, hide_cases: bool
) -> Metrics:
    metrics = measure(predictions, run)
    write_json(folder / METRICS, metrics, private=True)
    write_whole(
        folder / REPORT,
        [run_page(predictions, metrics, hide_cases=hide_cases)],
        private=not hide_cases,
    )
    return metrics


def _questions(metrics: Metrics) -> Iterator[str]:
    questions, terms = metrics["questions"], wording.terms_of(metrics)
    for question in questions[:_MOST_QUESTIONS]:
        classes = class_wording.weakest_first(question)
        header = ["Class", "Cases", "Precision", "Recall", "95% interval", "F1"]
        header += ["Caught", "To review", "Missed"] if classes[0]["review"] else []
        lines = [aligned([header, *map(_class_row, classes[:_MOST_CLASSES])])]
        if len(questions) > 1:
            about = (
                f"{class_wording.title(question, 60)} ({class_wording.overall(question, terms)})"
            )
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
    label, answer = (shortened(pair[name], 40) for name in ("label", "answer"))
    return f"“{label}” taken for “{answer}” ({pair['count']:,})"


def _learning(metrics: Metrics) -> Iterator[str]:
    if metrics["run"].get("learning_curve"):
        yield aligned(wording.learning_rows(metrics))
