"""A response in any format, for a person at a terminal."""

import json
from collections.abc import Mapping
from typing import Any

from decision_client import Answer, Answers, ScoreAnswer
from decision_client.replies import probabilities_of
from decision_core.names import Role
from decision_lab.text import printable, printable_lines, probability_bars


def describe_response(response: Mapping[str, Any]) -> str:
    if "answers" in response and not isinstance(response["answers"], list):
        return "\n\n".join(describe_answer(*named) for named in Answers(response).items())
    try:
        if "answers" in response:
            numbered = enumerate(response["answers"], 1)
            return "\n\n".join(describe_answer(*_from_openai(*each)) for each in numbered)
        if "choices" in response:
            return printable_lines(response["choices"][0]["message"]["content"])
        results = response["results"] if "results" in response else [response["result"]]
        return "\n\n".join(_describe_result(result) for result in results)
    except (AttributeError, LookupError, TypeError, ValueError):
        return json.dumps(response, indent=2)


def describe_answer(name: str, answer: Answer) -> str:
    verdict, rows = answer.top, answer.probabilities
    if scale := isinstance(answer, ScoreAnswer):
        legend = answer.raw.get("legend") or {}
        verdict = f"{answer.score:.2f} on a scale of 0 to {len(rows) - 1}"
        rows = {f"{level} {legend.get(level) or ''}".strip(): p for level, p in rows.items()}
    notes = ", ".join([f"confidence {answer.confidence:.2f}", *_standing(answer.raw)])
    title = printable(f"{name}: {verdict} ({notes})")
    return f"{title}\n{probability_bars(rows, likeliest_first=not scale)}"


def _from_openai(number: int, given: Mapping[str, Any]) -> tuple[str, Answer]:
    """An answer of OpenAI's Decisions format, with its name."""

    def key(value: object) -> str:
        """The text "true" keeps its quotes, since the boolean is another option."""
        is_bare = isinstance(value, str) and value not in ("true", "false")
        return str(value) if is_bare else json.dumps(value)

    fields = {**given, "raw_probabilities": None}
    if given["type"] == "predicate":
        fields |= {"type": "noul", "noul": given["probability"]}
    else:
        options = {key(each["value"]): each for each in given["probabilities"]}
        fields["probabilities"] = {name: each["probability"] for name, each in options.items()}
        fields["legend"] = {name: each.get("label") for name, each in options.items()}
    name = given["name"] or f"question {number}"
    return name, Answers({"answers": {name: fields}})[name]


def _describe_result(result: Mapping[str, Any]) -> str:
    rows, _ = probabilities_of(result)
    top, notes = max(rows, key=rows.__getitem__), ", ".join(_standing(result))
    title = printable(f"{result['id']}: {top} ({notes})")
    return f"{title}\n{probability_bars(rows)}"


def _standing(answer: Mapping[str, Any]) -> list[str]:
    notes = ["calibrated" if answer.get("calibrated") else "not calibrated"]
    if answer.get("needs_review"):
        notes.append("needs review")
    elif answer.get("actionable") is True:
        notes.append("actionable")
    if answer.get("answered_by") == Role.FALLBACK:
        notes.append("answered by the fallback")
    return notes
