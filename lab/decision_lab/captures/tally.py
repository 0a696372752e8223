"""Counts answers, and says whether two counts differ by more than chance."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

from decision_client import Answer
from decision_lab.evaluation.significance import SIGNIFICANCE

#: A program that makes up its questions could otherwise fill the memory.
MOST_QUESTIONS = 1000
_MOST_MODELS = 10


@dataclass
class AnswerCounts:
    """How often each option of a question was chosen, and how often an answer was flagged."""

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

    def distance(self, other: "AnswerCounts") -> float:
        """Total variation: the share of answers that must change to make the two mixes equal."""
        own, others = self.count, other.count
        gaps = (
            abs(self.answers[name] / own - other.answers[name] / others)
            for name in self.answers | other.answers
        )
        return math.fsum(gaps) / 2


class ModelNames(dict[str, None]):
    """The models in the order in which they first answered. A fallback is left out."""

    def add(self, answer: Answer) -> None:
        if answer.answered_by != "fallback" and len(self) < _MOST_MODELS:
            # With the start of its checksum, since a model that is trained again keeps its name.
            name, checksum = answer.model or "unnamed", (answer.scoring or {}).get("model_sha256")
            self[f"{name} ({str(checksum)[:8]})" if checksum else name] = None


def noise(first: float, second: float, counts: tuple[float, float], tests: int) -> float:
    """The largest gap between two shares that chance explains, with Bonferroni's correction."""
    # Agresti and Caffo's adjustment adds two cases to each side, for the sake of rare answers.
    variance = 0.0
    for share, count in zip((first, second), counts, strict=True):
        adjusted = (share * count + 1) / (count + 2)
        variance += adjusted * (1 - adjusted) / (count + 2)
    return NormalDist().inv_cdf(1 - SIGNIFICANCE / 2 / tests) * math.sqrt(variance)
