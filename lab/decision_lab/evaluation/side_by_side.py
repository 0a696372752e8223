"""Prints and writes the comparison of two runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError, InvalidRequestError
from decision_lab.evaluation import class_wording, wording
from decision_lab.evaluation.class_changes import ClassChange, class_changes
from decision_lab.evaluation.comparison import Difference, differences, paired
from decision_lab.evaluation.evidence import representative
from decision_lab.evaluation.metrics import Metrics, measure
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.report.markup import check_page
from decision_lab.evaluation.report.pages import comparison_page
from decision_lab.files.io import read_json_object, write_json, write_whole
from decision_lab.files.outputs import NOT_OURS
from decision_lab.text import aligned, printable

PAGE = "comparison.html"


def check_comparison(out: Path) -> None:
    """Refuses a folder in which a comparison would replace another program's files."""
    check_page(page := out / PAGE)
    if (figures := page.with_suffix(".json")).exists():
        with suppress(InvalidRequestError):
            if {"runs", "differences"} <= read_json_object(str(figures)).keys():
                return
        raise ConfigurationError(f"{figures} {NOT_OURS}; move it, or choose another folder")


def publish_comparison(
    answers: Mapping[str, Sequence[Prediction]],
    facts: Sequence[Mapping[str, Any]],
    out: Path | None,
    *,
    hide_cases: bool,
) -> list[str]:
    """Returns a sentence for each way in which the second run is worse, by more than noise."""
    names, (first, second) = list(answers), map(representative, answers.values())
    pairs = paired(first, second)
    scored = [pair for pair in pairs if not (pair[0].off_topic or pair[1].off_topic)]
    found, changes = differences(scored) if scored else [], class_changes(scored)
    runs = {
        name: measure([pair[side] for pair in pairs], facts[side])
        for side, name in enumerate(names)
    }
    terms, distinct = wording.terms_of(*runs.values()), runs[names[0]]["distinct_cases"]
    scope = f"Decisions in both runs: {len(pairs):,}."
    for name, run in zip(names, (first, second), strict=True):
        if len(run) > len(pairs):
            scope += f" Left out, being only in {name}: {len(run) - len(pairs):,}."
    scope += f" Distinct cases: {distinct:,}."
    if len(scored) < len(pairs):
        scope += f" Left out of the tests, being off topic: {len(pairs) - len(scored):,}."
    if first[0].picked or second[0].picked:
        scope += " They were picked for being hard, and do not describe your traffic."
    print(printable(scope))
    rows = wording.difference_rows(found, names, terms) + wording.untested_rows(list(runs.values()))
    print(aligned(rows))
    if clear := [change for change in changes if change.better]:
        print(f"\n{aligned(class_wording.change_rows(clear, runs))}")
    else:
        print("No class differs by more than noise.")
    if out:
        page = out / PAGE
        text = comparison_page(runs, pairs, found, changes, scope, hide_cases=hide_cases)
        write_whole(page, [text], private=not hide_cases)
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
    return _losses(found, changes, runs)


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
