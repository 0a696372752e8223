"""Fits one question's head, and predicts each case with a head that did not learn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from decision_lab.cases.case import digest
from decision_lab.grouping import grouped
from decision_lab.training.experts import NEVER, Examples, fit_meaning, fit_trees, fit_wording
from decision_runtime.trained.heads import Array, Expert, Features, Head, Wording, softmax

FOLDS = 5
#: The shares of the labels at which the learning curve is measured.
CURVE = (1 / 8, 1 / 4, 1 / 2, 1)
#: How often `learn` reports a step.
STEPS = FOLDS + len(CURVE) + 1
_FREEDOMS = (30.0, 2.0)
_CURVE_CASES, _POOL_CASES, _ROWS_AT_ONCE = 1000, 5000, 2048


@dataclass(frozen=True)
class Learned:
    head: Head
    """Fitted on every case."""
    held_out: Array
    curve: Sequence[tuple[int, int, int]]
    """The labels that were learned from, the right answers, and the cases that were tested."""


def assign_folds(groups: Sequence[str], labels: Array) -> Array:
    """Related cases stay together, and each label is spread evenly."""
    members = grouped(range(len(groups)), groups.__getitem__)
    folds = np.empty(len(groups), int)
    in_turn = sorted(members, key=lambda group: (labels[members[group][0]], digest(group)))
    for turn, group in enumerate(in_turn):
        folds[members[group]] = turn % FOLDS
    return folds


def learn(
    examples: Examples, folds: Array, step: Callable[[], object], copies: Sequence[int] = ()
) -> Learned:
    """The rows of `copies` are learned from, but one text must not weigh the experts many times."""
    counted = ~np.isin(np.arange(len(folds)), copies)
    splits = [(np.flatnonzero(folds != at), np.flatnonzero(folds == at)) for at in range(FOLDS)]
    freedom = _choose_freedom(examples, splits[0][0], np.flatnonzero(counted & (folds == 0)))
    step()
    parts = []
    for learning, testing in splits:
        parts.append(_try(examples.take(learning), examples.features.take(testing), freedom))
        step()
    opinions = np.concatenate(parts, axis=1)[:, np.argsort(np.argsort(folds, kind="stable"))]
    experts = _fit_experts(examples, freedom)
    usual = np.array([*(0.2 if isinstance(each, Wording) else 1 for each in experts), 0])
    shares, _ = _pool(opinions[:, counted], examples.targets[counted], usual)
    held_out = np.empty(examples.targets.shape)
    for learning, testing in splits:
        # Not even the experts' shares have seen the cases that they are tested on.
        rest = learning[counted[learning]]
        others, _ = _pool(opinions[:, rest], examples.targets[rest], usual, shares)
        held_out[testing] = softmax(np.tensordot(others, opinions[:, testing], 1))
    curve = []
    enough = splits[: -(-_CURVE_CASES * FOLDS // len(folds))]
    for share in CURVE:
        right = 0
        for learning, testing in enough:
            some = _spread(learning, examples.labels, share)
            answers = held_out[testing]
            if share < 1:
                tried = _try(examples.take(some), examples.features.take(testing), freedom)
                answers = np.tensordot(shares, tried, 1)
            right += int((answers.argmax(axis=1) == examples.labels[testing]).sum())
        curve.append((len(some), right, sum(len(testing) for _, testing in enough)))
        step()
    absent = np.where(examples.targets.any(axis=0), 0, NEVER)
    head = Head(experts, shares[:-1], shares[-1] * _prior(examples) + absent)
    return Learned(head, held_out, curve)


def _fit_experts(examples: Examples, freedom: float) -> list[Expert]:
    features = examples.features
    texts = [fit_meaning(examples, freedom), fit_wording(examples)] if features.vectors.size else []
    return [*texts, *([fit_trees(examples)] if features.columns.size else [])]  # type: ignore[list-item]


def _try(learning: Examples, testing: Features, freedom: float) -> Array:
    """Each expert's logits, and then the options' frequencies, which count like one more."""
    rows, prior = np.arange(len(testing.grams)), _prior(learning)
    count = 2 * bool(testing.vectors.size) + bool(testing.columns.size)
    opinions = np.zeros((count + 1, len(rows), len(prior)), np.float32)
    opinions[-1] = prior
    if len(set(learning.weighted[1])) < 2:  # scikit-learn refuses, and there is nothing to tell
        opinions[0] = prior
        return opinions
    for at, expert in enumerate(_fit_experts(learning, freedom)):
        for start in rows[::_ROWS_AT_ONCE]:
            block = rows[start : start + _ROWS_AT_ONCE]
            opinions[at, block] = expert.logits(testing.take(block))
    return opinions


def _prior(examples: Examples) -> Array:
    counts = examples.targets.sum(axis=0) + 0.5
    return np.asarray(np.log(counts / counts.sum()))


def _choose_freedom(examples: Examples, learning: Array, testing: Array) -> float:
    """Clean labels want a close fit, and noisy ones a loose one."""
    known, new = examples.take(learning), examples.take(testing)
    if not examples.features.vectors.size or len(set(known.weighted[1])) < 2:
        return _FREEDOMS[0]

    def loss(freedom: float) -> float:
        logits = fit_meaning(known, freedom).logits(new.features)
        return _pool(np.stack([logits, np.zeros_like(logits)]), new.targets, np.array([1.0, 0]))[1]

    return min(_FREEDOMS, key=loss)


def _pool(
    opinions: Array, targets: Array, usual: Array, start: Array | None = None
) -> tuple[Array, float]:
    """The shares with the least log loss, and that loss. Few cases leave them near `usual`."""
    # A label that its fold never saw says nothing about the experts.
    seen = np.flatnonzero((opinions[0] * targets).sum(axis=1) > NEVER / 2)
    if not len(rows := seen[:: len(seen) // _POOL_CASES + 1]):
        return usual, 0
    opinions, targets = opinions[:, rows].astype(np.float64), targets[rows]

    def loss_and_slope(shares: Array) -> tuple[float, Array]:
        probabilities, shift = softmax(np.tensordot(shares, opinions, 1)), shares - usual
        loss = shift @ shift / 2 - (targets * np.log(probabilities + 1e-300)).sum()
        slope = shift + np.tensordot(opinions, probabilities - targets, 2)
        return loss / len(rows), slope / len(rows)

    bounds = [(0, None)] * (len(usual) - 1) + [(None, None)]
    first = usual if start is None else start
    best = minimize(loss_and_slope, first, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-5)
    return best.x, float(best.fun)


def _spread(rows: Array, labels: Array, share: float) -> Array:
    """A share of the rows, with each label as common as among them all."""
    shuffled = np.random.default_rng(0).permutation(rows)
    by_label: Array = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return by_label[:: round(1 / share)]
