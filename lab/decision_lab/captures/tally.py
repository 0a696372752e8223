"""Counts answers, and says whether two counts differ by more than chance."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

from decision_lab.captures.decisions import Answer
from decision_lab.evaluation.comparison import SIGNIFICANCE

#: A program that makes up its questions could otherwise fill the memory.
MOST_QUESTIONS = 1000
_MOST_MODELS = 10


@dataclass
class Tally:
    answers: Counter[str] = field(default_factory=Counter)
    reviews: int = 0

    def add(self, name: str, needs_review: bool) -> None:
        self.answers[name] += 1
        self.reviews += needs_review

    @property
    def count(self) -> int:
        return self.answers.total()

    @property
    def review_rate(self) -> float | None:
        return self.reviews / self.count if self.count else None

    def figures(self, options: Iterable[str]) -> dict[str, Any]:
        count = self.count
        mix = {option: self.answers[option] / count if count else None for option in options}
        return {"decisions": count, "review_rate": self.review_rate, "mix": mix}

    def distance(self, other: "Tally") -> float:
        """The share of the answers that would have to change, to make one mix the other."""
        own, others = self.count, other.count
        gaps = (
            abs(self.answers[name] / own - other.answers[name] / others)
            for name in self.answers | other.answers
        )
        return math.fsum(gaps) / 2


class Models(dict[str, None]):
    """Their names in the order in which they answered, without the fallback's."""

    def add(self, answer: Answer) -> None:
        if answer.fields["answered_by"] != "fallback" and len(self) < _MOST_MODELS:
            self[answer.model] = None


def noise(first: float, second: float, counts: tuple[float, float], tests: int) -> float:
    """The gap between two shares that chance exceeds one time in twenty, in any of `tests`."""
    # Agresti and Caffo's two more cases on each side keep it honest for rare answers.
    variance = 0.0
    for share, count in zip((first, second), counts, strict=True):
        adjusted = (share * count + 1) / (count + 2)
        variance += adjusted * (1 - adjusted) / (count + 2)
    return NormalDist().inv_cdf(1 - SIGNIFICANCE / 2 / tests) * math.sqrt(variance)
