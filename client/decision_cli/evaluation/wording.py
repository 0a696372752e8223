"""Figures in words, alike on the terminal and in the report."""

from collections.abc import Iterable, Sequence

from decision_cli.evaluation.comparison import Difference
from decision_cli.evaluation.metrics import Metrics

Figure = tuple[str, str, str]
"""A name, a value and a remark."""
_NO_VALUE = "n/a"


def percent(share: float | None) -> str:
    return _NO_VALUE if share is None else f"{share:.1%}"


def score(value: float | None) -> str:
    return _NO_VALUE if value is None else f"{value:.3f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _NO_VALUE
    return f"{seconds * 1000:.0f} ms" if abs(seconds) < 1 else f"{seconds:.2f} s"


def interval(ends: Sequence[float]) -> str:
    return f"{percent(ends[0])} to {percent(ends[1])}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def headline(metrics: Metrics) -> list[Figure]:
    latency = metrics["latency_seconds"]
    figures = [
        (
            "Accuracy",
            percent(metrics["accuracy"]),
            f"95% interval {interval(metrics['accuracy_interval'])}",
        ),
        ("ECE", score(metrics["ece"]), "gap between probability and hit rate"),
        ("Brier", score(metrics["brier"]), "0 is best, 2 is worst"),
        ("Log loss", score(metrics["log_loss"]), "lower is better"),
        ("Failed", f"{metrics['failed']:,}", f"of {metrics['count']:,}; each counts as wrong"),
        ("Latency p50", duration(latency["p50"]), f"p95 {duration(latency['p95'])}"),
        ("Cost per 1,000", *_cost(metrics)),
    ]
    if review := metrics["review"]:
        right = f"{percent(review['automated_accuracy'])} of them right"
        figures.append(("Automated", percent(review["automated_share"]), right))
    return figures


def cautions(metrics: Metrics) -> list[str]:
    run, majority = metrics["run"], metrics["majority_accuracy"]
    possible = {
        "This run was interrupted, so these figures cover only a part of its cases.": run.get(
            "unfinished"
        ),
        "The endpoint's model or prompt changed during this run.": metrics["mixed_models"],
        f"Left out for having no label: {run.get('unlabelled', 0):,}.": run.get("unlabelled"),
        f"Always giving the commonest label would score {percent(majority)}, "
        "and the model is not clearly better.": (majority or 0) > metrics["accuracy_interval"][0],
    }
    return [text for text, applies in possible.items() if applies]


def difference_rows(found: Iterable[Difference], names: Sequence[str]) -> list[list[str]]:
    """With a header."""
    styles = {
        "accuracy": ("Accuracy", percent),
        "ece": ("ECE", score),
        "brier": ("Brier", score),
        "log_loss": ("Log loss", score),
        "mean_seconds": ("Mean latency", duration),
    }
    verdicts = {
        "first": f"more than noise: {names[0]} is better",
        "second": f"more than noise: {names[1]} is better",
        None: "within noise",
    }
    rows = [["", *names, "Change", "Noise", "p", "Verdict"]]
    for item in found:
        name, show = styles[item.measure]
        change = ("-" if item.difference < 0 else "+") + show(abs(item.difference))
        figures = [show(item.first), show(item.second), change, f"±{show(item.noise)}"]
        rows.append([name, *figures, f"{item.p_value:.4f}", verdicts[item.better]])
    return rows


def cost_rows(runs: Sequence[Metrics]) -> list[list[str]]:
    latencies = [
        [f"Latency {name}", *(duration(run["latency_seconds"][name]) for run in runs)]
        for name in ("p50", "p95")
    ]
    return [
        *latencies,
        ["Cost per 1,000", *(_cost(run)[0] for run in runs)],
        ["Failed", *(f"{run['failed']:,}" for run in runs)],
    ]


def _cost(metrics: Metrics) -> tuple[str, str]:
    hosting, usd = metrics["run"].get("hosting") or {}, metrics["usd_per_1000"]
    fleet = ", ".join(f"{count} x {kind}" for kind, count in hosting.get("instances", {}).items())
    if usd is None:
        rest = f"for {fleet}" if fleet else "or --instance-type"
        return _NO_VALUE, f"give --hourly-price {rest}"
    value = f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.5f}" if usd < 0.001 else f"${usd:.4f}"
    return value, f"{fleet} at this run's pace; {hosting['price']}"
