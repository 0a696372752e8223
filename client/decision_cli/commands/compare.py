"""Put two evaluation runs side by side, and say which differences are more than noise."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from decision_cli.common.files import write_json, write_whole
from decision_cli.common.terminal import aligned, printable, say
from decision_cli.evaluation import class_wording, wording
from decision_cli.evaluation.class_changes import ClassChange, class_changes
from decision_cli.evaluation.comparison import Difference, differences, paired
from decision_cli.evaluation.flags import add_hide_flag
from decision_cli.evaluation.metrics import Metrics, measure, stored_run
from decision_cli.evaluation.predictions import read_run
from decision_cli.evaluation.report.pages import comparison_page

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
        help="exit with status 1 if the second run's accuracy, or a class's recall or precision, "
        "is lower by more than noise",
    )


def run(arguments: argparse.Namespace) -> int:
    places = [arguments.first, arguments.second]
    first, second = map(read_run, places)
    pairs = paired(first, second)
    found, changes = differences(pairs), class_changes(pairs)
    names = _PLAIN_NAMES if arguments.hide_cases else _names(places)
    runs = {
        name: measure([pair[side] for pair in pairs], stored_run(places[side]))
        for side, name in enumerate(names)
    }
    terms, distinct = wording.terms_of(*runs.values()), runs[names[0]]["distinct_cases"]
    scope = f"Decisions in both runs: {len(pairs):,}."
    for name, run in zip(names, (first, second), strict=True):
        if len(run) > len(pairs):
            scope += f" Left out, being only in {name}: {len(run) - len(pairs):,}."
    scope += f" Distinct cases: {distinct:,}."
    print(printable(scope))
    rows = wording.difference_rows(found, names, terms) + wording.cost_rows(list(runs.values()))
    print(aligned(rows))
    if clear := [change for change in changes if change.better]:
        print(f"\n{aligned(class_wording.change_rows(clear, runs))}")
    else:
        print("No class differs by more than noise.")
    if arguments.out:
        page = arguments.out / "comparison.html"
        text = comparison_page(runs, pairs, found, changes, scope, hide_cases=arguments.hide_cases)
        write_whole(page, [text])
        figures = {
            "version": 1,
            "runs": names,
            "count": len(pairs),
            "distinct_cases": distinct,
            "differences": list(map(asdict, found)),
            "classes": list(map(asdict, changes)),
        }
        write_json(page.with_suffix(".json"), figures)
        print(printable(f"Report: {page}"))
    losses = _losses(found, changes, runs) if arguments.fail_if_worse else []
    for loss in losses:
        say(f"decisions compare: {names[1]} is worse. {loss}")
    return 1 if losses else 0


def _losses(
    found: Sequence[Difference], changes: Sequence[ClassChange], runs: Mapping[str, Metrics]
) -> list[str]:
    terms = wording.terms_of(*runs.values())
    gated: list[tuple[str, Difference | ClassChange]] = [
        *((terms.accuracy.title(), item) for item in found if item.measure == "accuracy"),
        *((class_wording.change_name(change, runs), change) for change in changes),
    ]
    return [
        f"{name} fell from {wording.percent(item.first)} to {wording.percent(item.second)}."
        for name, item in gated
        if item.better == "first"
    ]


def _names(places: list[Path]) -> list[str]:
    folders = [place if place.is_dir() else place.parent for place in places]
    choices = ([f.resolve().name for f in folders], list(map(str, folders)), _PLAIN_NAMES)
    return next(names for names in choices if names[0] != names[1])
