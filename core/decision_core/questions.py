"""When two questions count as the same one.

A calibration holds only for the very prompt that it was fitted on, so it knows a question by
`question_hash`. Trained models, captures, reports and receipts use `loose_identity`, so that a
change of letter case or spacing does not make a new question.
"""

import hashlib
import json
from collections.abc import Iterable
from itertools import chain, count
from typing import NamedTuple


def question_hash(shown: object) -> str:
    """A hash of all that a model is shown of a question. Stored calibrations hold it."""
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:16]


class LooseIdentity(NamedTuple):
    wording: str
    options: frozenset[str]


def loose_identity(wording: object, options: Iterable[str]) -> LooseIdentity:
    """Options count in any order, but with their exact names, which answers and labels repeat."""
    return LooseIdentity(loosely(wording), frozenset(options))


def loosely(wording: object) -> str:
    """Text, or any JSON value as text, without its letter case and spacing."""
    text = wording if isinstance(wording, str) else json.dumps(wording, ensure_ascii=False)
    return " ".join(text.casefold().split())


def unique_names(names: Iterable[str]) -> list[str]:
    """Numbers each repeat: `team`, `team_2`. Cases in JSON can give two questions one name."""
    taken: list[str] = []
    for name in names:
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        taken.append(next(each for each in candidates if each not in taken))
    return taken
