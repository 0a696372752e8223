"""The three formats of a reply. Each answer is restated in System One's, which `answers` reads."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

Fields = Mapping[str, Any]


def json_object(body: bytes | str) -> dict[str, Any] | None:
    """The body as a JSON object, or None if it is anything else."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def answer_names(reply: Fields) -> list[str | None]:
    """In the reply's order. In OpenAI's format a name may be missing or repeated."""
    if isinstance(answers := _answers(reply), Mapping):
        return list(answers)
    return [answer.get("id") or answer.get("name") for answer in answers]


def answer_fields(reply: Fields, name: str | None, position: int) -> Fields:
    """System One's answers are found by `name`, and those of the other formats by `position`."""
    answers = _answers(reply)
    answer: Fields = answers[name if isinstance(answers, Mapping) else position]
    if "option_ids" in answer:  # SemIf's
        return _by_option(answer, answer["option_ids"])
    return answer if isinstance(answers, Mapping) else _from_openai(answer)


def openai_option_names(values: Sequence[Any]) -> list[str]:
    """As the runtime names them. If True and "true" are both options, every text gets quotes."""
    clash = any(json.dumps(value) in values for value in values if isinstance(value, bool))
    return [
        value if isinstance(value, str) and not clash else json.dumps(value, ensure_ascii=False)
        for value in values
    ]


def _answers(reply: Fields) -> Any:
    if "result" in reply:
        return [reply["result"]]
    return reply["results" if "results" in reply else "answers"]


def _from_openai(answer: Fields) -> Fields:
    fields = dict(answer)
    for key in ("probabilities", "raw_probabilities"):
        if answer.get(key):
            fields[key] = [option["probability"] for option in answer[key]]
    if answer["type"] == "predicate":
        fields |= {"type": "noul", "noul": answer["probability"]}
        return _by_option(fields, ["true", "false"])
    values = [option["value"] for option in answer["probabilities"]]
    names = openai_option_names(values)
    if "choice" in answer:
        fields["choice"] = names[values.index(answer["choice"])]
    else:
        labels = (option.get("label") for option in answer["probabilities"])
        fields["legend"] = dict(zip(names, labels, strict=True))
    return _by_option(fields, names)


def _by_option(answer: Fields, options: Sequence[str]) -> Fields:
    """Turns the answer's lists of probabilities into objects."""
    listed = filter(answer.get, ("probabilities", "raw_probabilities"))
    return {**answer, **{key: dict(zip(options, answer[key], strict=True)) for key in listed}}
