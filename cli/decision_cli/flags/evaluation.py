"""The flags of the commands that write a report: its cost, its limits and what it shows."""

import argparse
import math
from pathlib import Path

from decision_cli.flags import count, share, strictest
from decision_cli.instances import deployed_instances
from decision_lab.evaluation.hosting import Hosting
from decision_lab.evaluation.limits import Limits


def add_hide_flag(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--hide-cases",
        action="store_true",
        help="leave the cases' text, file names and hosts out of the folder's pages from now on",
    )
    add("--show-cases", action="store_true", help="undo --hide-cases")


def hide_cases_of(arguments: argparse.Namespace) -> bool | None:
    """None keeps the folder's earlier choice."""
    return arguments.hide_cases or (False if arguments.show_cases else None)


def add_promise_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--promise",
        type=Path,
        metavar="FILE",
        help="the calibration or the trained model that answers, to report if its promises held",
    )


def add_cost_flags(parser: argparse.ArgumentParser) -> None:
    cost = parser.add_argument_group("cost")
    cost.add_argument("--instance-type", metavar="TYPE", help="such as ml.c6i.8xlarge")
    cost.add_argument("--instances", type=count, metavar="N", help="how many serve the endpoint")
    cost.add_argument("--hourly-price", type=_dollars, metavar="USD", help="of one instance")


def hosting_of(arguments: argparse.Namespace) -> Hosting:
    """Asks SageMaker about the --endpoint, unless the flags say what serves it."""
    deployed = {}
    endpoint = getattr(arguments, "endpoint", None)
    if endpoint and not (arguments.instance_type and arguments.instances):
        deployed = deployed_instances(endpoint, arguments.region, arguments.profile)
    return Hosting(
        instance_type=arguments.instance_type,
        instances=arguments.instances,
        hourly_price=arguments.hourly_price,
        deployed=deployed,
    )


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits, for pipelines").add_argument
    add("--min-accuracy", type=share, metavar="SHARE", help="exit with status 1 below this")
    add(
        "--min-recall",
        type=_recall_limit,
        action="append",
        default=[],
        metavar="[OPTION=]SHARE",
        help="exit with status 1 if that option's recall, or any option's, is lower; repeat it",
    )
    add("--max-ece", type=share, metavar="ECE", help="exit with status 1 above this")
    add("--min-ndcg", type=share, metavar="NDCG", help="exit with status 1 if a ranking's is lower")


def limits_of(arguments: argparse.Namespace) -> Limits:
    recalls = strictest(arguments.min_recall)
    return Limits(
        min_accuracy=arguments.min_accuracy,
        min_recall=recalls,
        max_ece=arguments.max_ece,
        min_ndcg=arguments.min_ndcg,
    )


def _dollars(text: str) -> float:
    if not 0 < (value := float(text.removeprefix("$"))) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} must be above 0")
    return value


def _recall_limit(text: str) -> tuple[str | None, float]:
    name, equals, least = text.rpartition("=")
    try:
        return name if equals else None, share(least)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} must be like 0.9 or spam=0.9") from None
