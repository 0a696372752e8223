"""Writes a run's metrics and report, and says what they hold."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from decision_cli.common.files import write_json, write_whole
from decision_cli.common.terminal import aligned, printable, say
from decision_cli.evaluation import wording
from decision_cli.evaluation.flags import add_cost_flags, share
from decision_cli.evaluation.metrics import Metrics, measure
from decision_cli.evaluation.predictions import METRICS, REPORT, Prediction
from decision_cli.evaluation.report.pages import run_page


def add_result_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `conclude` reads, beside `--out`, and those of `hosting_for`."""
    add_cost_flags(parser)
    add = parser.add_argument_group("limits, for pipelines").add_argument
    add("--min-accuracy", type=share, metavar="SHARE", help="exit with status 1 below this")
    add("--max-ece", type=share, metavar="ECE", help="exit with status 1 above this")


def conclude(
    arguments: argparse.Namespace, predictions: Sequence[Prediction], facts: Mapping[str, Any]
) -> int:
    """Publishes a run in `--out`, and returns the exit status. `facts` is `measure`'s `run`."""
    metrics = publish(arguments.out, predictions, facts)
    missed = missed_limits(metrics, arguments.min_accuracy, arguments.max_ece)
    for limit in missed:
        say(f"decisions {arguments.command}: {limit}")
    return 1 if missed else 0


def publish(folder: Path, predictions: Sequence[Prediction], run: Mapping[str, Any]) -> Metrics:
    metrics = measure(predictions, run)
    write_json(folder / METRICS, metrics)
    write_whole(folder / REPORT, [run_page(predictions, metrics)])
    print(aligned(wording.headline(metrics)), *wording.cautions(metrics), sep="\n")
    if failed := next((prediction for prediction in predictions if prediction.failed), None):
        print(printable(f"First failure, at {failed.file}:{failed.row}: {failed.error}"))
    print(printable(f"Report: {folder / REPORT}"))
    return metrics


def missed_limits(metrics: Metrics, min_accuracy: float | None, max_ece: float | None) -> list[str]:
    missed = []
    if metrics["failed"] == metrics["count"]:
        return ["every request failed"]
    if min_accuracy is not None and metrics["accuracy"] < min_accuracy:
        missed.append(f"accuracy {metrics['accuracy']:.4f} is below --min-accuracy {min_accuracy}")
    # Otherwise an endpoint could pass by failing on the hard cases.
    failed = metrics["failed"] / metrics["count"]
    ece = metrics["ece"] * (1 - failed) + failed
    if max_ece is not None and ece > max_ece:
        counted = ", with each failure as a certain mistake," if failed else ""
        missed.append(f"ECE {ece:.4f}{counted} is above --max-ece {max_ece}")
    return missed
