"""Two runs on the same cases, and whether their differences are more than noise."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.scores import BINS, bin_of, brier, log_loss

Pair = tuple[Prediction, Prediction]
SIGNIFICANCE = 0.05
_DRAWS = 1999
#: Groups beyond this many are swapped in blocks, which bounds the work and keeps the test valid.
_BLOCKS = 400
_MEASURES = ("accuracy", "ece", "brier", "log_loss", "mean_seconds")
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
    """By state and label, so that rows may move and the question's wording may differ.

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


def _difference(measure: str, first: float, second: float, null: Sequence[float]) -> Difference:
    as_large = sum(draw >= abs(second - first) - 1e-12 for draw in null)
    p_value = (as_large + 1) / (len(null) + 1)
    better = "second" if (second > first) == (measure == "accuracy") else "first"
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
            key = (p.state_hash, p.key, p.expected.casefold(), with_question and p.question_text)
            seen[key] += 1
            found[key, seen[key]] = p
        return found

    others = keyed(second)
    return [(prediction, others[key]) for key, prediction in keyed(first).items() if key in others]
