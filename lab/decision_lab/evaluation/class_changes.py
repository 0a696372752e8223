"""Which classes two runs treat differently, beyond the noise of testing so many at once."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from decision_lab.evaluation.classes import by_question, identity
from decision_lab.evaluation.comparison import SIGNIFICANCE, Pair
from decision_lab.grouping import grouped


@dataclass(frozen=True, kw_only=True)
class ClassChange:
    key: str | None
    question: str | None
    option: str | None
    """None for the accuracy of a whole question."""
    measure: str
    first: float
    second: float
    p_value: float
    """Corrected for the number of changes that were tested."""
    better: str | None
    """The run, "first" or "second", if it is more than noise."""


def class_changes(pairs: Sequence[Pair]) -> list[ClassChange]:
    """Every change, the surest first. Holm's method keeps false alarms at 5% for all together."""
    partner = {id(first): second for first, second in pairs}
    questions = by_question([first for first, _ in pairs])
    changes = [
        change
        for asked in questions
        for change in _changes([(p, partner[id(p)]) for p in asked], alone=len(questions) == 1)
    ]
    changes.sort(key=lambda change: (change.p_value, change.second - change.first))
    corrected, p_value = [], 0.0
    for rank, change in enumerate(changes):
        p_value = min(1.0, max(p_value, change.p_value * (len(changes) - rank)))
        better = change.better if p_value <= SIGNIFICANCE else None
        corrected.append(replace(change, p_value=p_value, better=better))
    return corrected


def _changes(pairs: Sequence[Pair], *, alone: bool) -> Iterator[ClassChange]:
    about = identity([first for first, _ in pairs])

    def tested(
        measure: str, option: str | None, shares: Sequence[float], among: Sequence[Pair]
    ) -> Iterator[ClassChange]:
        if votes := _votes(among, option if measure == "precision" else None):
            gained = sum(votes)
            rise, lead = shares[1] - shares[0], 2 * gained - len(votes)
            yield ClassChange(
                **about,
                option=option,
                measure=measure,
                first=shares[0],
                second=shares[1],
                p_value=_sign_test(gained, len(votes)),
                better=None if rise * lead <= 0 else "second" if rise > 0 else "first",
            )

    if not alone:  # or else it is the overall accuracy, which has a test of its own
        yield from tested("accuracy", None, _accuracies(pairs), pairs)
    for option, labelled in grouped(pairs, lambda pair: pair[0].expected).items():
        yield from tested("recall", option, _accuracies(labelled), labelled)
    if len(pairs[0][0].options) > 2:  # of two, one's false alarms are the other's misses
        firsts = grouped(pairs, lambda pair: pair[0].predicted)
        seconds = grouped(pairs, lambda pair: pair[1].predicted)
        for answer, first in firsts.items():
            if answer is not None and (second := seconds.get(answer)):
                precisions = [_accuracies(first)[0], _accuracies(second)[1]]
                either = [*first, *(pair for pair in second if pair[0].predicted != answer)]
                yield from tested("precision", answer, precisions, either)


def _accuracies(pairs: Sequence[Pair]) -> list[float]:
    return [sum(pair[side].correct for pair in pairs) / len(pairs) for side in (0, 1)]


def _votes(pairs: Sequence[Pair], answer: str | None) -> list[bool]:
    """For each group that changed, whether the second run is wrong less often, by that `answer`."""
    gains: Counter[str] = Counter()
    for pair in pairs:
        first, second = (not p.correct and answer in (None, p.predicted) for p in pair)
        gains[pair[0].group] += first - second
    return [gain > 0 for gain in gains.values() if gain]


def _sign_test(gained: int, count: int) -> float:
    """Exact and two-sided. With no groups, it is McNemar's test."""
    whole = math.lgamma(count + 1) - count * math.log(2)
    tail = (
        math.exp(whole - math.lgamma(fewer + 1) - math.lgamma(count - fewer + 1))
        for fewer in range(min(gained, count - gained) + 1)
    )
    return min(1.0, 2 * math.fsum(tail))
