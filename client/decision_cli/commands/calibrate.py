"""Fit a calibration, and a threshold for review, from evaluation runs."""

import argparse
from pathlib import Path

from decision_cli.common.files import write_json
from decision_cli.common.installed import require
from decision_cli.common.terminal import printable, printable_lines, say
from decision_cli.evaluation.flags import share
from decision_cli.evaluation.predictions import METRICS, PREDICTIONS, UNUSED, read_run
from decision_client import ConfigurationError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="DIR", help="an --out of `decisions evaluate`")
    add(
        "--out",
        type=Path,
        default=Path("calibration.json"),
        metavar="FILE",
        help="default: %(default)s",
    )
    add(
        "--target-accuracy",
        type=share,
        metavar="SHARE",
        help="find the threshold above which answers are at least this often right",
    )
    add("--confidence", type=share, metavar="SHARE", help="that the target holds (default: 0.95)")
    add(
        "--method",
        choices=("none", "temperature", "platt", "isotonic"),
        help="use this one (default: picked by cross-validation)",
    )


def run(arguments: argparse.Namespace) -> int:
    require("calibrating", "evaluate", "numpy", "scipy")
    from decision_cli.calibrating.calibrate import calibrate
    from decision_cli.calibrating.describe import describe, document, warnings
    from decision_cli.calibrating.threshold import Target

    target, out = None, arguments.out
    if arguments.target_accuracy is not None:
        confidence = 0.95 if arguments.confidence is None else arguments.confidence
        target = Target(accuracy=arguments.target_accuracy, confidence=confidence)
    elif arguments.confidence is not None:
        raise ConfigurationError("--confidence goes with --target-accuracy")
    if out.is_dir():
        out /= "calibration.json"
    if out.name in (METRICS, PREDICTIONS, UNUSED):
        raise ConfigurationError(f"--out {out} would overwrite a run's own file")
    predictions = [prediction for place in arguments.runs for prediction in read_run(place)]
    result = calibrate(predictions, target, arguments.method)
    write_json(out, document(result))
    print(printable_lines(describe(result)))
    for warning in warnings(result):
        say(f"Warning: {warning}")
    print(printable(f"Wrote {out}"))
    return 1 if target and not any(fit.automated_share for fit in result.fits) else 0
