"""Finds a threshold that keeps one promise, and is wrong with no more than a given risk.

For accuracy and precision, one part of the data fits the method and puts the candidates in order.
Another part tests them in that order, each with an exact binomial test, and stops at the first that
fails. A wrong threshold can then pass only if the first wrong one in that order does, so trying
many costs no confidence.

For recall, the threshold is on the option's raw probability. No fitted number goes into that, so
the cases that fitted the method are evidence too, which matters for a rare class.

An answer to an off-topic case is wrong, and one to an unfamiliar case is never automated.

The same cases may come in several views, such as with and without their copies. A threshold must
pass in each, which costs no confidence either: it holds if any one view is a fair sample.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from decision_core.calibration import EVEN_ODDS, Rule
from decision_lab.calibration.samples import Sample, independent
from decision_lab.calibration.targets import Promise

_CANDIDATES = 100
Views = Sequence[Sequence[Sample]]


class Found(NamedTuple):
    threshold: float | None
    """None if no threshold can be proved."""
    cases: int
    """How many independent cases were evidence, in the first view."""


class _Ranked(NamedTuple):
    confidence: float
    """It is automated by any threshold up to this, unless this is below even odds."""
    correct: bool


def for_recall(views: Views, promise: Promise, risk: float) -> Found:
    found = [_recall_threshold(view, promise, risk) for view in views]
    return Found(min((each.threshold for each in found), key=lambda t: t or 0), found[0].cases)


def _recall_threshold(samples: Sequence[Sample], promise: Promise, risk: float) -> Found:
    """The highest threshold with so few of the class below it that the exact test passes."""
    members = independent([sample for sample in samples if sample.expected == promise.option])
    # An unfamiliar case is flagged at any threshold, as one with a probability of 1 would be.
    rising = sorted(1.0 if s.prediction.unfamiliar else s.raw[s.expected] for s in members)
    misses = np.arange(len(rising))
    passing = np.count_nonzero(binom.cdf(misses, len(rising), 1 - promise.share) <= risk)
    if not passing or rising[passing - 1] == 0:
        return Found(None, len(rising))
    return Found(float(f"{rising[passing - 1] * (1 - 1e-5):.6g}"), len(rising))  # rounded down


def for_confidence(
    rule: Rule, planning: Views, testing: Views, promise: Promise, risk: float
) -> Found:
    """For accuracy or precision. In `rule`, this promise's own threshold must be 0 so far.

    Nothing else in it that touches these answers may have been chosen on `testing`.
    """
    if promise.option is not None:
        planning, testing = (
            [[s for s in view if _top(rule.method.apply(s.raw)) == promise.option] for view in part]
            for part in (planning, testing)
        )
    planned = [_ranked(rule, view, promise) for view in planning]
    tested = [_ranked(rule, independent(view), promise) for view in testing]
    confidences = sorted(
        answer.confidence for answer in planned[0] if math.isfinite(answer.confidence)
    )
    steps = (
        list(np.quantile(confidences, np.arange(1, _CANDIDATES) / _CANDIDATES))
        if confidences
        else []
    )
    if promise.option is not None:
        steps += confidences[-_CANDIDATES:]  # a rare class may lie wholly within the top percent
    falling = sorted({0.0, *(math.floor(top * 1e9) / 1e9 for top in steps)}, reverse=True)
    expected, log_p_values = (
        np.max([_log_p_values(falling, view, promise.share) for view in part], axis=0)
        for part in (planned, tested)
    )
    start, found = int(np.argmin(expected)), None
    for threshold, log_p in zip(falling[start:], log_p_values[start:], strict=True):
        if log_p > math.log(risk):
            break
        found = threshold
    return Found(found, len(tested[0]))


def _top(probabilities: Sequence[float]) -> int:
    return probabilities.index(max(probabilities))


def _ranked(rule: Rule, samples: Sequence[Sample], promise: Promise) -> list[_Ranked]:
    answers = []
    for sample in samples:
        probabilities, flagged = rule.apply(sample.raw)
        top = _top(probabilities)
        settled = promise.option is None and top in rule.precision_thresholds
        confidence = math.inf if settled else probabilities[top]
        if flagged:
            confidence = probabilities[top] if probabilities[top] < EVEN_ODDS else -math.inf
        if sample.prediction.unfamiliar:
            confidence = -math.inf
        answers.append(_Ranked(confidence, top == sample.expected))
    return answers


def _log_p_values(thresholds: Sequence[float], answers: Sequence[_Ranked], share: float) -> Any:
    """For each threshold, of the hypothesis that under `share` of its answers are right."""
    thresholds = [max(least, EVEN_ODDS) for least in thresholds]
    confidences = np.array([answer.confidence for answer in answers])
    correct = np.array([answer.correct for answer in answers], dtype=bool)
    taken = np.array([np.count_nonzero(confidences >= least) for least in thresholds])
    right = np.array([np.count_nonzero(confidences[correct] >= least) for least in thresholds])
    return binom.logsf(right - 1, taken, share)
