"""The calibration file, and how its rules turn probabilities into an answer and a flag.

The command that fits it, the construct that checks it and the runtime that applies it all use
this module, which needs nothing beyond the standard library.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from decision_core.calibration_methods import METHODS, Bias, Identity, Method, is_number, require
from decision_core.names import (
    DEFAULT_INSTRUCTION,
    NATIVE_PROMPT_VERSION,
    TRAINED_PROMPT_VERSION,
    Layout,
)

FORMAT, VERSIONS = "decision-calibration", (1, 2)
#: A threshold that no probability reaches.
UNREACHABLE = 2.0
#: Below this probability an answer is likelier wrong than right, and always needs review.
EVEN_ODDS = 0.5
_BY_OPTION = ("precision_thresholds", "recall_thresholds")
_CRITERIA: Mapping[str, Any] = {"choice": dict, "score": list, "noul": dict | None}
# Far more than the environment holds, but the file also has figures for its readers.
_MAX_FILE_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """All that decides a probability, apart from the state and the question."""

    model_sha256: str
    prompt_version: str
    instruction_sha256: str | None
    orders: int

    @classmethod
    def of(
        cls,
        *,
        model_sha256: str,
        native: bool,
        layout: Layout = Layout.STATE_FIRST,
        instruction: str | None = None,
        orders: int = 1,
        adjusted: bool = False,
    ) -> Self:
        text = (instruction or DEFAULT_INSTRUCTION).strip().encode()
        version = layout.adjusted_prompt_version if adjusted else layout.prompt_version
        return cls(
            model_sha256=model_sha256,
            prompt_version=NATIVE_PROMPT_VERSION if native else version,
            instruction_sha256=None if native else hashlib.sha256(text).hexdigest(),
            orders=orders,
        )

    @classmethod
    def of_trained(cls, model_sha256: str) -> Self:
        version = TRAINED_PROMPT_VERSION
        return cls(
            model_sha256=model_sha256, prompt_version=version, instruction_sha256=None, orders=1
        )

    def differences(self, endpoint: "Scoring", made: str = "fitted") -> list[str]:
        fitted, served = asdict(self), asdict(endpoint)
        differences = [
            f"it was {made} with {name} {fitted[name]}, and the endpoint has {served[name]}"
            for name in fitted
            if fitted[name] != served[name]
        ]
        versions = (self.prompt_version, endpoint.prompt_version)
        if any(versions == (each.prompt_version, each.adjusted_prompt_version) for each in Layout):
            differences.append(
                "this model's chat template holds the date, or stops short of the answer, and the "
                "prompt corrects that; run `decisions evaluate` and `decisions calibrate` again"
            )
        return differences


class Calibrated(NamedTuple):
    probabilities: list[float]
    needs_review: bool


@dataclass(frozen=True, kw_only=True)
class Rule:
    questions: Sequence[str]
    """The `question_hash` of each question that it was fitted on."""
    method: Method = field(default_factory=Identity)
    threshold: float | None = None
    """An answer whose calibrated top probability is below this needs review. Above 1, all do."""
    precision_thresholds: Mapping[int, float] = field(default_factory=dict)
    """By an option's position: what takes the place of `threshold` when it is the answer."""
    recall_thresholds: Mapping[int, float] = field(default_factory=dict)
    """By an option's position: from this raw probability up, any other answer needs review."""
    for_readers: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The rule as its file has it, with the figures and promises that are not deployed."""

    def apply(self, raw: Sequence[float]) -> Calibrated:
        probabilities = self.method.apply(raw)
        top = max(probabilities)
        answer = probabilities.index(top)
        least = self.precision_thresholds.get(answer, self.threshold or 0)
        needs_review = top < max(least, EVEN_ODDS)
        if self._guards_options and not needs_review:
            # Callers break a tie in different ways, so no promise about an option covers one.
            needs_review = probabilities.count(top) > 1 or any(
                option != answer and raw[option] >= least
                for option, least in self.recall_thresholds.items()
            )
        return Calibrated(probabilities, needs_review)

    def promises(self, answer: int) -> list[str]:
        """The proved promises that limit the mistakes among unflagged answers of this option."""
        limits = {
            "accuracy": self.threshold is not None and self.threshold <= 1,
            "precision": self.precision_thresholds.get(answer, UNREACHABLE) <= 1,
            # An option's recall says how many of its cases get another answer.
            "recall": any(at != answer and least for at, least in self.recall_thresholds.items()),
        }
        return [measure for measure, applies in limits.items() if applies]

    def suits(self, options: int) -> bool:
        """Whether it can be applied to that many options, which an edit by hand can spoil."""
        if isinstance(self.method, Bias) and len(self.method.biases) != options:
            return False
        return all(at < options for at in (*self.precision_thresholds, *self.recall_thresholds))

    @property
    def has_threshold(self) -> bool:
        return self.threshold is not None or self._guards_options

    @property
    def asked(self) -> dict[str, Mapping[str, Any]]:
        """The System One questions that its file lists for readers, by their hash."""
        asked = self.for_readers.get("asked")
        return {
            key: each
            for key, each in (asked.items() if isinstance(asked, dict) else ())
            if isinstance(each, dict)
            and isinstance(each.get("criteria") or None, _CRITERIA.get(str(each.get("type")), ()))
        }

    @property
    def passes_nothing(self) -> bool:
        """A calibration that missed its target has a threshold that no answer can reach."""
        return all(each > 1 for each in (self.threshold or 0, *self.precision_thresholds.values()))

    @property
    def _guards_options(self) -> bool:
        return bool(self.precision_thresholds or self.recall_thresholds)

    def to_json(self) -> dict[str, Any]:
        by_option = {
            name: {str(option): value for option, value in thresholds.items()}
            for name in _BY_OPTION
            if (thresholds := getattr(self, name))
        }
        return {
            "questions": list(self.questions),
            "method": self.method.name,
            **asdict(self.method),
            "threshold": self.threshold,
            **by_option,
        }

    @classmethod
    def from_json(cls, value: Any, where: str = "rule") -> Self:
        """Raises ValueError with the cause. Further keys, which are for readers, are ignored."""
        require(isinstance(value, dict), where, "an object")
        name, questions, threshold = map(value.get, ("method", "questions", "threshold"))
        require(name in list(METHODS), f"{where}.method", f"one of {', '.join(METHODS)}")
        hashes = isinstance(questions, list) and all(isinstance(item, str) for item in questions)
        require(hashes, f"{where}.questions", "a list of question hashes")
        usable = threshold is None or _is_threshold(threshold)
        require(usable, f"{where}.threshold", "a probability or null")
        return cls(
            questions=questions,
            method=METHODS[name](**_fields(METHODS[name], value, where)),
            threshold=threshold,
            for_readers=value,
            **{key: _by_option(value.get(key, {}), f"{where}.{key}") for key in _BY_OPTION},
        )


@dataclass(frozen=True, kw_only=True)
class Calibration:
    scoring: Scoring
    rules: Sequence[Rule]
    version: int = max(VERSIONS)
    """A file that is read keeps its own, so that its hash and its deployed value stay the same."""

    @cached_property
    def rule_for(self) -> Mapping[str, Rule]:
        return {question: rule for rule in self.rules for question in rule.questions}

    @cached_property
    def has_threshold(self) -> bool:
        return any(rule.has_threshold for rule in self.rules)

    def short_hash(self) -> str:
        """How an answer names the calibration that it was given under."""
        return hashlib.sha256(json.dumps(self.to_json()).encode()).hexdigest()[:16]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": self.version,
            "scoring": asdict(self.scoring),
            "rules": [rule.to_json() for rule in self.rules],
        }

    @classmethod
    def from_json(cls, value: Any) -> Self:
        """Raises ValueError with the cause. Further keys, which are for readers, are ignored."""
        if not isinstance(value, dict) or value.get("format") != FORMAT:
            raise ValueError("it is not a file that `decisions calibrate` wrote")
        version, rules = _version(value.get("version")), value.get("rules")
        require(isinstance(rules, list) and bool(rules), "rules", "a non-empty list")
        calibration = cls(
            scoring=Scoring(**_fields(Scoring, value.get("scoring"), "scoring")),
            rules=[Rule.from_json(rule, f"rules[{at}]") for at, rule in enumerate(value["rules"])],
            version=version,
        )
        by_option = any(r._guards_options or isinstance(r.method, Bias) for r in calibration.rules)
        needed = "2 for biases, or for thresholds of single options"
        require(version >= 2 or not by_option, "version", needed)
        return calibration

    @classmethod
    def read(cls, file: Path) -> Self:
        """Raises ValueError with what is wrong, in words that follow the file's name."""
        try:
            with file.open("rb") as opened:
                data = opened.read(_MAX_FILE_BYTES + 1)
            if len(data) > _MAX_FILE_BYTES:
                raise ValueError("it is too large to be a file that `decisions calibrate` wrote")
            # Given bytes, json finds out UTF-8, UTF-16 and their byte order marks by itself.
            return cls.from_json(json.loads(data))
        except OSError as error:
            raise ValueError(f"cannot be read at {file.absolute()}: {error.strerror}") from error
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            fix = "write it again with `decisions calibrate`"
            raise ValueError(f"is not JSON ({error}); {fix}") from error
        except ValueError as error:
            raise ValueError(f"cannot be used: {error}") from error


def _version(value: Any) -> int:
    if value in VERSIONS:
        return int(value)
    known = " or ".join(map(str, VERSIONS))
    if type(value) is int and value > max(VERSIONS):
        raise ValueError(
            f"its format version is {value}, and this release reads {known}; upgrade the library"
        )
    found = "missing" if value is None else json.dumps(value)[:40]
    raise ValueError(
        f"version must be the number {known}, without quotes, and it is {found}; "
        "undo the edit, or write the file again with `decisions calibrate`"
    )


def _by_option(value: Any, where: str) -> dict[int, float]:
    usable = isinstance(value, dict) and all(
        key.isdecimal() and _is_threshold(threshold) for key, threshold in value.items()
    )
    require(usable, where, 'probabilities by the position of an option, such as {"0": 0.9}')
    return {int(key): threshold for key, threshold in value.items()}


def _is_threshold(value: Any) -> bool:
    return is_number(value) and 0 <= value <= UNREACHABLE


def _fields(kind: Any, value: Any, where: str) -> dict[str, Any]:
    names = [field.name for field in fields(kind)]
    complete = isinstance(value, dict) and all(name in value for name in names)
    require(complete, where, f"an object with {', '.join(names)}")
    return {name: value[name] for name in names}
