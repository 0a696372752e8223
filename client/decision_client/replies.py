"""Decodes what an endpoint sends, in System One's format or in SemIf's."""

import json
from collections.abc import Mapping
from typing import Any

Probabilities = dict[str, float]


def json_object(body: bytes | str) -> dict[str, Any] | None:
    """None if the body is anything else."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def probabilities_of(answer: Mapping[str, Any]) -> tuple[Probabilities, Probabilities | None]:
    """By option: those to use, and those before calibration if the endpoint sent them."""

    def by_option(values: Any) -> Probabilities:
        if "option_ids" in answer:  # SemIf sends lists
            values = dict(zip(answer["option_ids"], values, strict=True))
        return {option: float(value) for option, value in values.items()}

    raw = by_option(answer["raw_probabilities"]) if answer.get("raw_probabilities") else None
    if "noul" in answer:
        return {"true": float(answer["noul"]), "false": 1 - float(answer["noul"])}, raw
    return by_option(answer["probabilities"]), raw
