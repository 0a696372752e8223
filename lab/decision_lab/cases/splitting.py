"""Divides cases for fitting and testing, so that related ones never end up on both sides."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Generic, TypeVar

from decision_lab.cases.case import digest
from decision_lab.grouping import grouped

FOLDS = 5
Item = TypeVar("Item")


class Splitter(Generic[Item]):
    """Keeps each group's items together, and divides them in the same way every time.

    Without `label`, the groups are shuffled, and no label has a say, as a promise's proof needs.
    With it they are stratified: `folds` and `sample` give each label its share. A group counts as
    having its first item's label.
    """

    def __init__(
        self,
        items: Iterable[Item],
        group: Callable[[Item], str],
        label: Callable[[Item], Any] | None = None,
    ) -> None:
        members = grouped(items, group)
        if label:
            names = sorted(members, key=lambda name: (label(members[name][0]), digest(name)))
        else:
            random.Random(0).shuffle(names := sorted(members))
        self.groups = [members[name] for name in names]

    def folds(self) -> Iterator[tuple[list[Item], list[Item]]]:
        """For cross-validation: the items to fit on, and those to test on, in each fold."""
        for fold in range(min(FOLDS, len(self.groups))):
            rest = [group for turn, group in enumerate(self.groups) if turn % FOLDS != fold]
            yield _joined(rest), _joined(self.groups[fold::FOLDS])

    def sample(self, count: int) -> list[Item]:
        """The items of `count` groups, taken at even steps."""
        places = ((2 * turn + 1) * len(self.groups) // (2 * count) for turn in range(count))
        return _joined([self.groups[place] for place in places])

    def split(self, *cuts: float) -> list[list[Item]]:
        """Cuts shuffled groups at these rising shares: `split(0.4)` gives 40% and 60% of them."""
        ends = [int(share * len(self.groups)) for share in (0, *cuts, 1)]
        return [_joined(self.groups[start:end]) for start, end in pairwise(ends)]


def _joined(groups: Sequence[Sequence[Item]]) -> list[Item]:
    return [item for group in groups for item in group]
