"""The comparison of two runs: its summary, its page and its figures."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError, InvalidRequestError
from decision_lab.evaluation.evidence import representative
from decision_lab.evaluation.metrics import Metrics, measure, shareable
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.report.charts import charts
from decision_lab.evaluation.report.markup import (
    Markup,
    check_page,
    document,
    framed,
    section,
    table,
    tag,
)
from decision_lab.evaluation.report.pages import MOST_ROWS, about, answer_cell, case_cell
from decision_lab.evaluation.results import hides_cases
from decision_lab.evaluation.significance import (
    ClassChange,
    Difference,
    Pair,
    class_changes,
    differences,
    paired,
)
from decision_lab.evaluation.wording import (
    RANKING_MEASURES,
    cost,
    duration,
    percent,
    quoted,
    score,
    shortened,
    terms_of,
    title,
)
from decision_lab.files.io import read_json_object, write_json, write_whole
from decision_lab.files.outputs import NOT_OURS
from decision_lab.text import aligned, printable

PAGE = "comparison.html"
_LEAST_CHANGES = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(ABC):
    """Two runs on the cases that they share. `print` gives a summary, and a notebook the page."""

    runs: Mapping[str, Metrics]
    """Each run's figures on those cases, by its name."""
    differences: Sequence[Difference]
    scope: str
    """Says which cases were compared."""
    folder: Path | None
    hide_cases: bool

    @property
    @abstractmethod
    def losses(self) -> list[str]:
        """A sentence for each way in which the second run is worse, by more than noise."""

    @abstractmethod
    def page(self) -> str:
        """The comparison, as an HTML document."""

    def write(self, **figures: object) -> None:
        """Writes comparison.html and comparison.json, if there is a folder."""
        if self.folder:
            hides_cases(self.folder, self.hide_cases or None)
            write_whole(page := self.folder / PAGE, [self.page()], private=not self.hide_cases)
            found = {"runs": list(self.runs), "differences": list(map(asdict, self.differences))}
            write_json(page.with_suffix(".json"), {"version": 1, **found, **figures})

    def _repr_html_(self) -> str:
        return framed(self.page())

    def __str__(self) -> str:
        return "\n".join(
            [
                printable(self.scope),
                aligned(_difference_rows(self.differences, self.runs)),
                *self._more_lines(),
                *([printable(f"Report: {self.folder / PAGE}")] if self.folder else ()),
            ]
        )

    def _more_lines(self) -> list[str]:
        return []

    def _document(self, abouts: Mapping[str, str], *sections: Markup) -> str:
        header, *rows = _difference_rows(self.differences, self.runs)
        return document(
            " against ".join(self.runs),
            *(tag("p", f"{name}: {text}", class_="note") for name, text in abouts.items()),
            section(
                "Differences",
                f"{self.scope} Chance alone gives a change beyond the noise one time in twenty.",
                table(header, rows, "numbers"),
            ),
            *sections,
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class RunComparison(Comparison):
    pairs: Sequence[Pair]
    changes: Sequence[ClassChange]

    @property
    def losses(self) -> list[str]:
        accuracy = terms_of(*self.runs.values()).accuracy.title()
        tested: list[tuple[str, Difference | ClassChange]] = [
            *((accuracy, item) for item in self.differences if item.measure == "accuracy"),
            *((_change_name(change, self.runs), change) for change in self.changes),
        ]
        return [
            f"{name} fell from {percent(item.first)} to {percent(item.second)}."
            for name, item in tested
            if item.better == "first"
        ]

    def page(self) -> str:
        runs, changes = self.runs, self.changes
        (first, second), right = runs, terms_of(*runs.values()).right.capitalize()
        changed = [pair for pair in self.pairs if pair[0].is_mistake != pair[1].is_mistake]
        second_only = sum(not pair[1].is_mistake for pair in changed)
        if self.hide_cases:
            runs = {name: shareable(run) for name, run in runs.items()}
            shared = {(each["key"], each["question"]) for each in runs[first]["questions"]}
            changes = [change for change in changes if (change.key, change.question) in shared]
        return self._document(
            {name: about(run) for name, run in runs.items()},
            *_class_section(changes, runs),
            charts(runs),
            section(
                "Where they disagree",
                f"{right} only in {first}: {len(changed) - second_only:,}. "
                f"{right} only in {second}: {second_only:,}.",
                *(() if self.hide_cases else _disagreements(changed, list(runs))),
            ),
        )

    def _more_lines(self) -> list[str]:
        if clear := [change for change in self.changes if change.better]:
            return ["", aligned(_change_rows(clear, self.runs))]
        return ["No class differs by more than noise."]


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
) -> RunComparison:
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
    scope = scope_of("Decisions", len(pairs), dict(zip(names, (first, second), strict=True)))
    scope += f" Distinct cases: {distinct:,}."
    if len(scored) < len(pairs):
        scope += f" Left out of the tests, being off topic: {len(pairs) - len(scored):,}."
    if first[0].picked or second[0].picked:
        scope += " They were picked for being hard, and do not describe your traffic."
    comparison = RunComparison(
        runs=runs,
        pairs=pairs,
        differences=found,
        changes=changes,
        scope=scope,
        folder=folder,
        hide_cases=hide_cases,
    )
    comparison.write(count=len(pairs), distinct_cases=distinct, classes=list(map(asdict, changes)))
    return comparison


def scope_of(unit: str, shared: int, runs: Mapping[str, Sized]) -> str:
    scope = f"{unit} in both runs: {shared:,}."
    for name, run in runs.items():
        if len(run) > shared:
            scope += f" Left out, being only in {name}: {len(run) - shared:,}."
    return scope


def _difference_rows(found: Iterable[Difference], runs: Mapping[str, Metrics]) -> list[list[str]]:
    """The table of a comparison, with its header."""
    names, terms = list(runs), terms_of(*runs.values())
    styles = {
        "accuracy": (terms.accuracy.title(), percent),
        "ece": ("ECE", score),
        "brier": ("Brier", score),
        "log_loss": ("Log loss", score),
        **RANKING_MEASURES,
        "mean_seconds": ("Mean latency", duration),
    }
    rows = [["", *names, "Change", "Noise", "p", "Verdict"]]
    for item in found:
        name, show = styles[item.measure]
        change = ("-" if item.difference < 0 else "+") + show(abs(item.difference))
        figures = [show(item.first), show(item.second), change, f"±{show(item.noise)}"]
        rows.append([name, *figures, f"{item.p_value:.4f}", _verdict(item.better, names)])
    return rows + [row + [""] * 4 for row in _untested_rows(list(runs.values()))]


def _untested_rows(runs: Sequence[Metrics]) -> list[list[str]]:
    """The figures that a comparison shows with no verdict."""
    latencies = [
        [f"Latency {name}", *(duration(run["latency_seconds"][name]) for run in runs)]
        for name in ("p50", "p95")
    ]
    passed = [run.get("off_topic") and run["off_topic"]["unflagged_share"] for run in runs]
    off_topic = [["Off topic, unflagged", *map(percent, passed)]]
    return [
        *(off_topic if any(run.get("off_topic") for run in runs) else ()),
        *latencies,
        ["Cost per 1,000", *(cost(run)[0] for run in runs)],
        ["Failed", *(f"{sum(run['errors'].values()):,}" for run in runs)],
    ]


def _change_rows(changes: Iterable[ClassChange], runs: Mapping[str, Metrics]) -> list[list[str]]:
    """The table of classes that changed, with its header."""
    rows = [["", *runs, "p", "Verdict"]]
    for item in changes:
        p_value = f"{item.p_value:.4f}" if item.p_value >= 0.0001 else "<0.0001"
        figures = [percent(item.first), percent(item.second), p_value]
        rows.append([_change_name(item, runs), *figures, _verdict(item.better, list(runs))])
    return rows


def _change_name(change: ClassChange, runs: Mapping[str, Metrics]) -> str:
    where = f" in “{title(asdict(change), 40)}”"
    if change.option is None:
        return terms_of(*runs.values()).accuracy.title() + where
    alone = all(len(metrics["questions"]) == 1 for metrics in runs.values())
    return f"{change.measure.title()} of {quoted(change.option)}{'' if alone else where}"


def _verdict(better: str | None, names: Sequence[str]) -> str:
    if better is None:
        return "within noise"
    return f"more than noise: {names[better == 'second']} is better"


def _class_section(changes: Sequence[ClassChange], runs: Mapping[str, Metrics]) -> Iterator[Markup]:
    if shown := [c for rank, c in enumerate(changes) if c.better or rank < _LEAST_CHANGES]:
        header, *rows = _change_rows(shown, runs)
        yield section(
            "Classes",
            f"The {len(shown):,} clearest of {len(changes):,} changes. Each p is corrected for "
            "their number, so chance alone puts any of them beyond noise one time in twenty.",
            table(header, ([tag("div", n, class_="text"), *rest] for n, *rest in rows), "numbers"),
        )


def _disagreements(changed: Sequence[Pair], names: Sequence[str]) -> Iterator[Markup]:
    starkest = heapq.nlargest(MOST_ROWS, changed, key=lambda p: p[0].confidence + p[1].confidence)
    if rows := [
        [case_cell(a), shortened(a.expected, 60), answer_cell(a), answer_cell(b)]
        for a, b in starkest
    ]:
        yield table(["Case, the surest first", "Label", *names], rows, "cases")
