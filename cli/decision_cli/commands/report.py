"""Write a run's metrics and report again from its predictions, with no endpoint."""

import argparse
from pathlib import Path

from decision_cli.flags.evaluation import add_cost_flags, add_hide_flag, hides_cases, hosting_for
from decision_lab.evaluation.predictions import read_run
from decision_lab.evaluation.report.promises import (
    add_promise_flag,
    promises_for_run,
    read_promises,
)
from decision_lab.evaluation.report.sheet import sheet_output, write_mistakes
from decision_lab.evaluation.results import check_folder, publish
from decision_lab.evaluation.wording import terms_of
from decision_lab.files.outputs import add_overwrite_flag
from decision_lab.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="an --out of `decisions evaluate`")
    add_promise_flag(parser)
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE", help="also list every mistake, as .xlsx, .csv or .tsv"
    )
    add_overwrite_flag(parser, "--sheet")
    add_hide_flag(parser)
    add_cost_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    place: Path = arguments.folder
    folder = place if place.is_dir() else place.parent
    predictions, facts = read_run(place), check_folder(folder)
    sheet = arguments.sheet and sheet_output(arguments.sheet, overwrite=arguments.overwrite)
    if arguments.promise:
        facts |= promises_for_run(predictions, read_promises(arguments.promise), facts)
    if arguments.instance_type or arguments.instances or arguments.hourly_price:
        facts["hosting"] = hosting_for(arguments, {}, facts.get("hosting"))
    hide_cases = hides_cases(arguments, folder)
    metrics = publish(folder, predictions, facts, hide_cases=hide_cases)
    if sheet:
        count = write_mistakes(sheet, predictions, metrics, hide_cases=hide_cases)
        print(printable(f"Sheet of {terms_of(metrics).mistake}s ({count:,}): {sheet.path}"))
    return 0
