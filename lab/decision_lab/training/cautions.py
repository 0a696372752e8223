"""What the person who trains a model should know before trusting its figures."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from decision_lab.cases.case import Case
from decision_lab.evaluation.predictions import option_names
from decision_lab.tables.names import listed
from decision_lab.training.datasets import Dataset
from decision_lab.training.estimators import LabelledFeatures
from decision_runtime.settings import ModelSettings
from decision_runtime.trained.heads import Array
from decision_runtime.trained.states import State

ENOUGH_EXAMPLES = 10
_GIVES_AWAY = 0.98


def scarce_options(dataset: Dataset, examples: LabelledFeatures) -> Iterator[str]:
    counts = np.bincount(examples.labels, minlength=len(dataset.options))
    named = list(zip(option_names(dataset.unanswered[0]), counts, strict=True))
    if unseen := [name for name, count in named if not count]:
        yield f"{dataset.title} has no example of {listed(unseen)}, so that is never the answer."
    if few := [name for name, count in named if 0 < count < ENOUGH_EXAMPLES]:
        yield (
            f"{dataset.title} has too few examples of {listed(few)}: with under "
            f"{ENOUGH_EXAMPLES}, a class is often missed. Label more of them."
        )


def too_long(cases: Sequence[Case], tokens: Array) -> Iterator[str]:
    if count := np.count_nonzero(tokens > (limit := ModelSettings.max_tokens)):
        longest = cases[int(tokens.argmax())]
        yield (
            f"An endpoint by default refuses a state of over {limit:,} tokens. Such cases: "
            f"{count:,}, of which the longest is {longest.counted_as} {longest.row}, with "
            f"{tokens.max():,}. They count in these figures, so raise the endpoint's max_tokens."
        )


def leaking_fields(
    dataset: Dataset, examples: LabelledFeatures, state: State, folds: Array
) -> Iterator[str]:
    """Fields that predict the label alone. They are usually filled in after the decision."""
    labels, testing, start = examples.labels, folds % 2 == 0, 0
    counts = np.bincount(labels[testing])
    for name, reading in state.fields.items():
        if not (width := len(reading.columns)):
            continue
        columns = examples.features.columns[:, start : (start := start + width)].clip(-1e30, 1e30)
        tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(dataset.options), random_state=0)
        if np.isnan(columns[~testing]).all() or np.count_nonzero(counts) < 2:
            continue
        learning = LabelledFeatures(examples.features, examples.targets[~testing].round())
        answers = learning.fitted(tree, columns[~testing]).predict(columns[testing])
        right = np.bincount(labels[testing], answers == labels[testing])
        if (right[counts > 0] / counts[counts > 0]).mean() >= _GIVES_AWAY:
            yield (
                f"{name!r} alone gives away the answer to {dataset.title}. If it is not known "
                "at the time of the decision, leave it out with --ignore-column."
            )
