"""A ranking's metrics.json."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from decision_core.provisioning.evidence import FEWEST_CASES, Evidence, Measured, to_stored
from decision_lab.cases.case import digest
from decision_lab.evaluation.figures import sources_of
from decision_lab.evaluation.metrics import (
    MOST_SLICES,
    RANKING_FORMAT,
    RANKING_VERSION,
    Metrics,
    service_figures,
)
from decision_lab.evaluation.ranking.scores import Figures, figures, mean_with_interval
from decision_lab.evaluation.ranking.stored import RankedQuery
from decision_lab.evaluation.significance import Difference, mean_difference
from decision_lab.grouping import grouped


def measure_rankings(rankings: Sequence[RankedQuery], run: Mapping[str, Any]) -> Metrics:
    """`run` holds any of the `Facts`, and is stored with the figures."""
    answered = [each for each in rankings if not each.failed]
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
        **service_figures(rankings, (q.seconds for q in answered if q.seconds), run, "queries"),
        "criterion": rankings[0].criterion,
        "evidence": to_stored(_measured(rankings, _summary(rankings, own))),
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


def _measured(rankings: Sequence[RankedQuery], summary: Metrics) -> list[Measured]:
    """What a change set shows of the run."""
    if len(_groups(rankings)) < FEWEST_CASES:
        return []
    graded = (
        digest([q.query_hash, sorted(zip(q.candidates, q.grades, strict=True))]) for q in rankings
    )
    evidence = Evidence(
        measure="ndcg",
        value=summary["ndcg"],
        interval=summary["ndcg_interval"],
        cases=len(rankings),
        cases_hash=digest(sorted(graded)),
        source="evaluation",
    )
    sources = sources_of((q.scoring, None, None, q.answered_by) for q in rankings if not q.failed)
    return [
        Measured(name="ranking", question=None, evidence=evidence, automated=None, sources=sources)
    ]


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
