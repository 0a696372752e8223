"""Picks a method by cross-validation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from decision_core.calibration_methods import Bias, Identity, Method
from decision_lab.calibration.samples import Sample, by_case

#: With fewer cases than this, nothing is fitted.
FEWEST_CASES = 20
#: By how many standard errors a method must beat a simpler one.
_MARGIN = 2


@dataclass(frozen=True)
class ChosenMethod:
    method: Method
    errors: Mapping[str, float]
    """Each method's cross-validated squared error of the top probability, which thresholds use."""


def choose(samples: Sequence[Sample], wanted: str | None = None) -> ChosenMethod:
    """The simplest method that no other clearly beats, fitted on all on-topic `samples`."""
    from decision_lab.calibration.fitting import FITS  # here, since SciPy is optional

    samples = [sample for sample in samples if not sample.prediction.off_topic]
    groups = {sample.prediction.group: 0.0 for sample in samples}
    if len(groups) < FEWEST_CASES:
        return ChosenMethod(Identity(), {})
    if wanted:
        return ChosenMethod(FITS[wanted](samples), {})
    names = [name for name in FITS if name != Bias.name]
    errors = {name: dict(groups) for name in names}
    briers = {name: dict(groups) for name in FITS}
    if len({sample.prediction.question_hash for sample in samples}) > 1:
        del briers[Bias.name]  # each question has options of its own
    for training, held_out in by_case(samples).folds():
        for name, per_case in briers.items():
            method = FITS[name](training)
            for sample in held_out:
                probabilities, case = method.apply(sample.raw), sample.prediction.group
                per_case[case] += (
                    math.hypot(*probabilities) ** 2 - 2 * probabilities[sample.expected]
                )
                if name in errors:
                    errors[name][case] += (max(probabilities) - sample.correct) ** 2
    means = {name: math.fsum(per_case.values()) / len(samples) for name, per_case in errors.items()}
    best = next(
        name
        for name in names
        if means[name] <= means[Identity.name]
        and not any(_beats(rival, errors[name]) for rival in errors.values())
    )
    # The top probability's error cannot tell better answers from worse, so biases are judged by
    # the Brier score, here without its constant term.
    if Bias.name in briers and all(
        _beats(briers[Bias.name], briers[n]) for n in (best, Identity.name)
    ):
        best = Bias.name
    return ChosenMethod(FITS[best](samples), means)


def _beats(rival: Mapping[str, float], errors: Mapping[str, float]) -> bool:
    gains = [error - rival[case] for case, error in errors.items()]
    mean = math.fsum(gains) / len(gains)
    variance = math.fsum((gain - mean) ** 2 for gain in gains) / (len(gains) - 1)
    return mean > _MARGIN * math.sqrt(variance / len(gains)) + 1e-12
