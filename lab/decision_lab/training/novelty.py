"""Clusters the training texts, so that the runtime can flag a text that is unlike them all."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from decision_runtime.trained.heads import Array, NoveltyDetector, unit

# Unrelated texts seldom reach this cosine. The limit comes as near to it as it can while it
# flags between these shares of ordinary cases. They were chosen on CLINC150's validation set.
_UNRELATED, _FLAGGED_SHARES = 0.5, np.array([0.02, 0.08])
_MOST_CLUSTERS, _MOST_TEXTS, _USUAL_MEMBERS = 256, 20_000, 10
# The centre of fewer texts would be too like one of them.
_FEWEST_MEMBERS = 4


def fit_novelty_detector(vectors: Array, labels: Array) -> tuple[NoveltyDetector, Array]:
    """Also returns which cases would be flagged if they were new.

    `vectors` has the shape (cases, text fields, dimensions).
    """
    centres, limits = [], []
    flagged = np.zeros(len(vectors), bool)
    for field in vectors.transpose(1, 0, 2):
        rows = np.flatnonzero(field.any(axis=1))
        distinct, first, places = np.unique(
            field[rows], axis=0, return_index=True, return_inverse=True
        )
        found, similarity = _centres(distinct, labels[rows][first])
        bounds = np.quantile(similarity, _FLAGGED_SHARES / vectors.shape[1], method="lower")
        limit = np.clip(_UNRELATED, *bounds)
        flagged[rows] |= similarity[places] < limit
        centres.append(found)
        limits.append(limit)
    return NoveltyDetector(centres, np.array(limits)), flagged


def _centres(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """The centres, and each text's cosine to the nearest, with that text left out of them."""
    if len(vectors) < _USUAL_MEMBERS:
        return np.zeros((1, vectors.shape[1]), np.float32), np.full(len(vectors) or 1, -1.0)
    own = _clusters(vectors, labels)
    sums = np.zeros((own.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, own, vectors)
    kept = np.bincount(own) >= _FEWEST_MEMBERS
    similarity = vectors @ unit(sums).T
    similarity[np.arange(len(own)), own] = (unit(sums[own] - vectors) * vectors).sum(axis=1)
    return unit(sums[kept]), similarity[:, kept].max(axis=1)


def _clusters(vectors: Array, labels: Array) -> Array:
    """Each text's cluster. Only rare classes share one, since a mixed centre is near too much."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    classes[counts[classes] < _FEWEST_MEMBERS] = -1
    members = max(_USUAL_MEMBERS, len(vectors) // _MOST_CLUSTERS)
    own, start = np.zeros(len(vectors), int), 0
    for label in np.unique(classes):
        texts = vectors[classes == label]
        count = max(1, len(texts) // members)
        means = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            means.fit(texts[:: len(vectors) // _MOST_TEXTS + 1] if count > 1 else texts)
        own[classes == label] = start + means.predict(texts)
        start += count
    return own
