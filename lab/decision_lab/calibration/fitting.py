"""Finds each method's parameters. They are rounded here, so that what is scored is deployed."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize, minimize_scalar
from scipy.special import expit, log_softmax

from decision_core.calibration_methods import (
    TINY,
    Bias,
    Identity,
    Isotonic,
    Method,
    Platt,
    Temperature,
)
from decision_lab.calibration.samples import Sample

_TEMPERATURES = (0.02, 100)
_MOST_POINTS, _FEWEST_FOR_A_POINT = 20, 25
_SMALL_SHIFT, _SLOPE_PENALTY = 0.2, 0.25


def fit_temperature(samples: Sequence[Sample]) -> Temperature:
    """By maximum likelihood, over all options."""
    # No temperature moves a probability of 0, so such answers say nothing about it.
    usable = [sample for sample in samples if sample.raw[sample.expected] > 0]
    if not usable:
        return Temperature(1.0)
    sizes = np.array([len(sample.raw) for sample in usable])
    starts = np.cumsum(sizes) - sizes
    with np.errstate(divide="ignore"):
        logits = np.log(np.fromiter(chain.from_iterable(s.raw for s in usable), dtype=float))
    logits -= np.repeat(np.maximum.reduceat(logits, starts), sizes)
    expected = float(logits[starts + [sample.expected for sample in usable]].mean())

    def loss(log_temperature: float) -> float:
        scale = math.exp(-log_temperature)
        totals = np.add.reduceat(np.exp(scale * logits), starts)
        return float(np.log(totals).mean()) - scale * expected

    best = minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded")
    return Temperature(round(math.exp(best.x), 4))


def fit_platt(samples: Sequence[Sample]) -> Platt:
    logits = np.array([sample.top_logit for sample in samples])
    correct = np.array([sample.correct for sample in samples])
    right, wrong = correct.sum(), (~correct).sum()
    # Platt's softened targets keep the slope finite when the data can be parted perfectly.
    targets = np.where(correct, (right + 1) / (right + 2), 1 / (wrong + 2))

    def loss(point: NDArray[np.float64]) -> tuple[float, list[float]]:
        values = point[0] * logits + point[1]
        errors = expit(values) - targets
        mean = float(np.mean(np.logaddexp(0, values) - targets * values))
        return mean, [float(np.mean(errors * logits)), float(errors.mean())]

    rising = [(0, None), (None, None)]
    best = minimize(loss, [0.5, 0.0], jac=True, method="L-BFGS-B", bounds=rising, tol=1e-10)
    return Platt(*(round(float(value), 4) for value in best.x))


def fit_isotonic(samples: Sequence[Sample]) -> Isotonic:
    """On a few bins of equal size, since the map has to fit in environment variables."""
    tops = np.array([max(sample.raw) for sample in samples])
    points = min(_MOST_POINTS, max(1, len(samples) // _FEWEST_FOR_A_POINT))
    edges = np.quantile(tops, np.linspace(0, 1, points + 1)[1:-1])
    _, bins = np.unique(np.searchsorted(edges, tops), return_inverse=True)
    counts = np.bincount(bins)
    right = np.bincount(bins, weights=[sample.correct for sample in samples])
    # Half an answer each way, so that a bin with no mistake does not claim certainty.
    rates = isotonic_regression((right + 0.5) / (counts + 1), weights=counts).x
    return Isotonic(
        raw=[min(1.0, round(float(top), 9)) for top in np.bincount(bins, weights=tops) / counts],
        calibrated=[round(float(rate), 4) for rate in rates],
    )


def fit_bias(samples: Sequence[Sample]) -> Bias:
    """By penalized likelihood. All of `samples` must answer one question."""
    logits = np.log(np.maximum([sample.raw for sample in samples], TINY))
    labels = np.arange(len(samples)), np.array([sample.expected for sample in samples])

    # Shifts are in the model's own logits, so that a steep slope does not make them dearer. Their
    # penalty grows like their size: a strong lean is undone, and chance differences are not.
    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        log_slope, shifts = point[0], point[1:]
        values = math.exp(log_slope) * (logits + shifts)
        logs = log_softmax(values, axis=1)
        errors = np.exp(logs)
        errors[labels] -= 1
        sizes = np.hypot(shifts, _SMALL_SHIFT)
        total = sizes.sum() + _SLOPE_PENALTY * log_slope**2 - logs[labels].sum()
        by_slope = (errors * values).sum() + 2 * _SLOPE_PENALTY * log_slope
        by_shift = math.exp(log_slope) * errors.sum(axis=0) + shifts / sizes
        return float(total), np.append(by_slope, by_shift)

    options = logits.shape[1]
    coldest, hottest = _TEMPERATURES
    bounds = [(-math.log(hottest), -math.log(coldest)), *[(None, None)] * options]
    best = minimize(
        loss, np.zeros(options + 1), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7
    )
    temperature = round(math.exp(-best.x[0]), 4)
    return Bias(temperature, [round(float(shift) / temperature, 3) for shift in best.x[1:]])


#: The simplest first.
FITS: Mapping[str, Callable[[Sequence[Sample]], Method]] = {
    Identity.name: lambda _: Identity(),
    Temperature.name: fit_temperature,
    Platt.name: fit_platt,
    Isotonic.name: fit_isotonic,
    Bias.name: fit_bias,
}
