"""Put two evaluation runs side by side, and say which differences are more than noise."""

import argparse
from dataclasses import asdict
from pathlib import Path

from decision_cli.common.files import write_json, write_whole
from decision_cli.common.terminal import aligned, printable
from decision_cli.evaluation import wording
from decision_cli.evaluation.comparison import differences, paired
from decision_cli.evaluation.metrics import measure, stored_run
from decision_cli.evaluation.predictions import read_run
from decision_cli.evaluation.report.pages import comparison_page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="DIR", help="an --out of `decisions evaluate`")
    parser.add_argument("second", type=Path, metavar="DIR", help="another, on the same cases")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write comparison.html and comparison.json"
    )


def run(arguments: argparse.Namespace) -> int:
    places = [arguments.first, arguments.second]
    first, second = map(read_run, places)
    pairs = paired(first, second)
    found, names = differences(pairs), _names(places)
    runs = {
        name: measure([pair[side] for pair in pairs], stored_run(places[side]))
        for side, name in enumerate(names)
    }
    scope = f"Decisions in both runs: {len(pairs):,}."
    for name, run in zip(names, (first, second), strict=True):
        if len(run) > len(pairs):
            scope += f" Left out, being only in {name}: {len(run) - len(pairs):,}."
    print(printable(scope))
    rows = wording.difference_rows(found, names) + wording.cost_rows(list(runs.values()))
    print(aligned(rows))
    if arguments.out:
        page = arguments.out / "comparison.html"
        write_whole(page, [comparison_page(runs, pairs, found, scope)])
        figures = {"version": 1, "runs": names, "count": len(pairs)}
        write_json(page.with_suffix(".json"), figures | {"differences": list(map(asdict, found))})
        print(printable(f"Report: {page}"))
    return 0


def _names(places: list[Path]) -> list[str]:
    folders = [place if place.is_dir() else place.parent for place in places]
    choices = ([f.resolve().name for f in folders], list(map(str, folders)), ["first", "second"])
    return next(names for names in choices if names[0] != names[1])
