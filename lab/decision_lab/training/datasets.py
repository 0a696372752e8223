"""Gathers, for each question, the cases that it is learned from and their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from decision_core.questions import as_text, loose_identity
from decision_lab.asking.answers import Failure, by_option
from decision_lab.asking.labeller import Labeller
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import Case, Label, as_system_one
from decision_lab.cases.splitting import FOLDS
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction
from decision_lab.training.estimators import LEAST_WEIGHT

_MOST_QUESTIONS = 64
FEWEST_CASES = 2 * FOLDS


@dataclass(kw_only=True)
class Dataset:
    """The cases of one question."""

    key: str
    """Stands for the question in its predictions, in place of a hash."""
    name: str
    question: Mapping[str, Any]
    """In System One's form."""
    options: Sequence[str]
    rows: list[int] = field(default_factory=list)
    """The indexes of its cases."""
    unanswered: list[Prediction] = field(default_factory=list)
    """For each of `rows`, a prediction that has no probabilities yet."""
    targets: list[Mapping[str, float]] = field(default_factory=list)
    off_topic: dict[int, Prediction] = field(default_factory=dict)
    """By row. These are not learned from, but the promises count them."""

    @property
    def title(self) -> str:
        return f"“{as_text(self.question['instructions'])[:60]}”"

    def add(self, row: int, case: Case, label: Label) -> None:
        if self.rows[-1:] == [row] or row in self.off_topic:
            raise BadInputError(
                f"{self.name!r} and {label.key!r} have the same wording and options, so the "
                "model could not tell them apart; reword one"
            )
        ordered = replace(label, options=self.options)
        unanswered = Prediction.unanswered(case, ordered, "", question_hash=self.key)
        if label.off_topic:
            self.off_topic[row] = unanswered
        else:
            self.rows.append(row)
            self.unanswered.append(unanswered)
            self.targets.append(target_of(label))

    def check(self) -> None:
        classes = {name for each in self.targets for name, p in each.items() if p >= LEAST_WEIGHT}
        if len(classes) < 2:
            raise BadInputError(f"every case of {self.title} has the same label; add others")
        if (distinct := len({each.group for each in clustered(self.unanswered)})) < FEWEST_CASES:
            raise BadInputError(
                f"{self.title} has {distinct} distinct cases, and training needs {FEWEST_CASES} or "
                "more; about ten of each class is a useful start"
            )


@dataclass(frozen=True, kw_only=True)
class SoftLabel(Label):
    """A teacher's answer."""

    probabilities: Mapping[str, float]


def datasets_of(cases: Sequence[Case], target: Target | None) -> list[Dataset]:
    """It refuses what cannot be learned, and a target that names no option."""
    found: dict[object, Dataset] = {}
    for row, case in enumerate(cases):
        if case.request.get("decision", case.request).get("images"):
            raise BadInputError(f"{case.place}: it has images, and a classifier reads only text")
        for label in case.labels:
            question = as_system_one(label.question)
            if not question.get("instructions"):
                raise BadInputError(
                    f"{case.place}: {label.key!r} needs instructions, to be known by"
                )
            if (identity := _identity(question)) not in found:
                found[identity] = Dataset(
                    key=str(len(found)), name=label.key, question=question, options=label.options
                )
            found[identity].add(row, case, label)
    if len(found) > _MOST_QUESTIONS:
        raise BadInputError(
            f"the cases ask {len(found):,} different questions, and the limit is "
            f"{_MOST_QUESTIONS}. A classifier learns a fixed question from many cases; move "
            "whatever varies into the state"
        )
    for dataset in found.values():
        dataset.check()
    if target:
        target.class_promises({each.key: each.unanswered for each in found.values()})
    return list(found.values())


def target_of(label: Label) -> Mapping[str, float]:
    return label.probabilities if isinstance(label, SoftLabel) else {label.expected: 1.0}


def taught(cases: Sequence[Case], teacher: Labeller) -> tuple[list[Case], list[Failure]]:
    """The cases with the teacher's answers as their labels, and the requests that failed.

    An off-topic label stays, since the teacher would have to pick an option.
    """
    asked, labelled, failures = teacher.asked, [], []
    with teacher.label(case.state for case in cases) as result_of:
        for case in cases:
            if isinstance(result := result_of(case.state), Failure):
                failures.append(result)
                continue
            off_topic = {each.key: each for each in case.labels if each.off_topic}
            labels = [
                off_topic.get(name)
                or SoftLabel(
                    key=name,
                    question=asked.questions[name],
                    options=asked.options(name),
                    expected=max(given := by_option(answer), key=given.__getitem__),
                    probabilities=given,
                )
                for name, answer in result.items()
            ]
            labelled.append(replace(case, labels=labels))
    return labelled, failures


def _identity(question: Mapping[str, Any]) -> object:
    """Labels name a score's levels by number, so there the order counts too."""
    kind, options = question["type"], question.get("criteria") or ()
    if kind == "score":
        options = [f"{level}: {as_text(text)}" for level, text in enumerate(options)]
    return kind, loose_identity(question["instructions"], () if kind == "noul" else options)
