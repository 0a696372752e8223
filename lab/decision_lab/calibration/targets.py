"""What a user asks a calibration to promise, and the flags that say so. It needs no SciPy."""

import argparse
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from decision_cli.flags.evaluation import share
from decision_client import ConfigurationError
from decision_lab.cases.case import YES_NO, Label, wording_of
from decision_lab.evaluation.predictions import Prediction, option_names
from decision_lab.tables.names import tidy

Measure = Literal["accuracy", "precision", "recall"]
_CONFIDENCE = 0.95
_SPELLINGS = (("yes", "true", "y", "1"), ("no", "false", "n", "0"))
_MOST_LISTED = 20


class ClassTarget(NamedTuple):
    name: str
    """`OPTION`, or `QUESTION:OPTION` with a question's key or wording."""
    share: float


@dataclass(frozen=True, kw_only=True)
class Promise:
    measure: Measure
    share: float
    option: int | None = None
    """Its position in the question. Accuracy has none."""

    def fewest_cases(self, risk: float) -> int:
        """That prove it, if none of them is a mistake."""
        return math.ceil(math.log(risk) / math.log(self.share))


@dataclass(frozen=True, kw_only=True)
class Target:
    accuracy: float | None = None
    recall: Sequence[ClassTarget] = ()
    precision: Sequence[ClassTarget] = ()
    confidence: float = _CONFIDENCE
    """That all of them hold at once."""

    def __post_init__(self) -> None:
        shares = [self.accuracy, *(each.share for each in (*self.recall, *self.precision))]
        if not (
            all(each is None or 0 < each < 1 for each in shares) and 0.5 <= self.confidence < 1
        ):
            raise ConfigurationError(
                "a target must be above 0, --confidence at least 0.5, and both below 1: "
                "no sample can prove certainty"
            )

    def class_promises(
        self, questions: Mapping[str, Sequence[Label | Prediction]]
    ) -> dict[str, list[Promise]]:
        """For those `questions` that have any. It needs no answers, and refuses an unknown name."""
        wanted: dict[Measure, Sequence[ClassTarget]] = {
            "recall": self.recall,
            "precision": self.precision,
        }
        found: dict[str, dict[object, Promise]] = {}
        for measure, targets in wanted.items():
            # Where two names mean one class, the stricter comes last and stays.
            for name, least in sorted(targets, key=lambda target: target.share):
                for question, option in _classes_named(name, measure, questions).items():
                    promise = Promise(measure=measure, share=least, option=option)
                    found.setdefault(question, {})[measure, option] = promise
        return {question: list(promises.values()) for question, promises in found.items()}


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "promises", "Repeat a flag for more options. QUESTION:OPTION names one question's option."
    ).add_argument
    add(
        "--target-accuracy",
        type=share,
        metavar="SHARE",
        help="find the threshold above which answers are at least this often right",
    )
    for measure, meaning in (
        ("recall", "this share of OPTION's cases is answered so, or flagged for review"),
        ("precision", "this share of the unflagged answers OPTION is right"),
    ):
        add(
            f"--target-{measure}",
            type=_class_target,
            action="append",
            default=[],
            metavar="OPTION=SHARE",
            help=f"at least {meaning}",
        )
    add("--confidence", type=share, metavar="SHARE", help="that all targets hold (default: 0.95)")


def target_of(arguments: argparse.Namespace) -> Target | None:
    """From the flags of `add_target_flags`."""
    accuracy, confidence = arguments.target_accuracy, arguments.confidence
    if accuracy is not None or arguments.target_recall or arguments.target_precision:
        return Target(
            accuracy=accuracy,
            recall=arguments.target_recall,
            precision=arguments.target_precision,
            confidence=_CONFIDENCE if confidence is None else confidence,
        )
    if confidence is not None:
        raise ConfigurationError(
            "--confidence goes with --target-accuracy, --target-recall or --target-precision"
        )
    return None


def promises_in(target: Target | None) -> list[str]:
    """For an `Output` to hold. A share may change from one run to the next."""
    if target is None:
        return []
    flags = ["--target-accuracy"] if target.accuracy else []
    for flag, targets in (
        ("--target-recall", target.recall),
        ("--target-precision", target.precision),
    ):
        for name, _ in targets:
            flags += [flag, f"{flag} {name}"]  # a model with no receipt shows only the first
    return flags


def question_in(question: Mapping[str, Any]) -> str:
    """For an `Output` to hold."""
    return f"the question {tidy(wording_of(question))!r}"


def _class_target(text: str) -> ClassTarget:
    name, _, least = text.rpartition("=")
    try:
        if name.strip():
            return ClassTarget(name.strip(), share(least))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} must be an option and a share, such as spam=0.95")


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
    known = sorted(
        {
            f"{asked[0].key}:{option}" if len(questions) > 1 else option
            for asked in questions.values()
            for option in option_names(asked[0])
        }
    )
    raise ConfigurationError(
        f"--target-{measure} names {name!r}, which is not an option; the options are "
        f"{', '.join(map(repr, known[:_MOST_LISTED]))}{', ...' if known[_MOST_LISTED:] else ''}"
    )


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
