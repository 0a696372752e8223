"""Tests whether two runs on the same cases differ by more than noise, overall and by class."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from decision_lab.errors import BadInputError
from decision_lab.evaluation.classes import by_question, key_and_wording
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.scores import BINS, bin_of, brier, log_loss
from decision_lab.grouping import grouped

Pair = tuple[Prediction, Prediction]
SIGNIFICANCE = 0.05
_DRAWS = 1999
#: Groups beyond this many are swapped in blocks, which bounds the work and keeps the test valid.
_BLOCKS = 400
_MEASURES = ("accuracy", "ece", "brier", "log_loss", "mean_seconds")
_LOWER_IS_BETTER = _MEASURES[1:]
_SUMS = 4 + BINS


@dataclass(frozen=True, kw_only=True)
class Difference:
    measure: str
    first: float
    second: float
    difference: float
    noise: float
    """Chance alone gives a larger difference than this one time in twenty."""
    p_value: float
    better: str | None
    """The run, "first" or "second", if it is more than noise."""


def paired(first: Sequence[Prediction], second: Sequence[Prediction]) -> list[Pair]:
    """Pairs answers by state and label, so that rows may move and the wording may differ.

    Cases that belong together in either run have one group in both.
    """
    both = clustered([*first, *second])
    first, second = both[: len(first)], both[len(first) :]
    exactly = _match(first, second, with_question=True)
    used = {id(prediction) for pair in exactly for prediction in pair}
    first, second = ([p for p in run if id(p) not in used] for run in (first, second))
    if not (pairs := exactly + _match(first, second, with_question=False)):
        raise BadInputError("the two runs have no labelled case in common")
    return pairs


def differences(pairs: Sequence[Pair]) -> list[Difference]:
    """A permutation test: if the runs are alike, swapping their answers to a case is harmless."""
    blocks, answered = _block_sums(pairs)
    totals = [
        [math.fsum(block[side][at] for block in blocks) for at in range(_SUMS)] for side in (0, 1)
    ]
    gains = [[second[at] - first[at] for first, second in blocks] for at in range(_SUMS)]

    def measures(moved: Sequence[float], side: int) -> list[float]:
        sums = [total + (-m if side else m) for total, m in zip(totals[side], moved, strict=True)]
        right, *means = sums[:4]
        rest = [math.fsum(map(abs, sums[4:])), *means] if answered else []
        return [right / len(pairs), *(value / answered for value in rest)]

    chance, draws = random.Random(0), []
    for _ in range(_DRAWS):
        swapped = chance.choices((False, True), k=len(blocks))
        moved = [sum(compress(gain, swapped)) for gain in gains]
        sides = zip(measures(moved, 0), measures(moved, 1), strict=True)
        draws.append([abs(second - first) for first, second in sides])
    firsts, seconds = (measures([0] * _SUMS, side) for side in (0, 1))
    if not all(p.seconds or p.failed for pair in pairs for p in pair):
        firsts = firsts[: _MEASURES.index("mean_seconds")]
    return [
        _difference(_MEASURES[at], first, seconds[at], sorted(draw[at] for draw in draws))
        for at, first in enumerate(firsts)
    ]


def mean_difference(
    measure: str, groups: Mapping[str, Sequence[tuple[float, float]]]
) -> Difference:
    """The same test for a mean. `groups` holds the two runs' values for each case of a group."""
    gains = [0.0] * min(len(groups), _BLOCKS)
    for at, name in enumerate(sorted(groups)):
        gains[at % _BLOCKS] += sum(second - first for first, second in groups[name])
    pairs = [pair for group in groups.values() for pair in group]
    first, second = (math.fsum(side) / len(pairs) for side in zip(*pairs, strict=True))
    chance, total = random.Random(0), math.fsum(gains)
    moved = (sum(compress(gains, chance.choices((0, 1), k=len(gains)))) for _ in range(_DRAWS))
    null = sorted(abs(total - 2 * each) / len(pairs) for each in moved)
    return _difference(measure, first, second, null)


def _difference(measure: str, first: float, second: float, null: Sequence[float]) -> Difference:
    as_large = sum(draw >= abs(second - first) - 1e-12 for draw in null)
    p_value = (as_large + 1) / (len(null) + 1)
    better = "second" if (second > first) == (measure not in _LOWER_IS_BETTER) else "first"
    return Difference(
        measure=measure,
        first=first,
        second=second,
        difference=second - first,
        noise=null[-round(SIGNIFICANCE * (len(null) + 1))],
        p_value=p_value,
        better=better if p_value <= SIGNIFICANCE else None,
    )


def _block_sums(pairs: Sequence[Pair]) -> tuple[list[tuple[list[float], list[float]]], int]:
    """For each block and run: right answers, Brier, log loss, seconds, and each bin's gap."""
    place: dict[str, int] = {}
    blocks: dict[int, tuple[list[float], list[float]]] = {}
    answered = 0
    for pair in pairs:
        index = place.setdefault(pair[0].group, len(place) % _BLOCKS)
        block = blocks.setdefault(index, ([0.0] * _SUMS, [0.0] * _SUMS))
        answered += (both := not (pair[0].failed or pair[1].failed))
        for sums, prediction in zip(block, pair, strict=True):
            sums[0] += prediction.correct
            if both:
                sums[1] += brier(prediction)
                sums[2] += log_loss(prediction)
                sums[3] += prediction.seconds
                sums[4 + bin_of(prediction)] += prediction.confidence - prediction.correct
    return list(blocks.values()), answered


def _match(
    first: Sequence[Prediction], second: Sequence[Prediction], *, with_question: bool
) -> list[Pair]:
    def keyed(run: Sequence[Prediction]) -> dict[tuple[object, int], Prediction]:
        seen: Counter[object] = Counter()
        found: dict[tuple[object, int], Prediction] = {}
        for p in run:
            key = (p.state_hash, p.key, p.expected.casefold(), with_question and p.loose_wording)
            seen[key] += 1
            found[key, seen[key]] = p
        return found

    others = keyed(second)
    return [(prediction, others[key]) for key, prediction in keyed(first).items() if key in others]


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
    about = key_and_wording([first for first, _ in pairs])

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
