"""When an answer needs review, and which promises back it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from pydantic import JsonValue

from decision_core.calibration import Rule

#: From this much probability on the options that a caller left out, the answer needs review.
MOST_OMITTED = 0.2
# Letters and symbols to Unicode, which show nothing or stand for bytes that were lost.
_BLANKS = frozenset("\ufffc\ufffd\u115f\u1160\u3164\uffa0\u2800")


@dataclass(frozen=True, kw_only=True)
class RuleResult:
    """A calibration rule's probabilities and flags for the options that were asked."""

    probabilities: list[float]
    needs_review: bool
    promises: Sequence[str]
    omits_much: bool = False

    @classmethod
    def of(cls, rule: Rule, raw: Sequence[float], places: Sequence[int] | None = None) -> Self:
        """`raw` is for the rule's whole question, and `places` are the asked options in it.

        Thresholds see the whole question, so an unflagged answer is the one that it would get.
        """
        whole, needs_review = rule.apply(raw)
        asked = renormalized(whole, places)
        answer = asked.index(max(asked))
        promises = rule.promises(places[answer] if places else answer)
        omits_much = False
        if places and len(places) < len(whole):
            # There are no more mistakes, but fewer answers, of which they may be a larger share.
            promises = ["error_rate" if each == "accuracy" else each for each in promises]
            omits_much = 1 - sum(whole[place] for place in places) >= MOST_OMITTED
        return cls(
            probabilities=asked,
            needs_review=needs_review or omits_much,
            promises=promises,
            omits_much=omits_much,
        )

    def combined_with(self, own: "RuleResult", *, has_threshold: bool) -> Self:
        """Combines this result of a calibration file with that of the trained model's own rule."""
        omits_much = self.omits_much or own.omits_much
        result = replace(self, needs_review=self.needs_review or omits_much, omits_much=omits_much)
        if has_threshold:
            return result
        # The model's own thresholds still hold, but promise nothing of an answer that was changed.
        promises = own.promises if self._answer == own._answer else ()
        needs_review = result.needs_review or own.needs_review
        return replace(result, needs_review=needs_review, promises=promises)

    @property
    def _answer(self) -> int:
        return self.probabilities.index(max(self.probabilities))


def renormalized(whole: list[float], places: Sequence[int] | None) -> list[float]:
    """The probabilities at these places, given that one of them is right."""
    if places is None:
        return whole
    chosen = [whole[place] for place in places]
    if len(chosen) == len(whole):
        return chosen
    total = sum(chosen)
    return [each / total if total else 1 / len(chosen) for each in chosen]


def is_empty(state: JsonValue) -> bool:
    """Whether it has no value but nulls, spaces, control characters and marks on no letter."""
    if isinstance(state, dict):
        is_message = "content" in state
        return all(is_empty(each) for key, each in state.items() if key != "role" or not is_message)
    if isinstance(state, list):
        return all(map(is_empty, state))
    if isinstance(state, str):
        if state[:1].isalnum() and state[0] not in _BLANKS:
            return False
        return all(unicodedata.category(each)[0] in "CMZ" for each in set(state) - _BLANKS)
    return state is None
