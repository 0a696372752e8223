"""Which predictions are independent evidence, for every interval, comparison and calibration.

A state of numbers and short categories is an event. Such states recur by themselves, each time with
an outcome of its own, so every row is evidence. A text that recurs may be a copy of one labelled
case, so it is evidence once.
"""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from decision_core.questions import loosely
from decision_lab.cases.case import digest
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped

#: A category such as "New York" has fewer.
_WORDS_OF_A_TEXT = 3


def representative(predictions: Sequence[Prediction]) -> Sequence[Prediction]:
    """Without the cases that were picked for being hard, unless there are no others."""
    return [prediction for prediction in predictions if not prediction.picked] or predictions


def clustered(predictions: Sequence[Prediction]) -> list[Prediction]:
    """The same predictions in the same order, with one `group` for each piece of evidence.

    Predictions belong together if they share a group or a text, also by way of others. The group
    takes the first of their names in sorted order, so the order of the rows does not matter.
    """
    by_state = grouped(predictions, lambda prediction: prediction.state_hash)
    events = {state: same for state, same in by_state.items() if _is_event(same[0])}
    recurring = {state for state, same in events.items() if len(set(map(own_group, same))) > 1}
    predictions = [
        replace(p, group=own_group(p)) if p.state_hash in recurring else p for p in predictions
    ]
    joined: dict[str, str] = {}

    def name_of(group: str) -> str:
        while group in joined:
            joined[group] = joined.get(joined[group], joined[group])
            group = joined[group]
        return group

    for copies in _copies([same for state, same in by_state.items() if state not in events]):
        first, *others = sorted({name_of(prediction.group) for prediction in copies})
        joined.update(dict.fromkeys(others, first))
    return [replace(p, group=name_of(p.group)) if p.group in joined else p for p in predictions]


def own_group(prediction: Prediction) -> str:
    """The group that the user gave it, or else a name for its row."""
    if not prediction.group.startswith(start := f"{prediction.state_hash}-"):
        return prediction.group
    return f"{start}{prediction.file}-{prediction.id}"


def separate_copies(
    predictions: Sequence[Prediction],
) -> tuple[dict[int, Prediction], list[Prediction]]:
    """Returns the distinct cases, `clustered` and keyed by their index, and then the copies.

    Among copies, chance picks the one that is evidence. Those within one group are dropped.
    """
    joined = clustered(predictions)
    alone = clustered([replace(p, group=f"{p.state_hash}-") for p in predictions])
    alike = grouped(range(len(alone)), lambda at: (alone[at].group, alone[at].question_hash))
    chance, distinct, copies = random.Random(2), {}, []
    for places in alike.values():
        kept = chance.choice(places)
        distinct[kept] = joined[kept]
        others = {own_group(predictions[at]): predictions[at] for at in places}
        del others[own_group(predictions[kept])]
        copies += [replace(p, group=f"copy {group}") for group, p in others.items()]
    return distinct, copies


def is_prose(texts: Sequence[str], words: int) -> bool:
    """Chinese, Japanese and Thai have no spaces, so two of their letters count as a word."""
    spaced = sum(any(map(str.isalpha, word)) for text in texts for word in text.split())
    unspaced = sum(letter >= "\u0e00" and letter.isalpha() for text in texts for letter in text)
    return max(spaced, unspaced / 2) >= words * len(texts)


def _is_event(prediction: Prediction) -> bool:
    """Only the start of a long state is stored, so that one may hold a text."""
    return (state := _structured(prediction)) is not None and not _holds_text(state)


def _holds_text(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and is_prose([value], _WORDS_OF_A_TEXT)


def _copies(by_state: Sequence[Sequence[Prediction]]) -> Iterator[Sequence[Prediction]]:
    yield from (same for same in by_state if len(same) > 1)
    by_wording = grouped((same[0] for same in by_state), lambda p: loosely(p.state)).values()
    for alike in by_wording:
        # Only the start of a long state is stored, and long states may differ further on.
        if len(alike) > 1 and (whole := [p for p in alike if _is_whole(p)]):
            yield whole


def _is_whole(prediction: Prediction) -> bool:
    return digest(prediction.state) == prediction.state_hash or _structured(prediction) is not None


def _structured(prediction: Prediction) -> object:
    """The state, unless it is a plain text or was cut short."""
    try:
        state = json.loads(prediction.state)
        return state if digest(state) == prediction.state_hash else None
    except (ValueError, RecursionError):
        return None
