"""Gathers, for each question, the cases that it is learned from and their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from decision_lab.asking.labeller import Labeller
from decision_lab.asking.verdicts import Failure
from decision_lab.cases.case import OFF_TOPIC, Case, Label, as_system_one, as_text
from decision_lab.errors import BadInputError
from decision_lab.training.experts import LEAST_WEIGHT
from decision_lab.training.learning import FOLDS
from decision_runtime.trained.matching import plain_text

_MOST_QUESTIONS = 64
FEWEST_CASES = 2 * FOLDS


@dataclass(kw_only=True)
class Lesson:
    name: str
    question: Mapping[str, Any]
    """In System One's form."""
    options: Sequence[str]
    rows: list[int] = field(default_factory=list)
    """The places of its cases among all."""
    labels: list[Label] = field(default_factory=list)
    targets: list[Mapping[str, float]] = field(default_factory=list)
    off_topic: dict[int, Label] = field(default_factory=dict)
    """By row. These are not learned from, but the promises count them."""

    @property
    def title(self) -> str:
        return f"“{as_text(self.question['instructions'])[:60]}”"


@dataclass(frozen=True, kw_only=True)
class TaughtLabel(Label):
    probabilities: Mapping[str, float]


def find_lessons(cases: Sequence[Case]) -> list[Lesson]:
    lessons: dict[object, Lesson] = {}
    for row, case in enumerate(cases):
        if case.request.get("decision", case.request).get("images"):
            raise BadInputError(
                f"{place_of(case)}: it has images, and a classifier reads only text"
            )
        for label in case.labels:
            question = as_system_one(label.question)
            if not question.get("instructions"):
                raise BadInputError(
                    f"{place_of(case)}: {label.key!r} needs instructions, to be known by"
                )
            if (lesson := lessons.get(key := _identity(question))) is None:
                lesson = lessons[key] = Lesson(
                    name=label.key, question=question, options=label.options
                )
            if lesson.rows[-1:] == [row] or row in lesson.off_topic:
                raise BadInputError(
                    f"{lesson.name!r} and {label.key!r} have the same wording and options, so the "
                    "model could not tell them apart; reword one"
                )
            if label.expected == OFF_TOPIC and OFF_TOPIC not in label.options:
                lesson.off_topic[row] = label
                continue
            lesson.rows.append(row)
            lesson.labels.append(label)
            lesson.targets.append(target_of(label))
    if len(lessons) > _MOST_QUESTIONS:
        raise BadInputError(
            f"the cases ask {len(lessons):,} different questions, and the limit is "
            f"{_MOST_QUESTIONS}. A classifier learns a fixed question from many cases; move "
            "whatever varies into the state"
        )
    for lesson in lessons.values():
        learned = {name for each in lesson.targets for name, p in each.items() if p >= LEAST_WEIGHT}
        if len(learned) < 2:
            raise BadInputError(f"every case of {lesson.title} has the same label; add others")
    return list(lessons.values())


def target_of(label: Label) -> Mapping[str, float]:
    return label.probabilities if isinstance(label, TaughtLabel) else {label.expected: 1.0}


def taught(cases: Sequence[Case], teacher: Labeller) -> tuple[list[Case], list[Failure]]:
    """The cases with the teacher's answers in place of any labels, and those that failed."""
    asked, labelled, failures = teacher.asked, [], []
    with teacher.label(case.state for case in cases) as result_of:
        for case in cases:
            if isinstance(result := result_of(case.state), Failure):
                failures.append(result)
                continue
            labels = [
                TaughtLabel(
                    key=name,
                    question=asked.questions[name],
                    options=asked.options(name),
                    expected=max(verdict.probabilities, key=verdict.probabilities.__getitem__),
                    probabilities=verdict.probabilities,
                )
                for name, verdict in result.items()
            ]
            labelled.append(replace(case, labels=labels))
    return labelled, failures


def _identity(question: Mapping[str, Any]) -> object:
    """As the runtime recognises a question."""
    criteria, kind = question.get("criteria") or (), question["type"]
    names = {"choice": frozenset, "score": lambda levels: tuple(map(as_text, levels))}
    wording = plain_text(question["instructions"])
    return wording, names[kind](criteria) if kind in names else None  # type: ignore[operator]


def place_of(case: Case) -> str:
    return f"{case.file}, {case.counted_as} {case.row}"
