"""Figures in words, alike on the terminal and in the report."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from decision_client import ConfigurationError
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.evaluation.comparison import Difference
from decision_lab.evaluation.metrics import Metrics

Figure = tuple[str, str, str]
"""A name, a value and a remark."""
_NO_VALUE = "n/a"
_MOST_OPTIONS = 20


class Terms(NamedTuple):
    """An answer that differs from another model's need not be wrong, so it gets other words."""

    accuracy: str
    right: str
    mistake: str
    worst: str


_BY_LABELS = Terms("accuracy", "right", "mistake", "Worst mistakes")
_BY_TEACHER = Terms("agreement", "in agreement", "disagreement", "Surest disagreements")


def terms_of(*runs: Metrics) -> Terms:
    return _BY_TEACHER if any(metrics["run"].get("teacher") for metrics in runs) else _BY_LABELS


def percent(share: float | None) -> str:
    return _NO_VALUE if share is None else f"{share:.1%}"


def score(value: float | None) -> str:
    return _NO_VALUE if value is None else f"{value:.3f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _NO_VALUE
    return f"{seconds * 1000:.0f} ms" if abs(seconds) < 1 else f"{seconds:.2f} s"


def interval(ends: Sequence[float] | None) -> str:
    return _NO_VALUE if ends is None else f"{percent(ends[0])} to {percent(ends[1])}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def unknown_option(flag: str, name: str, options: Collection[str]) -> ConfigurationError:
    listing = ", ".join(map(repr, sorted(options)[:_MOST_OPTIONS]))
    more = ", ..." if len(options) > _MOST_OPTIONS else ""
    return ConfigurationError(
        f"{flag} names {name!r}, which is not an option; the options are {listing}{more}"
    )


def headline(metrics: Metrics) -> list[Figure]:
    return list(_figures(metrics, terms_of(metrics)))


def _figures(metrics: Metrics, terms: Terms) -> Iterator[Figure]:
    reach = f"95% interval {interval(metrics['accuracy_interval'])}"
    yield terms.accuracy.title(), percent(metrics["accuracy"]), reach
    if len(questions := metrics["questions"]) == 1:
        yield "Macro-F1", score(questions[0]["macro_f1"]), "each class counts alike"
        if (auc := questions[0]["auc"]) is not None:
            yield "AUC", score(auc), "1 is best, 0.5 is chance"
    yield "ECE", score(metrics["ece"]), f"gap between probability and {terms.accuracy}"
    yield "Brier", score(metrics["brier"]), "0 is best, 2 is worst"
    yield "Log loss", score(metrics["log_loss"]), "lower is better"
    distinct = f"of {metrics['cases']:,}; copies and groups count once"
    yield "Distinct cases", f"{metrics['distinct_cases']:,}", distinct
    counted = f"of {metrics['count']:,}; each counts as a {terms.mistake}"
    yield "Failed", f"{metrics['failed']:,}", counted
    if off_topic := metrics["off_topic"]:
        passed = f"{percent(off_topic['unflagged_share'])} of them passed unflagged"
        failed = f"; {off_topic['failed']:,} failed" if off_topic["failed"] else ""
        yield "Off topic", f"{off_topic['count']:,}", passed + failed
    if review := metrics["review"]:
        right = f"{percent(review['automated_accuracy'])} of them {terms.right}"
        share = review["automated_share"]
        yield "Automated", percent(share), right if share else "every answer needs review"
    if (latency := metrics["latency_seconds"])["p50"] is not None:
        yield "Latency p50", duration(latency["p50"]), f"p95 {duration(latency['p95'])}"
    if metrics["decisions_per_second"]:
        yield "Cost per 1,000", *_cost(metrics)


def cautions(metrics: Metrics) -> list[str]:
    run = metrics["run"]
    possible = {
        "This run was interrupted, so these figures cover only a part of its cases.": run.get(
            "unfinished"
        ),
        "Off-topic cases count as wrong among the automated answers, and are no part of the "
        f"{terms_of(metrics).accuracy}, the scores or the classes' figures.": metrics["off_topic"],
        "The endpoint's model or prompt changed during this run.": metrics["mixed_models"],
        f"The fallback gave {metrics.get('answered_by_fallback', 0):,} of the answers.": (
            metrics.get("answered_by_fallback")
        ),
        f"Left out for having no label: {run.get('unlabelled', 0):,}.": run.get("unlabelled"),
        "The labels are a teacher model's answers, so these figures show agreement with it, "
        "and not whether either model is correct.": run.get("teacher"),
    }
    return [*(text for text, applies in possible.items() if applies), *_picked(metrics)]


def _picked(metrics: Metrics) -> Iterator[str]:
    if metrics.get("only_picked"):
        yield "Every case was picked for being hard, so these figures do not describe your traffic."
    elif picked := metrics.get("picked"):
        parts = " and ".join(
            f"{each['count']:,} {reason} ({percent(each['accuracy'])} {terms_of(metrics).right})"
            for reason, each in picked.items()
        )
        but = ", except the learning curve," if metrics["run"].get("learning_curve") else ""
        yield f"Left out of the figures{but} for not being a random sample: {parts}."


def promise_scope(count_off_topic: Sequence[bool]) -> str:
    """From whether each promise was proved on cases of which some are labelled as off topic."""
    like = (
        "A promise covers traffic like the cases that it was proved on, counting each state as "
        "often as it occurs in them."
    )
    counts = "counts off-topic requests at the share that they have in those cases"
    if all(count_off_topic):
        return f"{like} It {counts}."
    fix = f"To count them, label those in your sample as “{OFF_TOPIC}”."
    if any(count_off_topic):
        return f"{like} It {counts}, and does not cover them for a question with none. {fix}"
    return f"{like} It does not cover off-topic requests. {fix}"


def learning_rows(metrics: Metrics) -> list[list[str]]:
    """With a header."""
    points = sorted(metrics["run"]["learning_curve"], key=lambda point: point["labels"])
    rows = ([f"{point['labels']:,}", percent(point["accuracy"])] for point in points)
    return [["Labels", terms_of(metrics).accuracy.title()], *rows]


def verdict(better: str | None, names: Sequence[str]) -> str:
    if better is None:
        return "within noise"
    return f"more than noise: {names[better == 'second']} is better"


def difference_rows(found: Iterable[Difference], runs: Mapping[str, Metrics]) -> list[list[str]]:
    """The table of a comparison, with its header."""
    names, terms = list(runs), terms_of(*runs.values())
    styles = {
        "accuracy": (terms.accuracy.title(), percent),
        "ece": ("ECE", score),
        "brier": ("Brier", score),
        "log_loss": ("Log loss", score),
        "mean_seconds": ("Mean latency", duration),
    }
    rows = [["", *names, "Change", "Noise", "p", "Verdict"]]
    for item in found:
        name, show = styles[item.measure]
        change = ("-" if item.difference < 0 else "+") + show(abs(item.difference))
        figures = [show(item.first), show(item.second), change, f"±{show(item.noise)}"]
        rows.append([name, *figures, f"{item.p_value:.4f}", verdict(item.better, names)])
    return rows + [row + [""] * 4 for row in _untested_rows(list(runs.values()))]


def _untested_rows(runs: Sequence[Metrics]) -> list[list[str]]:
    """The figures that a comparison shows with no verdict."""
    latencies = [
        [f"Latency {name}", *(duration(run["latency_seconds"][name]) for run in runs)]
        for name in ("p50", "p95")
    ]
    passed = [run["off_topic"] and run["off_topic"]["unflagged_share"] for run in runs]
    off_topic = [["Off topic, unflagged", *map(percent, passed)]]
    return [
        *(off_topic if any(run["off_topic"] for run in runs) else ()),
        *latencies,
        ["Cost per 1,000", *(_cost(run)[0] for run in runs)],
        ["Failed", *(f"{sum(run['errors'].values()):,}" for run in runs)],
    ]


def _cost(metrics: Metrics) -> tuple[str, str]:
    hosting, usd = metrics["run"].get("hosting") or {}, metrics["usd_per_1000"]
    fleet = ", ".join(f"{count} x {kind}" for kind, count in hosting.get("instances", {}).items())
    if usd is None:
        rest = f"for {fleet}" if fleet else "or --instance-type"
        return _NO_VALUE, f"give --hourly-price {rest}"
    value = f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.5f}" if usd < 0.001 else f"${usd:.4f}"
    return value, f"{fleet} at this run's pace; {hosting.get('price') or 'stored price'}"
