"""Applies the endpoint's calibration to an outcome."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from decision_core.calibration import Calibration
from decision_runtime.job import Outcome, Question
from decision_runtime.scoring.prompt import as_text, shown_option, shown_question


@dataclass(frozen=True, kw_only=True)
class Verdict:
    outcome: Outcome
    question_hash: str
    probabilities: list[float]
    calibrated: bool
    needs_review: bool

    def flags(self) -> dict[str, Any]:
        return {
            "question_hash": self.question_hash,
            "calibrated": self.calibrated,
            "needs_review": self.needs_review,
        }


def question_hash(question: Question, native: bool, *, as_sent: bool = False) -> str:
    """Of what the model is shown, so that neither a question's id nor the format matters."""
    text, count = as_text(question.instructions), len(question.options)
    shown: list[Any] = (
        [question.kind, question.instructions, [[o.key, o.description] for o in question.options]]
        if native
        else [
            question.kind == "score",
            text if as_sent else shown_question(text, count),
            *(o.text if as_sent else shown_option(o.text, count) for o in question.options),
        ]
    )
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:16]


def judge(key: str, outcome: Outcome, calibration: Calibration | None, orders: int) -> Verdict:
    applies = calibration is not None and calibration.scoring.orders == orders
    rule = calibration.rule_for.get(key) if calibration and applies else None
    if rule is None:
        # Where thresholds guard some answers, a reworded question must not slip past them.
        probabilities, unsure = (
            outcome.probabilities,
            bool(calibration and calibration.has_threshold),
        )
    else:
        probabilities = rule.method.apply(outcome.probabilities)
        unsure = rule.threshold is not None and max(probabilities) < rule.threshold
    return Verdict(
        outcome=outcome,
        question_hash=key,
        probabilities=probabilities,
        calibrated=rule is not None,
        needs_review=unsure,
    )
