"""A ranking's metrics.json."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from decision_lab.evaluation.metrics import MOST_SLICES, RANKING_FORMAT, RANKING_VERSION, Metrics
from decision_lab.evaluation.ranking.scores import Figures, figures, mean_with_interval
from decision_lab.evaluation.ranking.stored import RankedQuery
from decision_lab.evaluation.scores import percentile
from decision_lab.evaluation.significance import Difference, mean_difference
from decision_lab.grouping import grouped


def measure_rankings(rankings: Sequence[RankedQuery], run: Mapping[str, Any]) -> Metrics:
    """`run` holds any of the `Facts`, and is stored with the figures."""
    answered = [each for each in rankings if not each.failed]
    first = (answered or rankings)[0]
    seconds = sorted(each.seconds for each in answered if each.seconds)
    duration = math.fsum(each.run_seconds for each in answered)
    rate = len(answered) / duration if duration > 1e-9 else None
    hourly = (run.get("hosting") or {}).get("hourly_usd")
    own = [each.figures for each in rankings]
    baselines = {
        "file_order": [figures(q.grades, range(len(q.grades), 0, -1)) for q in rankings],
        "random_order": [figures(q.grades, [0] * len(q.grades)) for q in rankings],
    }
    return {
        "format": RANKING_FORMAT,
        "version": RANKING_VERSION,
        **_summary(rankings, own),
        "failed": len(rankings) - len(answered),
        "candidates": sum(len(each.candidates) for each in rankings),
        "all_tied": sum(len(set(each.scores or ())) == 1 for each in answered),
        **{
            name: _summary(rankings, theirs)
            | {"against_model": asdict(difference("ndcg", rankings, theirs, own))}
            for name, theirs in baselines.items()
        },
        "latency_seconds": {
            name: percentile(seconds, share) if seconds else None
            for name, share in (("p50", 0.5), ("p95", 0.95))
        },
        "queries_per_second": rate,
        "usd_per_1000": 1000 * hourly / 3600 / rate if rate and hourly else None,
        "errors": dict(Counter(each.error_code for each in rankings if each.failed)),
        **{name: getattr(first, name) for name in ("target", "model", "scoring", "criterion")},
        "mixed_models": any(
            (each.model, each.scoring) != (same[0].model, same[0].scoring)
            for same in grouped(answered, lambda each: each.answered_by).values()
            for each in same
        ),
        "answered_by_fallback": sum(each.answered_by == "fallback" for each in answered),
        "files": list(dict.fromkeys(each.file for each in rankings)),
        "run": dict(run),
        "by_file": _slices(rankings, lambda each: each.file),
        "by_family": _slices(rankings, lambda each: each.family or "(none)"),
    }


def difference(
    measure: str,
    rankings: Sequence[RankedQuery],
    first: Sequence[Figures],
    second: Sequence[Figures],
) -> Difference:
    """Tests two orders of the same queries against each other."""
    pairs = [(getattr(a, measure), getattr(b, measure)) for a, b in zip(first, second, strict=True)]
    groups = {name: [pairs[at] for at in own] for name, own in _groups(rankings).items()}
    return mean_difference(measure, groups)


def _groups(rankings: Sequence[RankedQuery]) -> dict[str, list[int]]:
    return grouped(range(len(rankings)), lambda at: rankings[at].evidence)


def _summary(rankings: Sequence[RankedQuery], found: Sequence[Figures]) -> Metrics:
    summary: Metrics = {"count": len(rankings)}
    groups = _groups(rankings).values()
    for name in Figures._fields:
        values = [[getattr(found[at], name) for at in group] for group in groups]
        summary[name], summary[f"{name}_interval"] = mean_with_interval(values)
    return summary


def _slices(rankings: Sequence[RankedQuery], key: Callable[[RankedQuery], str]) -> Metrics:
    if not 1 < len(slices := grouped(rankings, key)) <= MOST_SLICES:
        return {}
    return {name: _summary(own, [each.figures for each in own]) for name, own in slices.items()}
