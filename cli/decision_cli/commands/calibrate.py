"""Fit a calibration, and a threshold for review, from evaluation runs."""

import argparse
import json
from contextlib import suppress
from pathlib import Path

from decision_cli.flags import add_overwrite_flag
from decision_cli.flags.targets import add_target_flags, target_of
from decision_cli.terminal import say
from decision_client import ConfigurationError, DecisionError
from decision_core.calibration import Calibration
from decision_core.calibration_methods import METHODS
from decision_lab.calibration.targets import Target, promises_in, question_in
from decision_lab.cases.sheet_cases import SHEET_SUFFIXES, captured_answers
from decision_lab.evaluation.predictions import METRICS, PREDICTIONS, UNUSED, Prediction, read_run
from decision_lab.files.io import write_json
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.installed import require
from decision_lab.tables.writers import check_writable
from decision_lab.text import printable, printable_lines

_KIND = "a calibration"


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
        help="default: %(default)s",
    )
    add(
        "--method",
        choices=tuple(METHODS),
        help="use this one (default: picked by cross-validation)",
    )
    add_target_flags(parser)
    add_overwrite_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    require("calibrating", "evaluate", "numpy", "scipy")
    from decision_lab.calibration.calibrate import calibrate
    from decision_lab.calibration.describe import describe, document, warnings

    target, out = target_of(arguments), arguments.out
    if out.is_dir():
        out /= "calibration.json"
    if out.name in (METRICS, PREDICTIONS, UNUSED):
        raise ConfigurationError(f"--out {out} would overwrite a run's own file")
    check_writable(str(out), map(str, arguments.runs))
    predictions = [prediction for place in arguments.runs for prediction in _read(place)]
    result = calibrate(predictions, target, arguments.method)
    asked = [question_in(each) for fit in result.fits for each in fit.questions.values()]
    holds = [_KIND, *promises_in(target), *dict.fromkeys(asked)]
    output = Output(out, holds, arguments.overwrite, recognise=_held_by)
    with sole_writer(out):
        output.check()
        with output.drafting() as draft:
            write_json(draft.path, document(result))
            draft.falls_short = result.falls_short
    print(printable_lines(describe(result)))
    for warning in warnings(result):
        say(f"Warning: {warning}")
    print(printable(f"Wrote {draft.path}"))
    return int(result.falls_short)


def _held_by(file: Path) -> list[str]:
    with suppress(AttributeError, LookupError, TypeError, ValueError, DecisionError):
        rules = Calibration.read(file).rules
        stored = json.loads(file.read_bytes())
        wanted = stored["target"]
        target = wanted and Target(
            accuracy=wanted.get("accuracy"),
            recall=dict(wanted.get("recall", ())),
            precision=dict(wanted.get("precision", ())),
        )
        asked = (question_in(each) for rule in stored["rules"] for each in rule["asked"].values())
        by_hand = ["--target-accuracy" for rule in rules if rule.threshold is not None]
        return [_KIND, *promises_in(target), *by_hand, *asked]
    return []


def _read(place: Path) -> list[Prediction]:
    is_sheet = place.suffix.lower() in SHEET_SUFFIXES and not place.is_dir()
    return captured_answers(str(place)) if is_sheet else read_run(place)
