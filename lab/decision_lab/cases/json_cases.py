"""Cases in JSON Lines: SemIf decisions, System One cases and JevBench tasks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from decision_client.questions import ONLY_QUESTION
from decision_core.questions import as_text
from decision_lab.cases.case import DISPUTED, FLAGGED, YES_NO, Case, Label, criteria_of
from decision_lab.cases.labels import option_for
from decision_lab.errors import BadInputError
from decision_lab.tables.cells import cell_text
from decision_lab.tables.names import listed, tidy
from decision_lab.tables.table import Table

Parsed = tuple[dict[str, Any], list[Label]]


def json_cases(table: Table, *, jevbench_as_semif: bool) -> Iterator[Case]:
    for number, row in enumerate(table.rows(), 1):
        record = dict(row.record or {})
        try:
            if isinstance(record.get("decision"), dict):
                record = record | record["decision"]
            name = as_text(record.get("id") or number)
            request, labels = parse_case(record, name, jevbench_as_semif=jevbench_as_semif)
        except ValueError as error:
            raise BadInputError(f"{table.place(row)}: {error}") from error
        group, family = record.get("group"), record.get("family") or record.get("domain")
        yield Case(
            id=name,
            file=table.name,
            counted_as="line",
            row=row.number,
            request=request,
            labels=labels,
            group=None if group in (None, "") else as_text(group),
            family=as_text(family) if family else None,
            picked=picked if (picked := record.get("picked")) in (FLAGGED, DISPUTED) else None,
        )


def parse_case(record: dict[str, Any], name: str, *, jevbench_as_semif: bool = False) -> Parsed:
    """A record's request and labels. Raises ValueError with the cause."""
    if record.get("state") is None:
        raise ValueError(f'it has no "state", only {listed(list(record))}')
    if "questions" in record:
        return _system_one(record)
    if not isinstance(question := record.get("question"), dict):
        return _semif(record, name)
    if jevbench_as_semif:
        asked = {"question": question.get("instructions"), "options": _jevbench_options(question)}
        return _semif(record | asked, name)
    expected = {ONLY_QUESTION: record.get("expected")}
    return _system_one(record | {"questions": {ONLY_QUESTION: question}, "expected": expected})


def _semif(record: dict[str, Any], name: str) -> Parsed:
    options = record.get("options")
    if not isinstance(record.get("question"), str) or not isinstance(options, list):
        raise ValueError('it needs "question" and a list of "options", or "questions"')
    if not all(isinstance(item, dict) and isinstance(item.get("id"), str) for item in options):
        raise ValueError('each option must be an object with a text "id"')
    ids = [option["id"] for option in options]
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"the option {repeated[0]!r} stands twice")
    question = {"question": record["question"], "options": options}
    request = {"decision": {"id": name, "state": record["state"], **question}}
    return request, _labels(ONLY_QUESTION, question, ids, record.get("expected"))


def _system_one(record: dict[str, Any]) -> Parsed:
    questions, expected = record["questions"], record.get("expected") or {}
    if not isinstance(questions, dict) or not isinstance(expected, dict):
        raise ValueError('"questions" and "expected" must be objects, with the same keys')
    labels = []
    for key, answer in expected.items():
        if key not in questions:
            raise ValueError(f'"expected" has {key!r}, which is not among the questions')
        try:
            labels += _labels(key, questions[key], list(criteria_of(questions[key])), answer)
        except ValueError as error:
            raise ValueError(f"question {key!r}: {error}") from error
    # Unlabelled questions go along, since some models read all of a request's questions together.
    sent = ("model", "state", "questions", "images", "assets")
    return {field: record[field] for field in sent if field in record}, labels


def _labels(
    key: str, question: Mapping[str, Any], options: Sequence[str], answer: object
) -> list[Label]:
    if answer is None or answer == "":
        return []
    expected = option_for(answer, options)
    return [Label(key=key, question=question, options=options, expected=expected)]


def shown_options(question: Mapping[str, Any]) -> dict[str, str]:
    """What people call each option of a System One question, by what an answer calls it."""
    criteria = criteria_of(question)
    if set(criteria) == set(YES_NO):
        return {side: "yes" if side == "true" else "no" for side in criteria}
    if question["type"] != "score":
        return {option: option for option in criteria}
    texts = {level: tidy(cell_text(text)) for level, text in criteria.items()}
    are_distinct = len(set(texts.values()) - {""}) == len(texts)
    return texts if are_distinct else {level: f"level {level}" for level in criteria}


def _jevbench_options(question: dict[str, Any]) -> list[dict[str, str]]:
    """The options, worded as JevBench's harness words them for SemIf."""
    fallback = "The proposition is {}." if question.get("type") == "noul" else "{}"
    return [
        {"id": name, "description": f"{name}: {as_text(text or fallback.format(name))}"}
        for name, text in criteria_of(question).items()
    ]
