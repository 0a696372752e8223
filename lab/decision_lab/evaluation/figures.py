"""The few figures of a run or a training that a change set shows, and what they are of."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from decision_core.calibration import Scoring
from decision_core.provisioning.evidence import FEWEST_CASES, Evidence, Measured, Source
from decision_core.questions import Question, bare
from decision_lab.cases.case import as_system_one, digest
from decision_lab.evaluation.predictions import Prediction, on_topic
from decision_lab.evaluation.scores import accuracy_interval
from decision_lab.grouping import grouped

_DIGITS = 6


def measured_questions(predictions: Sequence[Prediction], *, teacher: bool) -> list[Measured]:
    """`predictions` are `representative` and `clustered`."""
    asked = grouped(predictions, lambda p: (p.key, json.dumps(p.question))).values()
    return [found for each in asked if (found := measured(each, teacher=teacher))]


def measured(asked: Sequence[Prediction], *, teacher: bool) -> Measured | None:
    """For the predictions of one question. None if they prove nothing."""
    scored = on_topic(asked)
    if len({p.group for p in scored}) < FEWEST_CASES or any(p.picked for p in asked):
        return None
    try:
        Question.of("", question := bare(as_system_one(asked[0].question)))
    except (AttributeError, LookupError, TypeError):  # no endpoint answers it
        return None
    answered = [p for p in asked if not p.failed]
    sources = sources_of(
        (p.scoring, p.calibration_hash, p.question_hash, p.answered_by) for p in answered
    )
    return Measured(
        name=asked[0].key,
        question=question,
        evidence=Evidence(
            measure="agreement" if teacher else "accuracy",
            value=round(sum(p.correct for p in scored) / len(scored), _DIGITS),
            interval=[round(end, _DIGITS) for end in accuracy_interval(scored)],
            cases=len(scored),
            cases_hash=digest(sorted((p.state_hash, p.expected) for p in scored)),
            source="evaluation" if sources else "held-out",
        ),
        automated=round(sum(not p.needs_review for p in answered) / len(asked), _DIGITS),
        sources=sources,
    )


def sources_of(
    answers: Iterable[tuple[Mapping[str, Any] | None, str | None, str | None, str | None]],
) -> list[Source]:
    """Each answer is its scoring, calibration_hash, question_hash and answered_by."""
    names = [field.name for field in fields(Scoring)]
    distinct = {repr(answer): answer for answer in answers}.values()
    return [
        Source(
            scoring=Scoring(**{name: scoring[name] for name in names}),
            calibration_hash=calibration,
            question_hash=question,
            is_fallback=role == "fallback",
        )
        for scoring, calibration, question, role in distinct
        if scoring and scoring.keys() >= set(names)
    ]
