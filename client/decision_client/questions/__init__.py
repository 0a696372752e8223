"""The three kinds of question, and the System One request that asks them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic

from decision_client.answers import AnswerT, ChoiceAnswer, ScoreAnswer, YesNoAnswer
from decision_client.errors import InvalidRequestError
from decision_client.images import Image, data_urls

#: The key of a question that is asked alone.
ONLY_QUESTION = "decision"

Content = str | Mapping[str, Any] | Sequence[Any]
"""Text, or anything that JSON can hold as an object or an array."""


@dataclass(frozen=True)
class Question(ABC, Generic[AnswerT]):
    # Optional in System One, but Strands Decider requires it.
    instructions: Content

    @property
    @abstractmethod
    def answer_type(self) -> type[AnswerT]: ...

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Choice(Question[ChoiceAnswer]):
    """Picks one option. `options` holds names, or names with their descriptions."""

    options: Mapping[str, Content | None] | Sequence[str]
    answer_type = ChoiceAnswer

    def __post_init__(self) -> None:
        require_list("options", self.options)
        if repeated := [name for name, count in Counter(iter(self.options)).items() if count > 1]:
            raise InvalidRequestError(f"options holds {repeated[0]!r} more than once")

    def to_json(self) -> dict[str, Any]:
        options = self.options
        criteria = dict(options) if isinstance(options, Mapping) else dict.fromkeys(options)
        return {"type": "choice", "instructions": self.instructions, "criteria": criteria}


@dataclass(frozen=True)
class Score(Question[ScoreAnswer]):
    """Places the state on a scale. `levels` describes each step, the lowest first."""

    levels: Sequence[Content]
    answer_type = ScoreAnswer

    def __post_init__(self) -> None:
        require_list("levels", self.levels)

    def to_json(self) -> dict[str, Any]:
        return {"type": "score", "instructions": self.instructions, "criteria": list(self.levels)}


@dataclass(frozen=True)
class YesNo(Question[YesNoAnswer]):
    """System One's `noul`. `yes` and `no` may say what counts as each."""

    _: KW_ONLY
    yes: Content | None = None
    no: Content | None = None
    answer_type = YesNoAnswer

    def to_json(self) -> dict[str, Any]:
        sides = {side: text for side, text in (("true", self.yes), ("false", self.no)) if text}
        criteria = {"criteria": sides} if sides else {}
        return {"type": "noul", "instructions": self.instructions, **criteria}


def request_body(state: Content, questions: Mapping[str, Question[Any]]) -> dict[str, Any]:
    for name, question in questions.items():
        if not isinstance(question, Question):
            raise InvalidRequestError(
                f"question {name!r} must be a Choice, a Score or a YesNo; "
                "send a request of your own with invoke()"
            )
    return {"state": state, "questions": {name: q.to_json() for name, q in questions.items()}}


def request_options(images: Sequence[Image], orders: int | None) -> dict[str, Any]:
    """The optional fields that were given. Another server may not know them."""
    options = {"images": data_urls(images) or None, "orders": orders}
    return {name: value for name, value in options.items() if value is not None}


def require_list(name: str, value: object) -> None:
    """Refuses a string, which would otherwise be taken for a list of its letters."""
    if isinstance(value, str | bytes):
        raise InvalidRequestError(f"{name} must be a list, not one string")
