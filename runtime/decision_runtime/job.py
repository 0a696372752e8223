"""What every request format asks for, and what every kind of model gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import JsonValue

from decision_core.calibration import Rule, Scoring
from decision_core.questions import Option, Question, as_text
from decision_runtime.errors import TooLong
from decision_runtime.usage import Usage

Tokens = tuple[int, ...]
_DEFAULT_CRITERION = "Does this candidate answer or match what the situation asks for?"
# All of a ranking's prompts are in memory at once.
_MAX_REPEATED = 4_000_000


def as_prose(value: JsonValue) -> str:
    """An object as a line for each field, which rankers read better than JSON."""
    if not isinstance(value, dict):
        return as_text(value)
    if value.keys() == {"text"}:  # Cohere's way to write a plain text
        return as_text(value["text"])
    fields = ((name, each) for name, each in value.items() if each is not None)
    return "\n".join(f"{name}: {as_text(each)}" for name, each in fields)


_YES_AND_NO = (
    Option(key="true", description=None, text="Yes"),
    Option(key="false", description=None, text="No"),
)


@dataclass(frozen=True, kw_only=True)
class Job:
    field: str
    state: JsonValue
    questions: Sequence[Question]
    images: Sequence[str] = ()
    """Data URLs."""
    orders: int = 1
    max_tokens: int
    """The limit on each question's prompt."""
    is_ranking: bool = False
    """Then the state is read first, and no question may see another, whatever the model."""

    def require_fit(self, question: Question, tokens: int) -> None:
        if tokens > self.max_tokens:
            each = f" for each of {len(self.questions)}" if len(self.questions) > 1 else ""
            parts = (
                "it or the query" if self.is_ranking else "the state, the question or its options"
            )
            raise TooLong(
                f"{question.field} makes a prompt of {tokens} tokens, and the limit{each} is "
                f"{self.max_tokens}; shorten {parts}"
            )


@dataclass(frozen=True)
class Ranking:
    query: JsonValue
    candidates: Sequence[str]
    criterion: str | None = None

    def as_job(self, max_tokens: int) -> Job:
        """For a language model: the query is the state, and each candidate is a question."""
        criterion = self.criterion or _DEFAULT_CRITERION
        if (size := len(self.candidates) * len(as_text(self.query) + criterion)) > _MAX_REPEATED:
            raise TooLong(
                f"the query and the criterion, once for each document, make {size} characters, "
                f"and the limit is {_MAX_REPEATED}; send fewer documents"
            )
        questions = [
            Question(
                field=f"documents[{at}]",
                key="candidate",
                kind="noul",
                instructions=f"Here is a candidate: {text}\n{criterion}",
                options=_YES_AND_NO,
            )
            for at, text in enumerate(self.candidates)
        ]
        return Job(
            field="documents",
            state=self.query,
            questions=questions,
            max_tokens=max_tokens,
            is_ranking=True,
        )


@dataclass(frozen=True, kw_only=True)
class Prompt:
    text: str
    tokens: Tokens
    prefix: Tokens
    """The start of `tokens` that other prompts may share: up to the end of the state."""
    answer_tokens: Tokens


@dataclass(frozen=True)
class Reading:
    probabilities: list[float]
    option_mass: float
    """The options' share of the whole vocabulary's probability."""
    likeliest_token: int


@dataclass(frozen=True, kw_only=True)
class WholeQuestion:
    """A question as a model was trained on it, whichever of its options were asked."""

    position: int
    identity: list[Any]
    rule: Rule
    places: Sequence[int] | None
    """The position of each asked option among the trained ones. None if they are just those."""
    omitted: str
    """The names of the trained options that were not asked."""


@dataclass(frozen=True)
class Outcome:
    probabilities: list[float]
    orders: int = 1
    prompt: Prompt | None = None
    """With the options in the order given. It and `reading` are for instruct models only."""
    reading: Reading | None = None
    snapshot_bytes: int = 0
    trained: tuple[WholeQuestion, list[float]] | None = None
    """A trained model's whole question, and the probabilities of all its options."""
    unfamiliar: Mapping[str, str] | None = None
    """The fields that are unlike a trained model's training data, and in what way."""
    fields: Callable[[], Sequence[Mapping[str, Any]]] | None = None
    """Says how a trained model read each field of the state."""

    def debug(self) -> dict[str, Any]:
        shown: dict[str, Any] = {"prompt": self.prompt and self.prompt.text}
        return shown | {"fields": self.fields()} if self.fields else shown


@dataclass(frozen=True)
class Verdict:
    """An outcome after the model's calibration."""

    outcome: Outcome
    question_hash: str
    probabilities: list[float]
    calibrated: bool = False
    needs_review: bool = False
    promises: Sequence[str] = ()
    omits_much: bool = False
    """Whether the right answer may well be an option that was not asked."""
    calibration_hash: str | None = None

    def flags(self) -> dict[str, Any]:
        flags: dict[str, Any] = {
            "question_hash": self.question_hash,
            "calibrated": self.calibrated,
            "needs_review": self.needs_review,
            "promises": list(self.promises),
            "actionable": bool(self.promises) and not self.needs_review,
        }
        if self.calibration_hash:
            flags["calibration_hash"] = self.calibration_hash
        if self.outcome.unfamiliar:
            flags |= {"unfamiliar": True, "unfamiliar_fields": self.outcome.unfamiliar}
        return flags


class Decider(Protocol):
    """All that differs between the kinds of model."""

    kind: str
    readout: str
    chats: bool = False
    reads_images: bool = False
    uses_prompts: bool = True
    """Without prompts there is no order of options, and the engine's context limits nothing."""
    knows_every_question: bool = True
    ranks: bool = True
    takes_a_criterion: bool = True
    has_threshold: bool = False
    """Whether the model's own file holds a threshold for review."""

    async def warm_up(self, limits: Mapping[str, int]) -> None:
        """Makes a first decision. `limits` are the limits on a prompt's tokens, by variable."""

    def scoring(self, model_sha256: str, orders: int) -> Scoring:
        """What a calibration must have been fitted with."""

    def knows(self, question: Question) -> bool:
        return True

    def near_miss(self, question: Question) -> str | None:
        """If it does not know the question but knows one like it: that one, and the difference."""
        return None

    def identity(self, question: Question) -> list[Any]:
        """What the model is shown, whatever the id or the format. `question_hash` is made of it."""

    async def decide(self, job: Job, usage: Usage, seconds: float) -> list[Outcome]:
        """One outcome for each question, within `seconds`."""

    async def rank(
        self, ranking: Ranking, max_tokens: int, usage: Usage, seconds: float
    ) -> list[float]:
        """A score from 0 to 1 for each candidate. A language model's is its probability of yes."""
        outcomes = await self.decide(ranking.as_job(max_tokens), usage, seconds)
        return [outcome.probabilities[0] for outcome in outcomes]

    def close(self) -> None:
        """Frees what it holds for an engine that has stopped."""
        return


def average(orders: Sequence[Sequence[int]], results: Sequence[Sequence[float]]) -> list[float]:
    """The mean probability of each option, given the probabilities in each order."""
    means = [0.0] * len(orders[0])
    for order, probabilities in zip(orders, results, strict=True):
        for index, probability in zip(order, probabilities, strict=True):
            means[index] += probability / len(orders)
    return means
