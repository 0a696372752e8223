"""Write a run's metrics and report again from its predictions, with no endpoint."""

import argparse
from pathlib import Path

from decision_cli.flags import add_overwrite_flag
from decision_cli.flags.evaluation import (
    add_cost_flags,
    add_hide_flag,
    add_promise_flag,
    hide_cases_of,
    hosting_of,
)
from decision_lab.asking.ranking import check_settings
from decision_lab.evaluation.hosting import Hosting
from decision_lab.evaluation.predictions import read_run
from decision_lab.evaluation.promises import promises_for_run, read_promises
from decision_lab.evaluation.ranking.report import write_misses, write_ranking_run
from decision_lab.evaluation.ranking.stored import holds_rankings, read_rankings
from decision_lab.evaluation.report.sheet import sheet_output, write_mistakes
from decision_lab.evaluation.results import Evaluation, check_folder, hides_cases, write_run
from decision_lab.evaluation.wording import terms_of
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
    if rankings := read_rankings(place) if holds_rankings(place) else []:
        check_settings(None, promise=arguments.promise)
    predictions, facts = [] if rankings else read_run(place), check_folder(folder)
    sheet = arguments.sheet and sheet_output(arguments.sheet, overwrite=arguments.overwrite)
    if arguments.promise:
        facts |= promises_for_run(predictions, read_promises(arguments.promise), facts)
    if (hosting := hosting_of(arguments)) != Hosting():
        facts["hosting"] = hosting.to_json(facts.get("hosting"))
    hide_cases = hides_cases(folder, hide_cases_of(arguments))
    result: Evaluation
    if rankings:
        print(result := write_ranking_run(folder, rankings, facts, hide_cases=hide_cases))
        count = sheet and write_misses(sheet, result)
    else:
        print(result := write_run(folder, predictions, facts, hide_cases=hide_cases))
        count = sheet and write_mistakes(sheet, predictions, result.metrics, hide_cases=hide_cases)
    if sheet:
        print(printable(f"Sheet of {terms_of(result.metrics).mistake}s ({count:,}): {sheet.path}"))
    return 0
