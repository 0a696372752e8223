"""Put two evaluation runs side by side, and say which differences are more than noise."""

import argparse
from pathlib import Path

from decision_cli.flags.evaluation import add_hide_flag, hide_cases_of
from decision_cli.terminal import say
from decision_lab.errors import BadInputError
from decision_lab.evaluation.comparison import Comparison, check_comparison, write_comparison
from decision_lab.evaluation.metrics import stored_run
from decision_lab.evaluation.predictions import read_run
from decision_lab.evaluation.ranking.comparison import compare_rankings
from decision_lab.evaluation.ranking.stored import holds_rankings, read_rankings
from decision_lab.evaluation.results import hides_cases

_PLAIN_NAMES = ["first", "second"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="DIR", help="an --out of `decisions evaluate`")
    parser.add_argument("second", type=Path, metavar="DIR", help="another, on the same cases")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write comparison.html and comparison.json"
    )
    add_hide_flag(parser)
    parser.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit with status 1 if the second run's accuracy or nDCG@10, or a class's recall or "
        "precision, is lower by more than noise",
    )


def run(arguments: argparse.Namespace) -> int:
    places = [arguments.first, arguments.second]
    rankings = [read_rankings(place) for place in places if holds_rankings(place)]
    runs = [read_run(place) for place in places if not holds_rankings(place)]
    if rankings and runs:
        ranking, other = sorted(places, key=holds_rankings, reverse=True)
        raise BadInputError(
            f"{ranking} holds a ranking and {other} answers to questions; name two of one kind"
        )
    facts = list(map(stored_run, places))
    if arguments.out:
        check_comparison(arguments.out)
    hide_cases = hides_cases(arguments.out, hide_cases_of(arguments))
    names = _PLAIN_NAMES if hide_cases else _names(places)
    comparison: Comparison
    if rankings:
        ranked = dict(zip(names, rankings, strict=True))
        comparison = compare_rankings(arguments.out, ranked, facts, hide_cases=hide_cases)
    else:
        answers = dict(zip(names, runs, strict=True))
        comparison = write_comparison(arguments.out, answers, facts, hide_cases=hide_cases)
    print(comparison)
    losses = comparison.losses if arguments.fail_if_worse else []
    for loss in losses:
        say(f"decisions compare: {names[1]} is worse. {loss}")
    return 1 if losses else 0


def _names(places: list[Path]) -> list[str]:
    folders = [place if place.is_dir() else place.parent for place in places]
    choices = ([f.resolve().name for f in folders], list(map(str, folders)), _PLAIN_NAMES)
    return next(names for names in choices if names[0] != names[1])
