"""Writes a test's scripted answer as the runtime would write a model's."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from decision_client.answers import EVEN_ODDS, choice_fields, score_fields


@dataclass(frozen=True)
class FakeAnswer:
    """An answer with its flags. Where the defaults will do, a script can hold the bare value."""

    value: str | bool | float | Mapping[Any, float]
    """An option's name, a level's number, True or False, the probability of yes, or the
    probabilities by the keys of `Answer.probabilities`, where one that is left out is 0."""
    _: KW_ONLY
    needs_review: bool = False
    promises: Sequence[str] = ("accuracy",)
    """An answer that is not calibrated has none."""
    calibrated: bool = True
    answered_by: Literal["model", "fallback"] = "model"


def written_answer(name: str, question: Mapping[str, Any], scripted: object) -> dict[str, Any]:
    fake = scripted if isinstance(scripted, FakeAnswer) else FakeAnswer(scripted)  # type: ignore[arg-type]
    kind, criteria = question["type"], question.get("criteria") or {}
    fields: dict[str, Any]
    if kind == "noul":
        yes = _probabilities(name, ["yes", "no"], _as_yes_or_no(fake.value))["yes"]
        fields, raw = {"noul": yes}, {"true": yes, "false": 1 - yes}
    elif kind == "score":
        legend = {str(level): text for level, text in enumerate(criteria)}
        raw = _probabilities(name, list(legend), fake.value)
        fields = score_fields(raw) | {"legend": legend, "probabilities": raw}
    else:
        raw = _probabilities(name, list(criteria), fake.value)
        fields = choice_fields(raw) | {"probabilities": raw}
    needs_review = fake.needs_review or max(raw.values()) < EVEN_ODDS
    promises = list(fake.promises) if fake.calibrated else []
    return {
        "type": kind,
        **fields,
        "question_hash": hashlib.sha256(json.dumps(question).encode()).hexdigest()[:16],
        "calibrated": fake.calibrated,
        "needs_review": needs_review,
        "promises": promises,
        "actionable": bool(promises) and not needs_review,
        "answered_by": fake.answered_by,
        **({"calibration_hash": "0" * 16, "raw_probabilities": raw} if fake.calibrated else {}),
    }


def _as_yes_or_no(value: object) -> object:
    if isinstance(value, int | float):  # True is 1
        return {"yes": float(value), "no": 1.0 - value}
    return value


def _probabilities(name: str, keys: list[str], value: object) -> dict[str, float]:
    given = value if isinstance(value, Mapping) else {str(value): 1.0}
    given = {str(key): probability for key, probability in given.items()}
    if unknown := [key for key in given if key not in keys]:
        raise AssertionError(f"the script answers {name!r} with {unknown[0]!r}, not one of {keys}")
    in_range = all(isinstance(p, int | float) and 0 <= p <= 1 for p in given.values())
    if not (in_range and math.isclose(sum(given.values()), 1, abs_tol=1e-6)):
        raise AssertionError(
            f"the script answers {name!r} with {given}; "
            "probabilities must be from 0 to 1, and sum to 1"
        )
    return {key: float(given.get(key, 0)) for key in keys}
