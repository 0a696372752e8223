"""How many options a training prompt shows: two at first, and more as the model gets them right.

Among eight shuffled options, a small model can guess for hundreds of steps before it finds that a
letter stands for the text beside it. Two options, shown in both orders, leave it nothing else to
learn from.
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from decision_core.limits import MAX_OPTIONS
from decision_lab.training.tuning.exercises import Exercise

_FEWEST = 2
_ANSWERS_JUDGED, _RIGHT_TO_WIDEN = 48, 0.75
#: After this share of the steps, every option is shown however the model does.
_NARROW_SHARE = 0.5


@dataclass
class Menus:
    width: int = _FEWEST
    recent: list[bool] = field(default_factory=list)

    def shown(self, batch: Sequence[Exercise], step: int) -> list[Exercise]:
        chance = random.Random(step)
        narrowed = [each.narrowed(self.width, chance) for each in batch]
        return narrowed + [each.reversed() for each in narrowed if self.width == _FEWEST]

    def record(self, right: Iterable[bool], share_done: float) -> None:
        self.recent = [*self.recent, *right][-_ANSWERS_JUDGED:]
        if share_done >= _NARROW_SHARE:
            self.width = MAX_OPTIONS
        elif len(self.recent) == _ANSWERS_JUDGED and self.accuracy >= _RIGHT_TO_WIDEN:
            self.width, self.recent = min(2 * self.width, MAX_OPTIONS), []

    @property
    def accuracy(self) -> float:
        return sum(self.recent) / (len(self.recent) or 1)
