"""What both wire formats ask for, and what both kinds of model give back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from pydantic import JsonValue

from decision_runtime.errors import TooLong
from decision_runtime.scoring.usage import Usage

if TYPE_CHECKING:
    from decision_runtime.scoring.encoder import Prompt
    from decision_runtime.scoring.readout import Reading


@dataclass(frozen=True, kw_only=True)
class Option:
    key: str
    description: JsonValue
    text: str
    """How a plain instruct model is shown it."""


@dataclass(frozen=True, kw_only=True)
class Question:
    field: str
    """Where the request holds it, for error messages."""
    key: str
    kind: Literal["choice", "score", "noul"] = "choice"
    instructions: JsonValue
    options: Sequence[Option]
    """A score's levels run from the lowest; a noul has "true", then "false"."""

    def orders(self, wanted: int) -> list[list[int]]:
        """Up to `wanted` orders of the options' indices. The first is the order given."""
        given = list(range(len(self.options)))
        if self.kind == "score":  # a scale makes sense only forwards or backwards
            return [given, given[::-1]][:wanted]
        count = min(wanted, len(given))
        starts = (turn * len(given) // count for turn in range(count))
        return [given[start:] + given[:start] for start in starts]


@dataclass(frozen=True, kw_only=True)
class Job:
    field: str
    state: JsonValue
    questions: Sequence[Question]
    images: Sequence[str] = ()
    """Data URLs."""
    orders: int = 1
    max_tokens: int
    """For each question's prompt."""

    def require_fit(self, question: Question, tokens: int) -> None:
        if tokens > self.max_tokens:
            each = f" for each of {len(self.questions)}" if len(self.questions) > 1 else ""
            raise TooLong(
                f"{question.field} makes a prompt of {tokens} tokens, and the limit{each} is "
                f"{self.max_tokens}; shorten the state, the question or its options"
            )


@dataclass(frozen=True, kw_only=True)
class Outcome:
    probabilities: list[float]
    orders: int = 1
    prompt: "Prompt | None" = None
    """Of the order given. Like `reading`, it is not known for a native decision model."""
    reading: "Reading | None" = None


class Decider(Protocol):
    readout: str

    async def decide(self, job: Job, usage: Usage, seconds: float) -> list[Outcome]:
        """One outcome for each question, within `seconds`."""


def average(orders: Sequence[Sequence[int]], results: Sequence[Sequence[float]]) -> list[float]:
    """The mean probability of each option, given the probabilities in each order."""
    means = [0.0] * len(orders[0])
    for order, probabilities in zip(orders, results, strict=True):
        for index, probability in zip(order, probabilities, strict=True):
            means[index] += probability / len(orders)
    return means
