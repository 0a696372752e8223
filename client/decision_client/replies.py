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


def warnings_of(response: Mapping[str, Any]) -> list[str]:
    """The endpoint's own, and one for an uncovered question that an older runtime only flags."""
    given = response.get("warnings")
    notes = [str(note) for note in given] if isinstance(given, list) else []
    if any("calibrat" in note for note in notes):
        return notes
    return notes + [
        f"the endpoint's calibration does not cover {subject} (question hash "
        f"{answer.get('question_hash')}), so every answer to it needs review; ask the very "
        "question that was evaluated, with the same options and descriptions"
        for subject, answer in _answers_in(response)
        if isinstance(answer, dict) and answer.get("needs_review") and not answer.get("calibrated")
    ]


def _answers_in(response: Mapping[str, Any]) -> list[tuple[str, Any]]:
    match response:
        case {"answers": dict(answers)}:
            return [(f"the question {name!r}", answer) for name, answer in answers.items()]
        case {"results": list(results)}:  # whose ids differ for one question
            return [("a question", result) for result in results]
    return [("the question", response.get("result"))]
