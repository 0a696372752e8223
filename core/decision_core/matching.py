"""Finds the trained question that a request asks, in any format and with any of its options.

The runtime, synthesis and `decisions plan` all ask this, so they agree on what a model answers.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from decision_core.questions import Option, Question, as_text, loosely, quoted

_YES_NO = {"true": 0, "yes": 0, "false": 1, "no": 1}
_LISTED_CHARACTERS = 1500  # SageMaker passes on 2,048 characters of an error
_NAMED_CHARACTERS = 200
_COMPARED_CHARACTERS = 120  # comparing takes quadratic time
_LEAST_LIKENESS = 0.7

Match = tuple[int, list[int]]


class Trained(Protocol):
    @property
    def question(self) -> Mapping[str, Any]: ...

    @property
    def options(self) -> Sequence[str]: ...


class KnownQuestions:
    def __init__(self, questions: Sequence[Trained]) -> None:
        self._questions = questions
        self._places = [_places(each) for each in questions]
        self._found: WeakKeyDictionary[Question, Match | None] = WeakKeyDictionary()
        self._by_text: dict[str, list[int]] = {}
        for at, each in enumerate(questions):
            self._by_text.setdefault(loosely(each.question["instructions"]), []).append(at)

    def find(self, asked: Question) -> Match | None:
        """Which question it is, and where each asked option is among the trained ones."""
        try:
            return self._found[asked]
        except KeyError:
            return self._found.setdefault(asked, self._search(asked))

    def _search(self, asked: Question) -> Match | None:
        subsets = []
        for at in self._by_text.get(loosely(asked.instructions), ()):
            order = self._order(at, asked)
            if -1 not in order and len(set(order)) == len(order):
                if len(order) == len(self._questions[at].options):
                    return at, order
                subsets.append((at, order))
        # Questions may share their wording, and then a part of both could mean either.
        return subsets[0] if len(subsets) == 1 else None

    def omitted(self, match: Match) -> str:
        """The names of the trained options that were not asked."""
        if len(match[1]) == len((trained := self._questions[match[0]]).options):
            return ""
        asked = set(match[1])
        names = (name for at, name in enumerate(_names(trained)) if at not in asked)
        return _cut(", ".join(name or "''" for name in names), _NAMED_CHARACTERS)

    def near_miss(self, asked: Question) -> str | None:
        """The trained question that an unknown one was probably meant to be, and what differs."""
        if (at := self.nearest(asked)) is None:
            return None
        wording, differences = self._questions[at].question["instructions"], []
        if loosely(wording) != loosely(asked.instructions):
            differences.append("is worded otherwise")
        pairs = zip(asked.options, self._order(at, asked), strict=True)
        is_score = asked.kind == "score"
        if new := [each.text if is_score else each.key for each, place in pairs if place < 0]:
            differences.append(f"does not have {_cut(', '.join(new), _NAMED_CHARACTERS)}")
        difference = " and ".join(differences) or "has other options"
        return f"the trained question {quoted(wording)}, which {difference}"

    def why_not(self, asked: Question) -> str | None:
        """None if it is answered as asked. Or else what differs, in words that follow its name."""
        if len(asked.options) == 1 or self.find(asked):
            return None
        if meant := self.near_miss(asked):
            return f"resembles {meant}"
        known = ", ".join(quoted(each.question["instructions"]) for each in self._questions)
        return f"is not among the trained questions ({_cut(known, _NAMED_CHARACTERS) or 'none'})"

    def explain(self, asked: Question) -> str:
        """Why `find` found nothing."""
        for at in self._by_text.get(loosely(asked.instructions), ())[:1]:
            listed = ", ".join(_names(self._questions[at]))
            return f"{asked.field} must choose from the options that were trained: {_cut(listed)}"
        nearest = self.nearest(asked)
        listed = "; ".join(
            f"{as_text(each.question['instructions'])!r} ({each.question['type']}, "
            f"{len(each.options)} options)"
            for _, each in sorted(enumerate(self._questions), key=lambda pair: pair[0] != nearest)
        )
        refusal = f"{asked.field} is not a question that this model was trained on"
        return f"{refusal}. It knows: {_cut(listed)}"

    def _order(self, at: int, asked: Question) -> list[int]:
        return [_place(self._places[at], option, asked.kind) for option in asked.options]

    def nearest(self, asked: Question) -> int | None:
        """The position of the trained question that it is most like, if it is like any."""
        wording, near = loosely(asked.instructions), {}
        is_yes_no = all(_place(_YES_NO, option, asked.kind) >= 0 for option in asked.options)
        for text, questions in self._by_text.items():
            likeness = _wording_likeness(text, wording)
            for at in questions:
                known = len(set(self._order(at, asked)) - {-1})
                # Yes and no are the options of any question, so they say nothing of this one.
                is_telling = known > 1 and not is_yes_no
                if likeness >= _LEAST_LIKENESS or (is_telling and 2 * known > len(asked.options)):
                    near[at] = likeness + known / len(asked.options)
        return max(near, key=near.__getitem__, default=None)


def _names(trained: Trained) -> list[str]:
    is_score = trained.question["type"] == "score"
    return [
        as_text(name) for name in (trained.question["criteria"] if is_score else trained.options)
    ]


def _places(trained: Trained) -> dict[str, int]:
    if trained.question["type"] == "noul":
        return _YES_NO
    # An option's own name goes before another's that differs only in case.
    names = list(enumerate(_names(trained)))
    return {loosely(name): at for at, name in names} | {name: at for at, name in names}


def _place(places: dict[str, int], option: Option, kind: str) -> int:
    """A choice's option is known by its name, so its description is free to change."""
    for name in (option.text,) if kind == "score" else (option.key, option.text):
        if (place := places.get(name if name in places else loosely(name))) is not None:
            return place
    return -1


def _wording_likeness(one: str, other: str) -> float:
    """From 0 to 1. A wording that only adds words to the other is like it, however many."""
    fewer, more = sorted((set(re.findall(r"\w+", each)) for each in (one, other)), key=len)
    ratio = SequenceMatcher(None, one[:_COMPARED_CHARACTERS], other[:_COMPARED_CHARACTERS]).ratio()
    return max(ratio, _LEAST_LIKENESS) if len(fewer) > 1 and fewer <= more else ratio


def _cut(text: str, length: int = _LISTED_CHARACTERS) -> str:
    return text if len(text) <= length else f"{text[:length]}..."
