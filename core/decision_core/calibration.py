"""The calibration file, and how it changes probabilities.

The command that fits it, the construct that checks it and the runtime that applies it all use
this module, which needs nothing beyond the standard library.
"""

import bisect
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

from decision_core.names import DEFAULT_INSTRUCTION, NATIVE_PROMPT_VERSION, Layout

FORMAT, VERSION = "decision-calibration", 1
_TINY = 1e-12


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

    def differences(self, endpoint: "Scoring") -> list[str]:
        fitted, served = asdict(self), asdict(endpoint)
        differences = [
            f"it was fitted with {name} {fitted[name]}, and the endpoint has {served[name]}"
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


@dataclass(frozen=True)
class Identity:
    """For a model that is calibrated already, and needs only a threshold."""

    name: ClassVar[str] = "none"

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        return list(probabilities)


@dataclass(frozen=True)
class Temperature:
    """Divides the logits by `temperature`."""

    name: ClassVar[str] = "temperature"
    temperature: float

    def __post_init__(self) -> None:
        _require(_is_number(self.temperature) and self.temperature > 0, "temperature", "above 0")

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        top = max(probabilities)
        weights = [(p / top) ** (1 / self.temperature) for p in probabilities]
        total = math.fsum(weights)
        return [weight / total for weight in weights]


@dataclass(frozen=True)
class Platt:
    """The top probability p becomes sigmoid(slope * logit(p) + intercept)."""

    name: ClassVar[str] = "platt"
    slope: float
    intercept: float

    def __post_init__(self) -> None:
        _require(
            _is_number(self.slope) and _is_number(self.intercept), "slope, intercept", "numbers"
        )

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        value = self.slope * top_logit(probabilities) + self.intercept
        return _with_top(probabilities, (1 + math.tanh(value / 2)) / 2)


@dataclass(frozen=True)
class Isotonic:
    """The top probability is mapped along straight lines through the points (raw, calibrated)."""

    name: ClassVar[str] = "isotonic"
    raw: Sequence[float]
    calibrated: Sequence[float]

    def __post_init__(self) -> None:
        for name, values in (("raw", self.raw), ("calibrated", self.calibrated)):
            rising = isinstance(values, list | tuple) and all(map(_is_probability, values))
            _require(rising and list(values) == sorted(values), name, "rising probabilities")
        _require(0 < len(self.raw) == len(self.calibrated), "raw, calibrated", "equally long")

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        top, xs, ys = max(probabilities), self.raw, self.calibrated
        right = bisect.bisect_right(xs, top)
        if right in (0, len(xs)):
            return _with_top(probabilities, ys[-1] if right else ys[0])
        share = (top - xs[right - 1]) / (xs[right] - xs[right - 1])
        return _with_top(probabilities, ys[right - 1] + share * (ys[right] - ys[right - 1]))


Method = Identity | Temperature | Platt | Isotonic
_METHODS: dict[str, type[Method]] = {m.name: m for m in (Identity, Temperature, Platt, Isotonic)}


@dataclass(frozen=True, kw_only=True)
class Rule:
    questions: Sequence[str]
    """The `question_hash` of each question that it was fitted on."""
    method: Method
    threshold: float | None = None
    """An answer whose calibrated top probability is below this needs review. Above 1, all do."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    scoring: Scoring
    rules: Sequence[Rule]

    @cached_property
    def rule_for(self) -> Mapping[str, Rule]:
        return {question: rule for rule in self.rules for question in rule.questions}

    @cached_property
    def has_threshold(self) -> bool:
        return any(rule.threshold is not None for rule in self.rules)

    def to_json(self) -> dict[str, Any]:
        rules = [
            {
                "questions": list(rule.questions),
                "method": rule.method.name,
                **asdict(rule.method),
                "threshold": rule.threshold,
            }
            for rule in self.rules
        ]
        return {
            "format": FORMAT,
            "version": VERSION,
            "scoring": asdict(self.scoring),
            "rules": rules,
        }

    @classmethod
    def from_json(cls, value: Any) -> Self:
        """Raises ValueError with the cause. Further keys, which are for readers, are ignored."""
        if not isinstance(value, dict) or value.get("format") != FORMAT:
            raise ValueError("it is not a file that `decisions calibrate` wrote")
        if value.get("version") != VERSION:
            raise ValueError(
                f"its format version is {value.get('version')!r}, and this release reads "
                f"{VERSION}; upgrade the library"
            )
        rules = value.get("rules")
        _require(isinstance(rules, list) and bool(rules), "rules", "a non-empty list")
        return cls(
            scoring=Scoring(**_fields(Scoring, value.get("scoring"), "scoring")),
            rules=[_rule(rule, f"rules[{index}]") for index, rule in enumerate(value["rules"])],
        )


def top_logit(probabilities: Sequence[float]) -> float:
    # The rest is summed, because 1 - top loses its digits when the top is nearly 1.
    *rest, top = sorted(probabilities)
    return math.log(top / max(math.fsum(rest), _TINY))


def _with_top(probabilities: Sequence[float], wanted: float) -> list[float]:
    """The others share what is left in their old proportions, and none overtakes the top."""
    if len(probabilities) == 1:
        return [1.0]
    top = probabilities.index(max(probabilities))
    rest = [0.0 if index == top else max(p, 1e-300) for index, p in enumerate(probabilities)]
    total = math.fsum(rest)
    tie = max(rest) / (max(rest) + total)
    wanted = min(max(wanted, tie + 1e-9), 1 - _TINY)
    return [wanted if index == top else (1 - wanted) * p / total for index, p in enumerate(rest)]


def _rule(value: Any, where: str) -> Rule:
    _require(isinstance(value, dict), where, "an object")
    name, questions, threshold = (value.get(key) for key in ("method", "questions", "threshold"))
    _require(name in list(_METHODS), f"{where}.method", f"one of {', '.join(_METHODS)}")
    hashes = isinstance(questions, list) and all(isinstance(item, str) for item in questions)
    _require(hashes, f"{where}.questions", "a list of question hashes")
    usable = threshold is None or (_is_number(threshold) and 0 <= threshold <= 2)
    _require(usable, f"{where}.threshold", "a probability or null")
    method = _METHODS[name](**_fields(_METHODS[name], value, where))
    return Rule(questions=questions, method=method, threshold=threshold)


def _fields(kind: Any, value: Any, where: str) -> dict[str, Any]:
    names = [field.name for field in fields(kind)]
    complete = isinstance(value, dict) and all(name in value for name in names)
    _require(complete, where, f"an object with {', '.join(names)}")
    return {name: value[name] for name in names}


def _require(holds: bool, field: str, wanted: str) -> None:
    if not holds:
        raise ValueError(f"{field} must be {wanted}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_probability(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1
