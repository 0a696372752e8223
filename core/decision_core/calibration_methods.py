"""The ways in which a calibration can change an answer's probabilities."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

#: Stands in for a probability of 0 where a logarithm is taken.
TINY = 1e-12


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
        require(is_number(self.temperature) and self.temperature > 0, "temperature", "above 0")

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
        require(is_number(self.slope) and is_number(self.intercept), "slope, intercept", "numbers")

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
            require(rising and list(values) == sorted(values), name, "rising probabilities")
        require(0 < len(self.raw) == len(self.calibrated), "raw, calibrated", "equally long")

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        top, xs, ys = max(probabilities), self.raw, self.calibrated
        right = bisect.bisect_right(xs, top)
        if right in (0, len(xs)):
            return _with_top(probabilities, ys[-1] if right else ys[0])
        share = (top - xs[right - 1]) / (xs[right] - xs[right - 1])
        return _with_top(probabilities, ys[right - 1] + share * (ys[right] - ys[right - 1]))


@dataclass(frozen=True)
class Bias:
    """Divides the logits by `temperature` and adds `biases`. Only this can change the answer."""

    name: ClassVar[str] = "bias"
    temperature: float
    biases: Sequence[float]
    """One for each option, in the question's order."""

    def __post_init__(self) -> None:
        usable = is_number(self.temperature) and self.temperature >= TINY
        require(usable, "temperature", "above 0")
        numbers = isinstance(self.biases, list | tuple) and all(map(is_number, self.biases))
        require(numbers and bool(self.biases), "biases", "a list with a number for each option")

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        logits = [
            math.log(max(p, TINY)) / self.temperature + bias
            for p, bias in zip(probabilities, self.biases, strict=True)
        ]
        top = max(logits)
        weights = [math.exp(logit - top) for logit in logits]
        total = math.fsum(weights)
        return [weight / total for weight in weights]


Method = Identity | Temperature | Platt | Isotonic | Bias
METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Identity, Temperature, Platt, Isotonic, Bias)
}


def top_logit(probabilities: Sequence[float]) -> float:
    # The rest is summed, because 1 - top loses its digits when the top is nearly 1.
    *rest, top = sorted(probabilities)
    return math.log(top / max(math.fsum(rest), TINY))


def _with_top(probabilities: Sequence[float], wanted: float) -> list[float]:
    """The others share what is left in their old proportions, and none overtakes the top."""
    if len(probabilities) == 1:
        return [1.0]
    top = probabilities.index(max(probabilities))
    rest = [0.0 if index == top else max(p, 1e-300) for index, p in enumerate(probabilities)]
    total = math.fsum(rest)
    tie = max(rest) / (max(rest) + total)
    wanted = min(max(wanted, tie + 1e-9), 1 - TINY)
    return [wanted if index == top else (1 - wanted) * p / total for index, p in enumerate(rest)]


def require(holds: bool, field: str, wanted: str) -> None:
    if not holds:
        raise ValueError(f"{field} must be {wanted}")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_probability(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1
