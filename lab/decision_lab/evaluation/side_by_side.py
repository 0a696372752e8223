"""The comparison of two runs: its summary, its page and its figures."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError, InvalidRequestError
from decision_lab.evaluation import class_wording, wording
from decision_lab.evaluation.class_changes import ClassChange, class_changes
from decision_lab.evaluation.comparison import Difference, Pair, differences, paired
from decision_lab.evaluation.evidence import representative
from decision_lab.evaluation.metrics import Metrics, measure
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.report.markup import check_page, framed
from decision_lab.evaluation.report.pages import comparison_page
from decision_lab.files.io import read_json_object, write_json, write_whole
from decision_lab.files.outputs import NOT_OURS
from decision_lab.text import aligned, printable

PAGE = "comparison.html"


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """Two runs on the cases that they share. `print` gives a summary, and a notebook the page."""

    runs: Mapping[str, Metrics]
    """Each run's figures on those cases, by its name."""
    pairs: Sequence[Pair]
    differences: Sequence[Difference]
    changes: Sequence[ClassChange]
    scope: str
    """Says which cases were compared."""
    folder: Path | None
    hide_cases: bool

    @property
    def losses(self) -> list[str]:
        """A sentence for each way in which the second run is worse, by more than noise."""
        accuracy = wording.terms_of(*self.runs.values()).accuracy.title()
        tested: list[tuple[str, Difference | ClassChange]] = [
            *((accuracy, item) for item in self.differences if item.measure == "accuracy"),
            *((class_wording.change_name(change, self.runs), change) for change in self.changes),
        ]
        return [
            f"{name} fell from {wording.percent(item.first)} to {wording.percent(item.second)}."
            for name, item in tested
            if item.better == "first"
        ]

    def page(self) -> str:
        return comparison_page(
            self.runs,
            self.pairs,
            self.differences,
            self.changes,
            self.scope,
            hide_cases=self.hide_cases,
        )

    def _repr_html_(self) -> str:
        return framed(self.page())

    def __str__(self) -> str:
        lines = [
            printable(self.scope),
            aligned(wording.difference_rows(self.differences, self.runs)),
        ]
        if clear := [change for change in self.changes if change.better]:
            lines += ["", aligned(class_wording.change_rows(clear, self.runs))]
        else:
            lines.append("No class differs by more than noise.")
        if self.folder:
            lines.append(printable(f"Report: {self.folder / PAGE}"))
        return "\n".join(lines)


def check_comparison(out: Path) -> None:
    """Refuses a folder in which a comparison would replace another program's files."""
    check_page(page := out / PAGE)
    if (figures := page.with_suffix(".json")).exists():
        with suppress(InvalidRequestError):
            if {"runs", "differences"} <= read_json_object(str(figures)).keys():
                return
        raise ConfigurationError(f"{figures} {NOT_OURS}; move it, or choose another folder")


def write_comparison(
    folder: Path | None,
    answers: Mapping[str, Sequence[Prediction]],
    facts: Sequence[Mapping[str, Any]],
    *,
    hide_cases: bool,
) -> Comparison:
    """Writes comparison.html and comparison.json, unless `folder` is None.

    `answers` are the two runs' predictions by name, and `facts` their facts in the same order.
    """
    names, (first, second) = list(answers), map(representative, answers.values())
    pairs = paired(first, second)
    scored = [pair for pair in pairs if not (pair[0].off_topic or pair[1].off_topic)]
    found, changes = differences(scored) if scored else [], class_changes(scored)
    runs = {
        name: measure([pair[side] for pair in pairs], facts[side])
        for side, name in enumerate(names)
    }
    distinct = runs[names[0]]["distinct_cases"]
    scope = f"Decisions in both runs: {len(pairs):,}."
    for name, run in zip(names, (first, second), strict=True):
        if len(run) > len(pairs):
            scope += f" Left out, being only in {name}: {len(run) - len(pairs):,}."
    scope += f" Distinct cases: {distinct:,}."
    if len(scored) < len(pairs):
        scope += f" Left out of the tests, being off topic: {len(pairs) - len(scored):,}."
    if first[0].picked or second[0].picked:
        scope += " They were picked for being hard, and do not describe your traffic."
    comparison = Comparison(
        runs=runs,
        pairs=pairs,
        differences=found,
        changes=changes,
        scope=scope,
        folder=folder,
        hide_cases=hide_cases,
    )
    if folder:
        write_whole(page := folder / PAGE, [comparison.page()], private=not hide_cases)
        figures = {
            "version": 1,
            "runs": names,
            "count": len(pairs),
            "distinct_cases": distinct,
            "differences": list(map(asdict, found)),
            "classes": list(map(asdict, changes)),
        }
        write_json(page.with_suffix(".json"), figures)
    return comparison
