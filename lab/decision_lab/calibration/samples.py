"""A labelled answer, in the form that fitting and testing need."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from decision_core.calibration import Rule
from decision_core.calibration_methods import top_logit
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.cases.splitting import Splitter
from decision_lab.evaluation.predictions import Prediction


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


def by_case(samples: Sequence[Sample]) -> Splitter[Sample]:
    return Splitter(samples, lambda sample: sample.prediction.group)


def independent(samples: Sequence[Sample]) -> list[Sample]:
    """At most one answer from each case, and every answer with the same chance."""
    groups, chance = by_case(samples).groups, random.Random(1)
    most = max(map(len, groups), default=1)
    return [case[at] for case in groups if (at := chance.randrange(most)) < len(case)]
