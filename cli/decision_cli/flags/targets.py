"""The flags that say what a calibration or a trained model must promise."""

import argparse
from contextlib import suppress
from typing import Any

from decision_cli.flags import share, strictest
from decision_lab.calibration.targets import Target


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "promises", "Repeat a flag for more options. QUESTION:OPTION names one question's option."
    ).add_argument
    add(
        "--target-accuracy",
        type=share,
        metavar="SHARE",
        help="find the threshold above which answers are at least this often right",
    )
    for measure, meaning in (
        ("recall", "this share of OPTION's cases is answered so, or flagged for review"),
        ("precision", "this share of the unflagged answers OPTION is right"),
    ):
        add(
            f"--target-{measure}",
            type=_class_target,
            action="append",
            default=[],
            metavar="OPTION=SHARE",
            help=f"at least {meaning}",
        )
    add("--confidence", type=share, metavar="SHARE", help="that all targets hold (default: 0.95)")


def target_of(arguments: argparse.Namespace) -> Target | None:
    """None if no flag of `add_target_flags` was given."""
    settings = {
        "accuracy": arguments.target_accuracy,
        "recall": strictest(arguments.target_recall) or None,
        "precision": strictest(arguments.target_precision) or None,
        "confidence": arguments.confidence,
    }
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    return Target(**given) if given else None


def _class_target(text: str) -> tuple[str, float]:
    name, _, least = text.rpartition("=")
    with suppress(ValueError):
        if name.strip():
            return name.strip(), share(least)
    raise argparse.ArgumentTypeError(f"{text} must be an option and a share, such as spam=0.95")
