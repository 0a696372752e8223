"""What a user asks a calibration to promise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from decision_client import ConfigurationError
from decision_lab.cases.case import YES_NO, Label, wording_of
from decision_lab.evaluation.predictions import Prediction, option_names
from decision_lab.evaluation.wording import unknown_option
from decision_lab.tables.names import tidy

Measure = Literal["accuracy", "precision", "recall"]
_SPELLINGS = (("yes", "true", "y", "1"), ("no", "false", "n", "0"))


@dataclass(frozen=True, kw_only=True)
class Promise:
    measure: Measure
    share: float
    option: int | None = None
    """The option's position in the question. None for accuracy."""

    def fewest_cases(self, risk: float) -> int:
        """How many cases it takes to prove it, if none of them is a mistake."""
        return math.ceil(math.log(risk) / math.log(self.share))


@dataclass(frozen=True, kw_only=True)
class Target:
    """What a calibration or a trained model must promise, such as `Target(accuracy=0.95)`.

    Thresholds are found that keep the promises by flagging answers for review. An option is named
    as "spam", or as "QUESTION:spam" with a question's name or wording.
    """

    accuracy: float | None = None
    """The least share of the unflagged answers that are right."""
    recall: Mapping[str, float] = field(default_factory=dict)
    """By option, the least share of its cases that get that answer or a review."""
    precision: Mapping[str, float] = field(default_factory=dict)
    """By option, the least share of its unflagged answers that are right."""
    confidence: float = 0.95
    """The probability that all the promises hold at once."""

    def __post_init__(self) -> None:
        for measure, by_option in self.by_class.items():
            if not isinstance(by_option, Mapping):
                raise ConfigurationError(
                    f'{measure} must give a share for each option, such as {{"spam": 0.9}}'
                )
        shares = [*self.recall.values(), *self.precision.values()]
        if self.accuracy is not None:
            shares.append(self.accuracy)
        if not shares:
            raise ConfigurationError(
                "--confidence goes with --target-accuracy, --target-recall or --target-precision"
            )
        for share in (*shares, self.confidence):
            if not isinstance(share, Real):
                raise ConfigurationError(f"a share must be a number, such as 0.9, and is {share!r}")
        if not (all(0 < each < 1 for each in shares) and 0.5 <= self.confidence < 1):
            raise ConfigurationError(
                "a target must be above 0, --confidence at least 0.5, and both below 1: "
                "no sample can prove certainty. Write 90% as 0.9"
            )

    @property
    def by_class(self) -> dict[Measure, Mapping[str, float]]:
        return {"recall": self.recall, "precision": self.precision}

    def to_json(self) -> dict[str, Any]:
        """As a calibration file has it."""
        pairs = {str(name): list(shares.items()) for name, shares in self.by_class.items()}
        return {"accuracy": self.accuracy, **pairs, "confidence": self.confidence}

    def class_promises(
        self, questions: Mapping[str, Sequence[Label | Prediction]]
    ) -> dict[str, list[Promise]]:
        """The recall and precision promises, by question. It refuses an unknown option."""
        found: dict[str, dict[object, Promise]] = {}
        for measure, targets in self.by_class.items():
            # Where two names mean one class, the stricter comes last and stays.
            for name, least in sorted(targets.items(), key=lambda target: target[1]):
                for question, option in _classes_named(name, measure, questions).items():
                    promise = Promise(measure=measure, share=least, option=option)
                    found.setdefault(question, {})[measure, option] = promise
        return {question: list(promises.values()) for question, promises in found.items()}


def promises_in(target: Target | None) -> list[str]:
    """The promises as an `Output` lists them: without their shares, which may change."""
    if target is None:
        return []
    flags = ["--target-accuracy"] if target.accuracy else []
    for measure, shares in target.by_class.items():
        for name in shares:
            # A model with no receipt shows only the bare flag.
            flags += [f"--target-{measure}", f"--target-{measure} {name}"]
    return flags


def question_in(question: Mapping[str, Any]) -> str:
    """The question as an `Output` lists it."""
    return f"the question {tidy(wording_of(question))!r}"


def _classes_named(
    name: str, measure: Measure, questions: Mapping[str, Sequence[Label | Prediction]]
) -> dict[str, int]:
    found = {
        question: option
        for question, asked in questions.items()
        if (option := _option_named(name, asked)) is not None
    }
    if found:
        return found
    known = {
        f"{asked[0].key}:{option}" if len(questions) > 1 else option
        for asked in questions.values()
        for option in option_names(asked[0])
    }
    raise unknown_option(f"--target-{measure}", name, known)


def _option_named(name: str, asked: Sequence[Label | Prediction]) -> int | None:
    first = asked[0]
    wording = wording_of(first.question)
    prefixes = [f"{title}:" for title in (wording, *sorted({each.key for each in asked}))]
    meant = [name, *(name[len(start) :].strip() for start in prefixes if name.startswith(start))]
    # A level's name goes before a level's number, since the names may be numbers too.
    spellings = [*enumerate(option_names(first)), *enumerate(first.options)]
    spellings += [(at, text.partition(":")[0]) for at, text in enumerate(option_names(first))]
    if tuple(first.options) == YES_NO:
        spellings += [(at, text) for at, texts in enumerate(_SPELLINGS) for text in texts]
    matches = (
        at
        for fold in (str, str.casefold)
        for text in meant
        for at, spelling in spellings
        if fold(spelling) == fold(text)
    )
    return next(matches, None)
