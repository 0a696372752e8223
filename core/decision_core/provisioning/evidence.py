"""How good a model is at one question, as a trained file, a run and a template keep it.

Later releases must read it. It holds no case's text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

#: A question with fewer different cases has no evidence, and may be a part of those cases.
FEWEST_CASES = 10


@dataclass(frozen=True, kw_only=True)
class Evidence:
    measure: Literal["accuracy", "agreement", "ndcg"]
    """Agreement is with a teacher's answers, which may be wrong. A ranking has nDCG@10."""
    value: float
    interval: Sequence[float]
    """Its two ends, at 95%."""
    cases: int
    cases_hash: str
    """Of the states and their labels. Two figures that share it are of the same cases."""
    source: Literal["held-out", "evaluation"]

    def __str__(self) -> str:
        cases = f"{self.cases:,} {'held-out' if self.source == 'held-out' else 'evaluated'}"
        if self.measure == "ndcg":
            low, high = self.interval
            return f"nDCG@10 {self.value:.3f} ({low:.3f} to {high:.3f}) on {cases} queries"
        ends = " to ".join(f"{100 * end:.1f}" for end in self.interval)
        measure = "accuracy" if self.measure == "accuracy" else "agreement with a teacher"
        return f"{measure} {self.value:.1%} ({ends}) on {cases} cases"


@dataclass(frozen=True, kw_only=True)
class Promise:
    """A share that the unflagged answers were proved to reach."""

    measure: Literal["accuracy", "precision", "recall"]
    share: float
    option: str | None = None

    @classmethod
    def proved_in(cls, rule: Mapping[str, Any]) -> list[Self]:
        """From a rule of a calibration file, in which they are for readers."""
        return [
            cls(measure=each["measure"], share=float(each["share"]), option=each["option"])
            for each in rule.get("promises", ())
            if each["proved"]
        ]

    def __str__(self) -> str:
        subject = "" if self.option is None else f" of {self.option}"
        return f"{100 * self.share:g}% {self.measure}{subject}"
