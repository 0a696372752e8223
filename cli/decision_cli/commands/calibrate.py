"""Fit a calibration, and a threshold for review, from evaluation runs."""

import argparse
from pathlib import Path

from decision_cli.flags import add_overwrite_flag
from decision_cli.flags.targets import add_target_flags, target_of
from decision_cli.terminal import say
from decision_core.calibration_methods import METHODS
from decision_lab.calibration.api import calibrate
from decision_lab.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="an --out of `decisions evaluate`, or a filled sheet of `decisions captures export`",
    )
    add(
        "--out",
        type=Path,
        default=Path("calibration.json"),
        metavar="FILE",
        help="the file to write (default: %(default)s)",
    )
    add(
        "--method",
        choices=tuple(METHODS),
        help="the method to fit (default: picked by cross-validation)",
    )
    add_target_flags(parser)
    add_overwrite_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    result = calibrate(
        arguments.runs,
        out=arguments.out,
        target=target_of(arguments),
        method=arguments.method,
        overwrite=arguments.overwrite,
    )
    print(result.summary)
    for warning in result.warnings:
        say(f"Warning: {warning}")
    print(printable(f"Wrote {result.path}"))
    return int(result.falls_short)
