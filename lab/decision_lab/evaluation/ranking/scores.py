"""How good one order is, and how sure a mean over queries is."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from decision_lab.evaluation.scores import wilson
from decision_lab.grouping import grouped

#: nDCG looks at this many places.
CUTOFF = 10


class Figures(NamedTuple):
    """A hit is a candidate with its query's highest grade, so that any scale of grades works."""

    ndcg: float
    mrr: float
    top_hit: float


def figures(grades: Sequence[float], scores: Sequence[float]) -> Figures:
    """Each is the mean over all orders of equal scores, so the file's order breaks no tie."""
    by_score = grouped(zip(scores, grades, strict=True), lambda pair: pair[0])
    ties = [[grade for _, grade in by_score[score]] for score in sorted(by_score, reverse=True)]
    gains = [mean for tie in ties for mean in [math.fsum(tie) / len(tie)] * len(tie)]
    ndcg, best = min(1.0, _dcg(gains) / _dcg(sorted(grades, reverse=True))), max(grades)
    return Figures(ndcg, _reciprocal_rank(ties, best), ties[0].count(best) / len(ties[0]))


def mean_with_interval(groups: Collection[Sequence[float]]) -> tuple[float, list[float]]:
    """The mean of values from 0 to 1, and its 95% interval, in which a group counts as one.

    It is Wilson's interval for as many coin tosses as would vary this much. One more group with
    the largest possible variance keeps a few queries that happen to agree from looking certain.
    """
    count = sum(map(len, groups))
    mean = math.fsum(value for group in groups for value in group) / count
    if (largest := mean * (1 - mean)) < 1e-12:
        return mean, wilson(mean, len(groups))
    squares = math.fsum((math.fsum(group) - mean * len(group)) ** 2 for group in groups)
    return mean, wilson(mean, largest / (squares / count**2 + largest / len(groups) ** 2))


def _dcg(gains: Sequence[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:CUTOFF], 1))


def _reciprocal_rank(ties: Sequence[Sequence[float]], best: float) -> float:
    at = next(at for at, tie in enumerate(ties) if best in tie)
    above, size, hits = sum(map(len, ties[:at])), len(ties[at]), ties[at].count(best)
    expected, none_yet = 0.0, 1.0
    for passed in range(size - hits + 1):
        first_here = none_yet * hits / (size - passed)
        expected += first_here / (above + passed + 1)
        none_yet -= first_here
    return expected
