"""Finds the classes that the automated answers miss, which a good accuracy can hide."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from decision_lab.evaluation.predictions import Prediction, on_topic, option_names
from decision_lab.grouping import grouped

#: A class is missed if this share of its cases gets a wrong answer and no review.
_MOST = 0.5
#: So is one that is never caught, unless review takes all but this share of it.
_SOME = 0.1


@dataclass(frozen=True, kw_only=True)
class Miss:
    option: str
    labelled: int
    let_through: int


def missed_classes(answers: Sequence[Prediction], promised: Collection[int | None]) -> list[Miss]:
    """The largest first. Options with a `promised` recall are as the user wants them."""
    misses = []
    classes = grouped(on_topic(answers), lambda p: option_names(p)[p.options.index(p.expected)])
    for option, labelled in classes.items():
        automated = [answer for answer in labelled if not answer.needs_review]
        wrong = sum(not answer.correct for answer in automated)
        limit = _SOME if wrong == len(automated) else _MOST
        first = labelled[0]
        if wrong > limit * len(labelled) and first.options.index(first.expected) not in promised:
            misses.append(Miss(option=option, labelled=len(labelled), let_through=wrong))
    return sorted(misses, key=lambda miss: -miss.let_through)
