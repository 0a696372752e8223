"""How fast to learn at each step, and when to stop."""

from collections.abc import Sequence
from typing import NamedTuple

_WARM_UP_STEPS = 10
_COOLING_SHARE = 0.4
_PATIENCE = 3
_CLEARLY_BETTER = 0.8


class Check(NamedTuple):
    """How the model did on the held-out cases."""

    epoch: float
    loss: float
    accuracy: float

    def __str__(self) -> str:
        figures = f"held-out loss {self.loss:.3f}, {self.accuracy:.1%} right"
        return f"After {self.epoch:.1f} epochs: {figures}."


def rate_at(step: int, steps: int) -> float:
    """The share of the learning rate: it rises quickly, holds, and falls to nothing."""
    return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_COOLING_SHARE * steps))


def best_of(checks: Sequence[Check]) -> Check:
    """The first check is of the base, so it is never chosen."""
    return min(checks[1:], key=lambda check: check.loss)


def has_stalled(checks: Sequence[Check], guessing_loss: float) -> bool:
    """A small model guesses for a long time before it learns, so that plateau does not count."""
    if len(checks) <= _PATIENCE + 1:
        return False
    best = best_of(checks)
    return best.loss < _CLEARLY_BETTER * guessing_loss and best not in checks[-_PATIENCE:]
