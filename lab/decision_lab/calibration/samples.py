"""Labelled answers, and ways to divide them that never look at a label."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from decision_core.calibration import Rule
from decision_core.calibration_methods import top_logit
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped

FOLDS = 5


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    prediction: Prediction
    raw: Sequence[float]
    """Before any calibration that the endpoint had."""
    expected: int
    """The label's position among the options. Off topic comes after the last."""
    correct: bool
    """Before calibration, which can change it only through biases."""
    top_logit: float

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        raw = prediction.raw_probabilities or prediction.probabilities
        assert raw is not None
        expected = [*prediction.options, OFF_TOPIC].index(prediction.expected)
        return cls(
            prediction=prediction,
            raw=raw,
            expected=expected,
            correct=raw.index(max(raw)) == expected,
            top_logit=top_logit(raw),
        )

    def needs_review(self, rule: Rule) -> bool:
        return bool(self.prediction.unfamiliar) or rule.apply(self.raw).needs_review


def _shuffled_cases(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Shuffled, the same way each time. A case's answers stay together, or they would leak."""
    groups = grouped(samples, lambda sample: sample.prediction.group)
    shuffled = [groups[name] for name in sorted(groups)]
    random.Random(0).shuffle(shuffled)
    return shuffled


def split(samples: Sequence[Sample], *cuts: float) -> list[list[Sample]]:
    """Into one part more than there are cuts, which are rising shares of the cases."""
    shuffled = _shuffled_cases(samples)
    ends = [int(share * len(shuffled)) for share in (0, *cuts, 1)]
    return [_joined(shuffled[start:end]) for start, end in pairwise(ends)]


def folds(samples: Sequence[Sample]) -> Iterator[tuple[list[Sample], list[Sample]]]:
    """What to fit on, and what to hold out."""
    shuffled = _shuffled_cases(samples)
    for fold in range(min(FOLDS, len(shuffled))):
        rest = [case for index, case in enumerate(shuffled) if index % FOLDS != fold]
        yield _joined(rest), _joined(shuffled[fold::FOLDS])


def independent(samples: Sequence[Sample]) -> list[Sample]:
    """At most one answer from each case, and every answer with the same chance."""
    groups, chance = _shuffled_cases(samples), random.Random(1)
    most = max(map(len, groups), default=1)
    return [case[at] for case in groups if (at := chance.randrange(most)) < len(case)]


def _joined(groups: Sequence[Sequence[Sample]]) -> list[Sample]:
    return [sample for case in groups for sample in case]
