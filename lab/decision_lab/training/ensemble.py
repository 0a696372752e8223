"""Fits one question's ensemble, and cross-validates it to get a held-out answer for each case."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from decision_lab.cases.splitting import FOLDS, Splitter
from decision_lab.training.embedding import training_cores
from decision_lab.training.estimators import (
    NEVER,
    LabelledFeatures,
    fit_logistic,
    fit_naive_bayes,
    fit_trees,
    quietly,
)
from decision_runtime.trained.heads import (
    Array,
    Ensemble,
    Estimator,
    Features,
    NaiveBayesHead,
    softmax,
)

#: The fractions of the labels at which the learning curve is measured.
CURVE = (1 / 8, 1 / 4, 1 / 2, 1)
#: How many times `fit_ensemble` calls `step`.
STEPS = FOLDS + len(CURVE) + 1
_C_VALUES = (30.0, 2.0)
# Each holds a copy of the features.
_FITS_AT_ONCE = 3
_CURVE_CASES, _WEIGHT_CASES, _ROWS_AT_ONCE = 1000, 5000, 2048


@dataclass(frozen=True)
class CrossValidated:
    ensemble: Ensemble
    """Fitted on every case."""
    held_out: Array
    """Each case's probabilities, from an ensemble that was fitted without its fold."""
    curve: Sequence[tuple[int, int, int]]
    """The learning curve: the numbers of training cases, right answers and tested cases."""


def assign_folds(groups: Sequence[str], labels: Array) -> Array:
    """Related cases stay together, and each label is spread evenly."""
    splitter = Splitter(range(len(groups)), groups.__getitem__, labels.__getitem__)
    folds = np.empty(len(groups), int)
    for fold, (_, rows) in enumerate(splitter.folds()):
        folds[rows] = fold
    return folds


def fit_ensemble(
    examples: LabelledFeatures, folds: Array, step: Callable[[], object], copies: Sequence[int] = ()
) -> CrossValidated:
    """The rows of `copies` repeat a text. They fit the estimators, but not their weights."""
    counted = ~np.isin(np.arange(len(folds)), copies)
    splits = [(np.flatnonzero(folds != at), np.flatnonzero(folds == at)) for at in range(FOLDS)]
    enough = splits[: -(-_CURVE_CASES * FOLDS // len(folds))]
    samples = {
        share: [(_sample(rows, examples.labels, share), testing) for rows, testing in enough]
        for share in CURVE
    }
    with _side_by_side() as threads:
        C = _choose_C(examples, splits[0][0], np.flatnonzero(counted & (folds == 0)), threads)
        step()

        def fit_and_predict(rows: tuple[Array, Array]) -> Array:
            return _fit_and_predict(examples.take(rows[0]), examples.features.take(rows[1]), C)

        final, parts = threads.submit(_fit_estimators, examples, C), []
        for part in threads.map(fit_and_predict, splits):
            parts.append(part)
            step()
        tried = {share: threads.map(fit_and_predict, samples[share]) for share in CURVE[:-1]}
    logits = np.concatenate(parts, axis=1)[:, np.argsort(np.argsort(folds, kind="stable"))]
    estimators = final.result()
    default = np.array([0.2 if isinstance(e, NaiveBayesHead) else 1 for e in estimators] + [0])
    weights, _ = _fit_weights(logits[:, counted], examples.targets[counted], default)
    held_out = np.empty(examples.targets.shape)
    for training, testing in splits:
        # Not even the estimators' weights have seen the cases that they are tested on.
        rest = training[counted[training]]
        others, _ = _fit_weights(logits[:, rest], examples.targets[rest], default, weights)
        held_out[testing] = softmax(np.tensordot(others, logits[:, testing], 1))
    curve = []
    for share, sampled in samples.items():
        right = 0
        for _, testing in sampled:
            is_whole = share not in tried
            answers = (
                held_out[testing] if is_whole else np.tensordot(weights, next(tried[share]), 1)
            )
            right += int((answers.argmax(axis=1) == examples.labels[testing]).sum())
        curve.append((len(sampled[-1][0]), right, sum(len(testing) for _, testing in enough)))
        step()
    absent = np.where(examples.targets.any(axis=0), 0, NEVER)
    ensemble = Ensemble(estimators, weights[:-1], weights[-1] * _prior(examples) + absent)
    return CrossValidated(ensemble, held_out, curve)


@contextmanager
def _side_by_side() -> Iterator[ThreadPoolExecutor]:
    """Each fit keeps to one thread, so that its result does not depend on the cores."""
    workers = min(training_cores(), _FITS_AT_ONCE)
    # Filters are the process's, and each thread would otherwise undo those of another.
    with quietly(), ThreadPoolExecutor(workers, initializer=threadpool_limits, initargs=(1,)) as it:
        yield it


def _fit_estimators(examples: LabelledFeatures, C: float) -> list[Estimator]:
    estimators: list[Estimator] = []
    if examples.features.vectors.size:
        estimators += [fit_logistic(examples, C), fit_naive_bayes(examples)]
    if examples.features.columns.size:
        estimators.append(fit_trees(examples))
    return estimators


def _fit_and_predict(training: LabelledFeatures, testing: Features, C: float) -> Array:
    """Each estimator's logits for `testing`. The log prior comes last, and is weighted too."""
    rows, prior = np.arange(len(testing.grams)), _prior(training)
    count = 2 * bool(testing.vectors.size) + bool(testing.columns.size)
    logits = np.zeros((count + 1, len(rows), len(prior)), np.float32)
    logits[-1] = prior
    if len(set(training.weighted[1])) < 2:  # scikit-learn refuses to fit a single class
        logits[0] = prior
        return logits
    for at, estimator in enumerate(_fit_estimators(training, C)):
        for start in rows[::_ROWS_AT_ONCE]:
            block = rows[start : start + _ROWS_AT_ONCE]
            logits[at, block] = estimator.logits(testing.take(block))
    return logits


def _prior(examples: LabelledFeatures) -> Array:
    counts = examples.targets.sum(axis=0) + 0.5
    return np.asarray(np.log(counts / counts.sum()))


def _choose_C(
    examples: LabelledFeatures, training: Array, testing: Array, threads: ThreadPoolExecutor
) -> float:
    """By the loss on one fold. Noisy labels need more regularization than clean ones."""
    known, new = examples.take(training), examples.take(testing)
    if not examples.features.vectors.size or len(set(known.weighted[1])) < 2:
        return _C_VALUES[0]

    def loss(C: float) -> float:
        logits = fit_logistic(known, C).logits(new.features)
        without_prior = np.stack([logits, np.zeros_like(logits)])
        return _fit_weights(without_prior, new.targets, np.array([1.0, 0]))[1]

    return _C_VALUES[int(np.argmin(list(threads.map(loss, _C_VALUES))))]


def _fit_weights(
    logits: Array, targets: Array, default: Array, start: Array | None = None
) -> tuple[Array, float]:
    """The weights with the least log loss, and that loss. A penalty pulls them to `default`."""
    # A label that its fold never saw says nothing about the estimators.
    seen = np.flatnonzero((logits[0] * targets).sum(axis=1) > NEVER / 2)
    if not len(rows := seen[:: len(seen) // _WEIGHT_CASES + 1]):
        return default, 0
    logits, targets = logits[:, rows].astype(np.float64), targets[rows]

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        probabilities, shift = softmax(np.tensordot(weights, logits, 1)), weights - default
        loss = shift @ shift / 2 - (targets * np.log(probabilities + 1e-300)).sum()
        gradient = shift + np.tensordot(logits, probabilities - targets, 2)
        return loss / len(rows), gradient / len(rows)

    bounds = [(0, None)] * (len(default) - 1) + [(None, None)]
    first = default if start is None else start
    best = minimize(loss_and_gradient, first, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-5)
    return best.x, float(best.fun)


def _sample(rows: Array, labels: Array, share: float) -> Array:
    """A stratified sample: each label is as common in it as among all the rows."""
    shuffled = np.random.default_rng(0).permutation(rows)
    by_label: Array = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return by_label[:: round(1 / share)]
