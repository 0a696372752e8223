"""The comparison of two rankings, query by query."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decision_lab.errors import BadInputError
from decision_lab.evaluation.comparison import Comparison, scope_of
from decision_lab.evaluation.metrics import without_places
from decision_lab.evaluation.ranking.metrics import difference, measure_rankings
from decision_lab.evaluation.ranking.report import about, first_cell, query_cell
from decision_lab.evaluation.ranking.scores import Figures
from decision_lab.evaluation.ranking.stored import RankedQuery
from decision_lab.evaluation.report.markup import Markup, section, table
from decision_lab.evaluation.report.pages import MOST_ROWS
from decision_lab.evaluation.wording import score


@dataclass(frozen=True, kw_only=True, repr=False)
class RankingComparison(Comparison):
    pairs: Sequence[tuple[RankedQuery, RankedQuery]]

    @property
    def losses(self) -> list[str]:
        """Only nDCG counts, since each further test would fail equal models more often."""
        return [
            f"nDCG@10 fell from {score(item.first)} to {score(item.second)}."
            for item in self.differences
            if item.measure == "ndcg" and item.better == "first"
        ]

    def page(self) -> str:
        runs = {n: without_places(run) if self.hide_cases else run for n, run in self.runs.items()}
        return self._document({name: about(run) for name, run in runs.items()}, *self._changes())

    def _changes(self) -> Iterator[Markup]:
        for name, sign in zip(self.runs, (1, -1), strict=True):
            leads = [(sign * (a.figures.ndcg - b.figures.ndcg), a, b) for a, b in self.pairs]
            won = sorted((each for each in leads if each[0] > 1e-9), key=lambda each: -each[0])
            rows = [[query_cell(a), first_cell(a), first_cell(b)] for _, a, b in won[:MOST_ROWS]]
            header = ["Query, the largest change first", *(f"First in {n}" for n in self.runs)]
            listing = [table(header, rows, "cases")] if rows and not self.hide_cases else []
            yield section(f"Better in {name}", f"Queries: {len(won):,}.", *listing)


def compare_rankings(
    folder: Path | None,
    rankings: Mapping[str, Sequence[RankedQuery]],
    facts: Sequence[Mapping[str, Any]],
    *,
    hide_cases: bool,
) -> RankingComparison:
    """Writes comparison.html and comparison.json, unless `folder` is None.

    `rankings` are the two runs by name, and `facts` their facts in the same order.
    """
    first, second = ({_identity(each): each for each in run} for run in rankings.values())
    if not (shared := [key for key in first if key in second]):
        raise BadInputError(
            "the two runs have no query in common, with the same group and the same grades"
        )
    sides = [[run[key] for key in shared] for run in (first, second)]
    before, after = ([each.figures for each in side] for side in sides)
    comparison = RankingComparison(
        runs=dict(zip(rankings, map(measure_rankings, sides, facts), strict=True)),
        pairs=list(zip(*sides, strict=True)),
        differences=[difference(name, sides[0], before, after) for name in Figures._fields],
        scope=scope_of("Queries", len(shared), rankings),
        folder=folder,
        hide_cases=hide_cases,
    )
    comparison.write(format="decision-ranking-comparison", count=len(shared))
    return comparison


def _identity(ranked: RankedQuery) -> object:
    """The candidates' text is no part of it, so that runs on other columns can be compared."""
    return ranked.group, ranked.query_hash, tuple(sorted(ranked.grades))
