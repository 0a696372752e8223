"""Finds a threshold above which accuracy meets a target, with a stated confidence.

One part of the data fits the method and puts the candidates in order. The other part tests them in
that order, each with an exact binomial test, and stops at the first that fails. A wrong threshold
can then pass only if the first wrong one in that order does, so trying many costs no confidence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

from decision_cli.calibrating.samples import Sample, independent
from decision_client import ConfigurationError
from decision_core.calibration import Method

_CANDIDATES = 100


@dataclass(frozen=True, kw_only=True)
class Target:
    accuracy: float
    confidence: float

    def __post_init__(self) -> None:
        if not (0 < self.accuracy < 1 and 0.5 <= self.confidence < 1):
            raise ConfigurationError(
                "--target-accuracy must be above 0, --confidence at least 0.5, and both below 1: "
                "no sample can prove certainty"
            )

    def shared_by(self, rules: int) -> "Target":
        """For each of several thresholds, so that all of them hold at once."""
        return Target(accuracy=self.accuracy, confidence=1 - (1 - self.confidence) / rules)

    @property
    def fewest_cases(self) -> int:
        """Above the threshold, if every one of them is right."""
        return math.ceil(math.log(1 - self.confidence) / math.log(self.accuracy))


def find_threshold(
    method: Method, planning: Sequence[Sample], testing: Sequence[Sample], target: Target
) -> float | None:
    """`method` must not have been fitted on `testing`."""
    planned = _tops(method, planning)
    quantiles = np.quantile(planned, np.arange(1, _CANDIDATES) / _CANDIDATES) if planning else []
    falling = sorted({0.0, *(math.floor(top * 1e9) / 1e9 for top in quantiles)}, reverse=True)
    start = int(np.argmin(_log_p_values(falling, planned, planning, target)))
    tested, found = independent(testing), None
    log_p_values = _log_p_values(falling, _tops(method, tested), tested, target)
    for threshold, log_p in zip(falling[start:], log_p_values[start:], strict=True):
        if log_p > math.log(1 - target.confidence):
            break
        found = threshold
    return found


def _tops(method: Method, samples: Sequence[Sample]) -> Any:
    return np.array([max(method.apply(sample.raw)) for sample in samples])


def _log_p_values(
    thresholds: Sequence[float], tops: Any, samples: Sequence[Sample], target: Target
) -> Any:
    """Of "accuracy at or above this threshold is short of the target"."""
    correct = np.array([sample.correct for sample in samples], dtype=bool)
    taken = np.array([np.count_nonzero(tops >= threshold) for threshold in thresholds])
    right = np.array([np.count_nonzero(tops[correct] >= threshold) for threshold in thresholds])
    return binom.logsf(right - 1, taken, target.accuracy)
