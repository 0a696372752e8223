"""Write a run's metrics and report again from its predictions, with no endpoint."""

import argparse
from pathlib import Path

from decision_cli.evaluation.flags import add_cost_flags, add_hide_flag, hosting_for
from decision_cli.evaluation.metrics import stored_run
from decision_cli.evaluation.predictions import read_run
from decision_cli.evaluation.results import publish


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="an --out of `decisions evaluate`")
    add_hide_flag(parser)
    add_cost_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    place: Path = arguments.folder
    predictions, facts = read_run(place), stored_run(place)
    if arguments.instance_type or arguments.instances or arguments.hourly_price:
        facts["hosting"] = hosting_for(arguments, facts.get("hosting", {}).get("instances", {}))
    folder = place if place.is_dir() else place.parent
    publish(folder, predictions, facts, hide_cases=arguments.hide_cases)
    return 0
