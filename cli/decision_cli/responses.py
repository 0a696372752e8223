"""A response in any format, for a person at a terminal."""

import json
from collections.abc import Mapping
from typing import Any

from decision_client import Answer, Answers, Ranking, ScoreAnswer
from decision_client.answers import read_answer
from decision_client.replies import answer_names
from decision_core.names import Role
from decision_core.questions import as_text
from decision_lab.evaluation.wording import shortened
from decision_lab.text import printable, printable_lines, probability_bars

_CANDIDATE_CHARACTERS = 80


def describe_response(request: Mapping[str, Any], response: Mapping[str, Any]) -> str:
    """A chat's text, a ranking, or bars for each answer. Anything else is shown as JSON."""
    if isinstance(response.get("answers"), dict):  # System One's, which is an error if malformed
        return "\n\n".join(_describe_answer(*named) for named in Answers(response).items())
    try:
        if "documents" in request and "query" in request:
            top_n = request.get("top_n")
            return _describe_ranking(
                Ranking(response, candidates=request["documents"], top_n=top_n)
            )
        if "choices" in response:
            return printable_lines(response["choices"][0]["message"]["content"])
        return "\n\n".join(
            _describe_answer(name or f"question {at + 1}", read_answer(response, name, at))
            for at, name in enumerate(answer_names(response))
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        return json.dumps(response, indent=2)


def _describe_ranking(ranking: Ranking[Any]) -> str:
    lines = ["   score  index  candidate"]
    for each in ranking:
        text = shortened(" ".join(as_text(each.candidate).split()), _CANDIDATE_CHARACTERS)
        lines.append(printable(f"{each.score:8.6f}  {each.index:5}  {text}"))
    if ranking.answered_by == Role.FALLBACK:
        lines.append("Ranked by the fallback.")
    return "\n".join(lines)


def _describe_answer(name: str, answer: Answer) -> str:
    verdict, rows = answer.top, answer.probabilities
    if is_scale := isinstance(answer, ScoreAnswer):
        legend = answer.raw.get("legend") or {}
        verdict = f"{answer.score:.2f} on a scale of 0 to {len(rows) - 1}"
        rows = {f"{level} {legend.get(level) or ''}".strip(): p for level, p in rows.items()}
    lines = [
        printable(f"{name}: {verdict} ({', '.join(_notes(answer))})"),
        probability_bars(rows, likeliest_first=not is_scale),
    ]
    for field, reason in answer.unfamiliar_fields.items():
        lines.append(printable(f"  Unfamiliar field {field!r}: {reason}"))
    return "\n".join(lines)


def _notes(answer: Answer) -> list[str]:
    is_semif = "option_ids" in answer.raw  # whose replies have no confidence
    notes = [] if is_semif else [f"confidence {answer.confidence:.2f}"]
    notes.append("calibrated" if answer.calibrated else "not calibrated")
    if answer.needs_review:
        notes.append("needs review")
    elif answer.actionable:
        notes.append("actionable")
    if answer.answered_by == Role.FALLBACK:
        notes.append("answered by the fallback")
    return notes
