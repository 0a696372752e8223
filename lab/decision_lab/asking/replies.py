"""Reads one question's answer from a reply in either format."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from decision_client import ServerError
from decision_client.replies import probabilities_of

#: As in JevBench's harness: a sum this close to 1 is rescaled, and any other is malformed.
_SUM_TOLERANCE = 0.02
ANSWER_FIELDS = ("calibrated", "needs_review", "question_hash", "answered_by")


def read_answer(reply: Mapping[str, Any], key: str, options: Sequence[str]) -> dict[str, Any]:
    """The fields of a `Prediction` that the endpoint decides."""
    try:
        if "result" in reply:
            answer = about = reply["result"]
        else:
            answer, about = reply["answers"][key], reply
        about = answer if "scoring" in answer else about  # as when two models share a reply
        given, raw = probabilities_of(answer)
        return {
            "probabilities": _distribution(given, options),
            "raw_probabilities": _distribution(raw, options) if raw else None,
            "scoring": about.get("scoring"),
            "model": _model_name(about.get("model")),
            **{name: answer.get(name) for name in ANSWER_FIELDS},
            **{name: answer[name] for name in ("calibration_hash", "unfamiliar") if name in answer},
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ServerError(f"the answer is malformed: {cause}", code="invalid_response") from error


def _distribution(given: Mapping[str, float], options: Sequence[str]) -> list[float]:
    if set(given) != set(options):
        raise ValueError("it does not give one probability for each option")
    values = [given[option] for option in options]
    total = math.fsum(values)
    if not (min(values) >= 0 and abs(total - 1) <= _SUM_TOLERANCE + 1e-9):
        raise ValueError(f"its probabilities are negative or do not sum to 1 (sum: {total:.3g})")
    return values if abs(total - 1) < 1e-9 else [value / total for value in values]


def _model_name(model: object) -> str | None:
    if isinstance(model, dict):
        model = next((model[key] for key in ("name", "source", "id") if model.get(key)), None)
    return str(model) if model else None
