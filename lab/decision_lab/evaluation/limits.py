"""The limits that a pipeline sets on a run, and which of them it missed."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from decision_cli.flags.evaluation import share
from decision_client import ConfigurationError
from decision_lab.cases.case import YES_NO, Label
from decision_lab.evaluation.class_wording import question_name
from decision_lab.evaluation.classes import by_question, identity
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.predictions import Prediction, on_topic
from decision_lab.evaluation.wording import shortened, terms_of
from decision_lab.grouping import grouped

_ALSO_CALLED = dict(zip(YES_NO, ("yes", "no"), strict=True))
_MOST_LISTED = 20


class RecallLimit(NamedTuple):
    name: str | None
    """`OPTION` or `KEY:OPTION`, or None for every option."""
    least: float


def recall_limit(text: str) -> RecallLimit:
    name, equals, least = text.rpartition("=")
    try:
        return RecallLimit(name if equals else None, share(least))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} must be like 0.9 or spam=0.9") from None


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits, for pipelines").add_argument
    add("--min-accuracy", type=share, metavar="SHARE", help="exit with status 1 below this")
    add(
        "--min-recall",
        type=recall_limit,
        action="append",
        default=[],
        metavar="[OPTION=]SHARE",
        help="exit with status 1 if that option's recall, or any option's, is lower; repeat it",
    )
    add("--max-ece", type=share, metavar="ECE", help="exit with status 1 above this")


def check_limits(arguments: argparse.Namespace, labels: Iterable[Label | Prediction]) -> None:
    """Refuses a limit that could never be met. It needs no answers, so call it before a run."""
    if not (named := [limit.name for limit in arguments.min_recall if limit.name is not None]):
        return
    kinds = {(label.key, tuple(label.options), label.expected) for label in labels}
    labelled = {
        name
        for key, options, label in kinds
        if label in options
        for name in _names(key, options, label)
    }
    offered = {(key, options, option) for key, options, _ in kinds for option in options}
    for name in named:
        if name in labelled:
            continue
        if any(name in _names(*kind) for kind in offered):
            raise ConfigurationError(f"--min-recall names {name!r}, and no case has that label")
        known = sorted({option for *_, option in offered})
        more = ", ..." if known[_MOST_LISTED:] else ""
        raise ConfigurationError(
            f"--min-recall names {name!r}, which is not an option; "
            f"the options are {', '.join(map(repr, known[:_MOST_LISTED]))}{more}"
        )


def missed_limits(metrics: Metrics, min_accuracy: float | None, max_ece: float | None) -> list[str]:
    scored = metrics if metrics["count"] else metrics["off_topic"]
    if scored["failed"] == scored["count"]:
        return ["every request failed"]
    if not metrics["count"]:
        return []
    missed = []
    if min_accuracy is not None and metrics["accuracy"] < min_accuracy:
        figure = f"{terms_of(metrics).accuracy} {metrics['accuracy']:.4f}"
        missed.append(f"{figure} is below --min-accuracy {min_accuracy}")
    # Otherwise an endpoint could pass by failing on the hard cases.
    failed = metrics["failed"] / metrics["count"]
    ece = metrics["ece"] * (1 - failed) + failed
    if max_ece is not None and ece > max_ece:
        counted = ", with each failure as a certain mistake," if failed else ""
        missed.append(f"ECE {ece:.4f}{counted} is above --max-ece {max_ece}")
    return missed


def missed_recalls(
    limits: Sequence[RecallLimit], predictions: Sequence[Prediction]
) -> Iterator[str]:
    strictest = dict(sorted(limits, key=lambda limit: limit.least))

    def limit_for(prediction: Prediction) -> tuple[str, float]:
        names = [*_names(prediction.key, prediction.options, prediction.expected), None]
        return prediction.expected, next((strictest[n] for n in names if n in strictest), 0)

    questions = by_question(on_topic(predictions))
    for asked in questions:
        where = f" in “{question_name(**identity(asked), length=60)}”" if questions[1:] else ""
        for (option, least), labelled in grouped(asked, limit_for).items():
            caught = sum(prediction.correct for prediction in labelled)
            if (recall := caught / len(labelled)) < least:
                yield (
                    f"recall {recall:.4f} of “{shortened(option, 60)}”{where} "
                    f"({caught:,} of {len(labelled):,}) is below --min-recall {least}"
                )


def _names(key: str, options: Sequence[str], option: str) -> list[str]:
    """What a limit may call this class, the most exact first."""
    plain = [option, _ALSO_CALLED[option]] if tuple(options) == YES_NO else [option]
    return [*(f"{key}:{name}" for name in plain), *plain]
