"""The arithmetic that turns a state's features into probabilities, for one question.

Each question has an ensemble: a weighted sum of the logits of up to three estimators. Logistic
regression reads the texts' embeddings, naive Bayes their words, and boosted trees the other fields.
"""

import io
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from decision_runtime.trained.fields import checksums
from decision_runtime.trained.states import State

Array = NDArray[Any]
_TINY = 1e-24
_WORD = re.compile(r"\w+|[^\w\s.,'\"]")
# Every run of four characters, in words that have been put between < and >.
_PIECE = re.compile(r"(?=(\S{4}))")


@dataclass(frozen=True)
class Idf:
    """Each n-gram's inverse document frequency, to measure what two texts have in common."""

    grams: Array
    """Sorted checksums. The last stands for every n-gram that is not listed."""
    weights: Array

    def overlaps(self, texts: Sequence[Array]) -> list[float]:
        """Each text's length. For each pair, their cosine and how much of each is in both."""
        totals = [self._total(grams) for grams in texts]
        columns = [float(len(grams)) for grams in texts]
        for one, other in itertools.combinations(range(len(texts)), 2):
            shared = self._total(np.intersect1d(texts[one], texts[other], assume_unique=True))
            sizes = (math.sqrt(totals[one] * totals[other]), totals[one], totals[other])
            columns += [shared / size if size else math.nan for size in sizes]
        return columns

    def _total(self, grams: Array) -> float:
        places = np.searchsorted(self.grams, grams)
        return float((self.weights[np.where(self.grams[places] == grams, places, -1)] ** 2).sum())


@dataclass(frozen=True)
class Features:
    """What the estimators read, with one row for each state."""

    vectors: Array
    """The embeddings of the text fields, side by side."""
    grams: Sequence[Array]
    columns: Array
    """What the trees read."""
    relates_texts: bool = False

    @classmethod
    def of(cls, states: Sequence[State], idf: Idf | None = None) -> Self:
        """`with_vectors` adds the embeddings. With `idf`, the trees also compare the texts."""
        if idf is None:
            grams = [grams_of(state.texts) for state in states]
            return cls(np.empty((len(states), 0)), grams, np.array([s.columns for s in states]))
        grams, columns = [], []
        for state in states:
            by_text = [grams_of([text]) for text in state.texts]
            grams.append(np.unique(np.concatenate(by_text)))
            columns.append([*state.columns, *idf.overlaps(by_text)])
        return cls(np.empty((len(states), 0)), grams, np.array(columns), relates_texts=True)

    def with_vectors(self, vectors: Array) -> Self:
        """`vectors` has the shape (states, text fields, dimensions)."""
        columns = self.columns
        if self.relates_texts:
            one, other = np.triu_indices(vectors.shape[1], 1)
            columns = np.hstack([columns, (vectors @ vectors.swapaxes(1, 2))[:, one, other]])
        return type(self)(
            vectors.reshape(len(vectors), -1), self.grams, columns, self.relates_texts
        )

    def take(self, rows: Array) -> "Features":
        return Features(self.vectors[rows], [self.grams[row] for row in rows], self.columns[rows])


def grams_of(texts: Sequence[str]) -> Array:
    """The checksums of the words, the pairs of words and the short pieces of words."""
    whole, pieces = set[str](), set[str]()
    for text in texts:
        words = _WORD.findall(text.casefold())
        whole.update(words, map(" ".join, itertools.pairwise(words)))
        pieces.update(_PIECE.findall(f"<{'> <'.join(set(words))}>"))
    found = itertools.chain(checksums(whole), checksums(pieces, prefix="#"))
    grams = np.fromiter(found, np.uint32, len(whole) + len(pieces))
    grams.sort()  # each head then looks them up several times as fast
    return grams


def unit(vectors: Array) -> Array:
    lengths: Array = np.sqrt(np.vecdot(vectors, vectors) + _TINY)[..., None]
    return vectors / lengths


def softmax(logits: Array) -> Array:
    weights: Array = np.exp(logits - np.maximum.reduce(logits, 1, keepdims=True), dtype=np.float64)
    weights /= np.add.reduce(weights, 1, keepdims=True)
    return weights


@dataclass(frozen=True)
class LogisticHead:
    """Logistic regression on the vectors, with the directions that vary within a class shrunk."""

    centre: Array
    whitening: Array
    weights: Array
    bias: Array

    def logits(self, features: Features) -> Array:
        whitened = unit((features.vectors - self.centre).dot(self.whitening))
        return np.asarray(whitened.dot(self.weights) + self.bias)


@dataclass(frozen=True)
class NaiveBayesHead:
    """Naive Bayes, which knows a trade's own words where the encoder does not."""

    grams: Array
    """The sorted checksums of the n-grams that training saw."""
    rarity: Array
    weights: Array

    def logits(self, features: Features) -> Array:
        logits = np.empty((len(features.grams), self.weights.shape[1]), np.float32)
        for row, grams in enumerate(features.grams):
            places = self.grams.searchsorted(grams)
            known = places[self.grams.take(places, mode="clip") == grams]
            logits[row] = unit(self.rarity[known]).dot(self.weights.take(known, axis=0))
        return logits


@dataclass(frozen=True)
class BoostedTreesHead:
    """Boosted trees, as flat arrays of nodes. A leaf is its own left and right child."""

    roots: Array
    """The first node of each tree, by boosting round and option."""
    column: Array
    threshold: Array
    missing_goes_left: Array
    left: Array
    right: Array
    value: Array

    def logits(self, features: Features) -> Array:
        rows = np.arange(len(features.columns))[:, None, None]
        nodes = np.broadcast_to(self.roots, (len(rows), *self.roots.shape))
        while True:
            found = features.columns[rows, self.column[nodes]]
            goes_left = found <= self.threshold[nodes]
            goes_left |= np.isnan(found) & self.missing_goes_left[nodes]
            previous, nodes = nodes, np.where(goes_left, self.left[nodes], self.right[nodes])
            if np.array_equal(previous, nodes):
                return np.asarray(self.value[nodes].sum(axis=1))


Estimator = LogisticHead | NaiveBayesHead | BoostedTreesHead
#: By the names that trained files store, which must not change.
_ESTIMATORS: dict[str, type[Estimator]] = {
    "Meaning": LogisticHead,
    "Wording": NaiveBayesHead,
    "Trees": BoostedTreesHead,
}
_STORED_NAMES = {kind: name for name, kind in _ESTIMATORS.items()}


@dataclass(frozen=True)
class Ensemble:
    estimators: Sequence[Estimator]
    weights: Array
    bias: Array

    def probabilities(self, features: Features) -> Array:
        logits = self.bias[None].repeat(len(features.grams), axis=0)
        for weight, each in zip(self.weights.tolist(), self.estimators, strict=True):
            logits += weight * each.logits(features)
        return softmax(logits)


@dataclass(frozen=True)
class NoveltyDetector:
    """Finds texts unlike those of training, from the centres of each text field's clusters."""

    centres: Sequence[Array]
    least_similarity: Array

    def far(self, vectors: Array) -> list[bool]:
        """For each text of one state, whether it is far from every centre. A missing one is not."""
        limits = zip(self.centres, vectors, self.least_similarity, strict=True)
        return [centres.dot(one).max() < least and one.any() for centres, one, least in limits]


@dataclass(frozen=True)
class Heads:
    """All the numbers in a trained model's file, apart from the encoder's."""

    heads: Sequence[Ensemble]
    """One for each question."""
    novelty: NoveltyDetector
    probe: Array
    """The vector that the encoder gave a fixed text, to notice one that is damaged."""
    idf: Idf | None = None
    """Only for a model with several text fields."""

    def pack(self) -> bytes:
        arrays = {"probe": self.probe, "least_similarity": self.novelty.least_similarity}
        arrays |= {f"centres.{at}": each for at, each in enumerate(self.novelty.centres)}
        if self.idf:
            arrays |= {"idf.grams": self.idf.grams, "idf.weights": self.idf.weights}
        for at, head in enumerate(self.heads):
            names = np.array([_STORED_NAMES[type(each)] for each in head.estimators], dtype=str)
            stored = {"experts": names, "shares": head.weights, "bias": head.bias}
            arrays |= {f"{at}.{key}": value for key, value in stored.items()}
            for name, estimator in zip(names, head.estimators, strict=True):
                arrays |= {f"{at}.{name}.{key}": value for key, value in vars(estimator).items()}
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def unpack(cls, packed: bytes, questions: int) -> Self:
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
            least = arrays["least_similarity"]
            novelty = NoveltyDetector([arrays[f"centres.{at}"] for at in range(len(least))], least)
            idf = Idf(arrays["idf.grams"], arrays["idf.weights"]) if "idf.grams" in arrays else None
            heads = [_ensemble(arrays, at) for at in range(questions)]
            return cls(heads, novelty, arrays["probe"], idf)


def _ensemble(arrays: Mapping[str, Array], at: int) -> Ensemble:
    estimators = [
        _ESTIMATORS[name](
            *(arrays[f"{at}.{name}.{each.name}"] for each in fields(_ESTIMATORS[name]))
        )
        for name in arrays[f"{at}.experts"]
    ]
    return Ensemble(estimators, arrays[f"{at}.shares"], arrays[f"{at}.bias"])
