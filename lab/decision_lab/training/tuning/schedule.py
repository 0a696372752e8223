"""Fine-tuning's schedules: the learning rate, the number of options, and when to stop."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from decision_core.limits import MAX_OPTIONS
from decision_lab.training.tuning.examples import Example

_WARM_UP_STEPS = 10
_COOLING_SHARE = 0.4
_PATIENCE = 3
_CLEARLY_BETTER = 0.8
_FEWEST = 2
_ANSWERS_JUDGED, _RIGHT_TO_WIDEN = 48, 0.75
#: After this share of the steps, every option is shown however the model does.
_NARROW_SHARE = 0.5


class Validation(NamedTuple):
    """How the model did on the held-out cases."""

    epoch: float
    loss: float
    accuracy: float

    def __str__(self) -> str:
        figures = f"held-out loss {self.loss:.3f}, {self.accuracy:.1%} right"
        return f"After {self.epoch:.1f} epochs: {figures}."


def rate_at(step: int, steps: int) -> float:
    """The learning rate's multiplier: a short warm-up, a plateau, and a linear decay to zero."""
    return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_COOLING_SHARE * steps))


def best_of(checks: Sequence[Validation]) -> Validation:
    """The first validation is of the untuned model, so it is never chosen."""
    return min(checks[1:], key=lambda check: check.loss)


def has_stalled(checks: Sequence[Validation], baseline_loss: float) -> bool:
    """A small model guesses for a long time before it learns, so that plateau does not count."""
    if len(checks) <= _PATIENCE + 1:
        return False
    best = best_of(checks)
    return best.loss < _CLEARLY_BETTER * baseline_loss and best not in checks[-_PATIENCE:]


@dataclass
class Curriculum:
    """How many options a training prompt shows: two at first, and more as the model improves.

    Among eight shuffled options, a small model can guess for hundreds of steps before it finds that
    a letter stands for the text beside it. Two options in both orders teach that quickly.
    """

    width: int = _FEWEST
    recent: list[bool] = field(default_factory=list)

    def shown(self, batch: Sequence[Example], step: int) -> list[Example]:
        rng = random.Random(step)
        narrowed = [each.narrowed(self.width, rng) for each in batch]
        return narrowed + [each.reversed() for each in narrowed if self.width == _FEWEST]

    def record(self, right: Iterable[bool], share_done: float) -> None:
        self.recent = [*self.recent, *right][-_ANSWERS_JUDGED:]
        if share_done >= _NARROW_SHARE:
            self.width = MAX_OPTIONS
        elif len(self.recent) == _ANSWERS_JUDGED and fmean(self.recent) >= _RIGHT_TO_WIDEN:
            self.width, self.recent = min(2 * self.width, MAX_OPTIONS), []
