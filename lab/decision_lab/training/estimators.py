"""Fits an ensemble's estimators with scikit-learn, and exports them as the runtime's arrays."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize

from decision_lab.errors import LocalError
from decision_runtime.trained.heads import (
    Array,
    BoostedTreesHead,
    Features,
    Idf,
    LogisticHead,
    NaiveBayesHead,
    grams_of,
    unit,
)

#: The logit of an option that has no example.
NEVER = -30.0
_MOST_GRAMS = 30_000
# A teacher's least likely options would multiply the rows, and teach little.
LEAST_WEIGHT = 0.05


@dataclass(frozen=True)
class LabelledFeatures:
    features: Features
    targets: Array
    """Each row's probability for each option: a 1 for its label, or what a teacher said."""

    def take(self, rows: Array) -> "LabelledFeatures":
        return LabelledFeatures(self.features.take(rows), self.targets[rows])

    @cached_property
    def labels(self) -> Array:
        return np.asarray(self.targets.argmax(axis=1))

    @cached_property
    def weighted(self) -> tuple[Array, Array, Array]:
        """Rows, options and weights, which is how scikit-learn takes probabilities."""
        least = np.minimum(LEAST_WEIGHT, self.targets.max(axis=1, keepdims=True))
        rows, options = np.nonzero(self.targets >= least)
        return rows, options, self.targets[rows, options]

    def fitted(self, model: Any, inputs: Any) -> Any:
        rows, options, weights = self.weighted
        with quietly():
            return model.fit(inputs[rows], options, sample_weight=weights)


@contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # scikit-learn suspects a regression task when most classes have one or two rows.
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def fit_logistic(examples: LabelledFeatures, C: float) -> LogisticHead:
    """A smaller `C` regularizes more, as in scikit-learn."""
    vectors, labels = examples.features.vectors, examples.labels
    count = examples.targets.shape[1]
    members = np.eye(count, dtype=np.float32)[labels]
    means = members.T @ vectors / np.maximum(members.sum(axis=0), 1)[:, None]
    within = vectors - means[labels]
    spread, directions = np.linalg.eigh(within.T @ within)
    spread = np.maximum(spread, 0)
    whitening = (directions / (spread + 0.1 * spread.mean() + 1e-6) ** 0.25).astype(np.float32)
    centre = vectors.mean(axis=0)
    regression = LogisticRegression(C=C, max_iter=200, tol=3e-4)
    model = examples.fitted(regression, unit((vectors - centre) @ whitening))
    weights, bias = np.zeros((len(centre), count), np.float32), np.full(count, NEVER, np.float32)
    bias[model.classes_] = 0
    # With two classes, scikit-learn has coefficients only for the second.
    described = model.classes_[-len(model.coef_) :]
    weights[:, described], bias[described] = model.coef_.T, model.intercept_
    return LogisticHead(centre, whitening, weights, bias)


def fit_naive_bayes(examples: LabelledFeatures) -> NaiveBayesHead:
    """A word that only one case has is left out, so that the file cannot give that case away."""
    per_row, count = examples.features.grams, examples.targets.shape[1]
    grams, columns, cases = np.unique(
        np.concatenate(per_row), return_inverse=True, return_counts=True
    )
    commonest = np.argsort(-cases, kind="stable")[:_MOST_GRAMS]
    kept = np.sort(commonest[cases[commonest] > 1])
    if not len(kept):
        return NaiveBayesHead(
            np.zeros(1, np.uint32), np.ones(1, np.float32), np.zeros((1, count), "f2")
        )
    rarity = (np.log(len(per_row) / cases) + 1).astype(np.float32)
    starts = np.cumsum([0, *map(len, per_row)])
    present = sparse.csr_array((rarity[columns], columns, starts), (len(per_row), len(grams)))
    model = examples.fitted(MultinomialNB(alpha=0.02), normalize(present[:, kept]))
    weights = np.zeros((len(kept), count), np.float16)
    weights[:, model.classes_] = (model.feature_log_prob_ - model.feature_log_prob_.mean(axis=0)).T
    return NaiveBayesHead(grams[kept], rarity[kept], weights)


def fit_idf(texts: Iterable[str]) -> Idf:
    """As in `fit_naive_bayes`, a gram that only one text has is left out."""
    per_text = [grams_of([text]) for text in dict.fromkeys(texts)]
    grams, counts = np.unique(np.concatenate(per_text), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_GRAMS]
    kept = np.sort(commonest[counts[commonest] > 1])
    weights = np.log(len(per_text) / np.append(counts[kept], 1)) + 1
    return Idf(np.append(grams[kept], np.uint32(2**32 - 1)), weights.astype(np.float32))


def fit_trees(examples: LabelledFeatures) -> BoostedTreesHead:
    columns, count = examples.features.columns, examples.targets.shape[1]
    columns = np.where(np.isnan(columns).all(axis=0), 0, columns)
    # Each round has a tree for each option, so many options get fewer, larger steps.
    rounds = int(np.clip(1000 // count, 20, 150))
    boosting = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=min(0.2, 7.5 / rounds),
        max_leaf_nodes=16,
        min_samples_leaf=int(np.clip(len(columns) // 100, 2, 40)),
        l2_regularization=1,
        early_stopping=False,
        random_state=0,
    )
    model = examples.fitted(boosting, columns)
    trees = _exported(model, count)
    some = Features(columns[:50], [], columns[:50])
    ours = trees.logits(some)[:, model.classes_[-model.n_trees_per_iteration_ :]]
    if not np.allclose(ours, model.decision_function(some.columns).reshape(ours.shape), atol=1e-4):
        raise LocalError("this scikit-learn stores its trees in a new way; upgrade the library")
    return trees


def _exported(model: Any, count: int) -> BoostedTreesHead:
    """scikit-learn has no public view of these trees, so `fit_trees` checks the result."""
    described = model.classes_[-model.n_trees_per_iteration_ :]
    starts = np.full(count, NEVER)
    starts[model.classes_] = 0
    starts[described] = model._baseline_prediction.ravel()
    # The first nodes are leaves: each option's starting value, and then a zero.
    first = np.zeros(count + 1, model._predictors[0][0].nodes.dtype)
    first["is_leaf"], first["value"][:count] = 1, starts
    blocks, offsets = [first], [0]
    roots = np.full((len(model._predictors) + 1, count), count, np.int32)
    roots[0] = np.arange(count)
    for number, trees in enumerate(model._predictors, 1):
        for option, tree in zip(described, trees, strict=True):
            roots[number, option] = offsets[-1] + len(blocks[-1])
            offsets.append(int(roots[number, option]))
            blocks.append(tree.nodes)
    nodes = np.concatenate(blocks)
    offset, own = np.repeat(offsets, list(map(len, blocks))), np.arange(len(nodes))
    left, right = (
        np.where(nodes["is_leaf"], own, nodes[side] + offset) for side in ("left", "right")
    )
    return BoostedTreesHead(
        roots=roots,
        column=nodes["feature_idx"].astype(np.int32),
        threshold=nodes["num_threshold"].copy(),
        missing_goes_left=nodes["missing_go_to_left"].astype(bool),
        left=left.astype(np.int32),
        right=right.astype(np.int32),
        value=nodes["value"].copy(),
    )
