"""How good a set of predictions is. Intervals expect them to be `clustered`."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from decision_lab.evaluation.predictions import Prediction, on_topic
from decision_lab.grouping import grouped

BINS = 10
_Z95 = 1.959963984540054
#: A probability of 0 for the right answer would make the log loss infinite.
_LEAST_PROBABILITY = 1e-15


def summary(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """The accuracy, ECE, Brier score and log loss of the on-topic cases.

    A failure is a wrong answer. It has no probabilities, so the other scores leave it out.
    """
    predictions = on_topic(predictions)
    answered = [prediction for prediction in predictions if not prediction.failed]
    correct = sum(prediction.correct for prediction in answered)
    bins = reliability(answered)
    gaps = math.fsum(b["count"] * abs(b["confidence"] - b["accuracy"]) for b in bins)
    totals = {
        "ece": gaps,
        "brier": math.fsum(map(brier, answered)),
        "log_loss": math.fsum(map(log_loss, answered)),
    }
    return {
        "count": len(predictions),
        "distinct_cases": len({prediction.group for prediction in predictions}),
        "failed": len(predictions) - len(answered),
        "correct": correct,
        "accuracy": correct / len(predictions) if predictions else None,
        "accuracy_interval": accuracy_interval(predictions) if predictions else None,
        **{name: total / len(answered) if answered else None for name, total in totals.items()},
    }


def brier(prediction: Prediction) -> float:
    """Summed over all options, both of a yes or no included."""
    squares = math.fsum(p * p for p in prediction.probabilities or ())
    return squares - 2 * _probability_of_label(prediction) + 1


def log_loss(prediction: Prediction) -> float:
    return -math.log(max(_probability_of_label(prediction), _LEAST_PROBABILITY))


def bin_of(prediction: Prediction) -> int:
    return min(int(prediction.confidence * BINS), BINS - 1)


def reliability(predictions: Iterable[Prediction]) -> list[dict[str, Any]]:
    """The accuracy in equal bins of the top probability. Empty bins are left out."""
    bins = grouped((prediction for prediction in predictions if not prediction.failed), bin_of)
    return [
        {
            "low": index / BINS,
            "high": (index + 1) / BINS,
            "count": len(members),
            "confidence": math.fsum(member.confidence for member in members) / len(members),
            "accuracy": sum(member.correct for member in members) / len(members),
            "accuracy_interval": accuracy_interval(members),
        }
        for index, members in sorted(bins.items())
    ]


def coverage(predictions: Sequence[Prediction], points: int = 100) -> list[dict[str, float]]:
    """For a falling threshold: the share of all cases at or above it, and their accuracy.

    An answer to an off-topic case is wrong, and no threshold takes one to an unfamiliar case.
    """
    takeable = (p for p in predictions if not (p.failed or p.unfamiliar))
    ranked = sorted(((p.confidence, p.correct) for p in takeable), reverse=True)
    curve, right, step = [], 0, 0
    for taken, (threshold, correct) in enumerate(ranked, 1):
        right += correct
        last = taken == len(ranked)
        # No threshold can part equal probabilities.
        if last or (ranked[taken][0] < threshold and taken * points // len(predictions) > step):
            step = taken * points // len(predictions)
            share = taken / len(predictions)
            curve.append({"threshold": threshold, "coverage": share, "accuracy": right / taken})
    return curve


def accuracy_interval(predictions: Sequence[Prediction]) -> list[float]:
    right = [prediction for prediction in predictions if prediction.correct]
    return share_interval(right, predictions)


def share_interval(hits: Sequence[Prediction], among: Sequence[Prediction]) -> list[float]:
    """Wilson's 95% interval, widened as far as the decisions of a group hit or miss together."""
    sizes, scored = (Counter(p.group for p in part) for part in (among, hits))
    share = len(hits) / len(among)
    squares = math.fsum((scored[group] - share * size) ** 2 for group, size in sizes.items())
    if squares < 1e-9 or len(sizes) == len(among):
        return wilson(share, len(sizes))
    without_copies = len({(p.state_hash, p.key, p.loose_wording) for p in among})
    return wilson(share, min(without_copies, share * (1 - share) * len(among) ** 2 / squares))


def wilson(share: float, count: float) -> list[float]:
    pull = _Z95**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    ends = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return [min(1.0, max(0.0, end)) for end in ends]


def percentile(ascending: Sequence[float], share: float) -> float:
    low, part = divmod(share * (len(ascending) - 1), 1)
    below, above = ascending[int(low)], ascending[min(int(low) + 1, len(ascending) - 1)]
    return below + part * (above - below)


def _probability_of_label(prediction: Prediction) -> float:
    assert prediction.probabilities is not None
    return prediction.probabilities[prediction.options.index(prediction.expected)]
