"""How good a model is at one question, as a trained file, a run and a template keep it.

Later releases must read it. It holds no case's text.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from decision_core.calibration import Rule, Scoring
from decision_core.provisioning.sealed import checksum_of

METRICS = "metrics.json"
_MAX_BYTES = 256 * 1024 * 1024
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
    def proved_in(cls, rule: Rule) -> list[Self]:
        """A calibration file has them for readers, so an edit may have taken them out."""
        try:
            return [
                cls(measure=each["measure"], share=float(each["share"]), option=each["option"])
                for each in rule.for_readers["promises"]
                if each["proved"]
            ]
        except (LookupError, TypeError, ValueError):
            return []

    def __str__(self) -> str:
        subject = "" if self.option is None else f" of {self.option}"
        return f"{100 * self.share:g}% {self.measure}{subject}"


@dataclass(frozen=True, kw_only=True)
class Source:
    """A model that answered in a run, and how it was set up."""

    scoring: Scoring
    calibration_hash: str | None
    question_hash: str | None
    is_fallback: bool


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A run's figures for one question, or for its rankings."""

    name: str
    question: Mapping[str, Any] | None
    """In System One's form. None for a ranking."""
    evidence: Evidence
    automated: float | None
    sources: Sequence[Source]
    """Empty for the held-out answers of a training, or if every request failed."""


def to_stored(measured: Sequence[Measured]) -> dict[str, Any]:
    """The value of `evidence` in a run's metrics.json."""
    questions = list(map(asdict, measured))
    return {"questions": questions, "seal": checksum_of(questions)}


def read_evidence(place: Path) -> list[Measured]:
    """From a run's folder or metrics. Raises ValueError, in words that follow its name."""
    if place.is_dir() and not (place := place / METRICS).exists():
        raise ValueError(f"has no {METRICS}; run `decisions evaluate` to the end")
    again = "write it again with `decisions report`"
    try:
        with place.open("rb") as file:
            metrics = json.loads(file.read(_MAX_BYTES))
        facts, stored = metrics["run"], metrics.get("evidence")
        flaws = {
            "was interrupted; run `decisions evaluate` to the end": facts.get("unfinished"),
            "has answers of several models or settings; run it anew": metrics["mixed_models"],
            "has only cases that were picked for being hard": metrics.get("only_picked"),
            f"is from an earlier version; {again}": stored is None,
            f"was changed after it was written; {again}": (
                stored and stored["seal"] != checksum_of(stored["questions"])
            ),
            f"has no question with {FEWEST_CASES} different cases": not (
                stored and stored["questions"]
            ),
        }
        if not (flaw := next(filter(flaws.get, flaws), None)):
            return list(map(_measured, stored["questions"]))
    except OSError as error:
        flaw = f"cannot be read at {place.absolute()}: {error.strerror}"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        flaw = f"is not the folder or the {METRICS} of a run of `decisions evaluate`"
    raise ValueError(flaw)


def _measured(stored: dict[str, Any]) -> Measured:
    sources = [Source(**s | {"scoring": Scoring(**s["scoring"])}) for s in stored["sources"]]
    return replace(Measured(**stored), evidence=Evidence(**stored["evidence"]), sources=sources)
