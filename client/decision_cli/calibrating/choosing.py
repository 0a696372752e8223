"""Picks a method by cross-validation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from decision_cli.calibrating.fitting import FITS
from decision_cli.calibrating.samples import Sample, folds
from decision_core.calibration import Identity, Method

#: With fewer cases than this, nothing is fitted.
FEWEST_CASES = 20
#: By how many standard errors a method must beat a simpler one.
_MARGIN = 2


@dataclass(frozen=True)
class Choice:
    method: Method
    errors: Mapping[str, float]
    """Each method's cross-validated squared error of the top probability, which thresholds use."""


def choose(samples: Sequence[Sample], wanted: str | None = None) -> Choice:
    """The simplest method that no other clearly beats, fitted on all of `samples`."""
    groups = {sample.prediction.group: 0.0 for sample in samples}
    if len(groups) < FEWEST_CASES:
        return Choice(Identity(), {})
    if wanted:
        return Choice(FITS[wanted](samples), {})
    errors = {name: dict(groups) for name in FITS}
    for training, held_out in folds(samples):
        for name, fit in FITS.items():
            method, by_case = fit(training), errors[name]
            for sample in held_out:
                miss = max(method.apply(sample.raw)) - sample.correct
                by_case[sample.prediction.group] += miss**2
    means = {name: math.fsum(by_case.values()) / len(samples) for name, by_case in errors.items()}
    best = next(
        name
        for name in FITS
        if means[name] <= means[Identity.name]
        and not any(_beats(rival, errors[name]) for rival in errors.values())
    )
    return Choice(FITS[best](samples), means)


def _beats(rival: Mapping[str, float], errors: Mapping[str, float]) -> bool:
    gains = [error - rival[case] for case, error in errors.items()]
    mean = math.fsum(gains) / len(gains)
    variance = math.fsum((gain - mean) ** 2 for gain in gains) / (len(gains) - 1)
    return mean > _MARGIN * math.sqrt(variance / len(gains)) + 1e-12
