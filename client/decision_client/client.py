"""The blocking client."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, overload

from decision_client.answers import Answers, AnswerT
from decision_client.client_base import ClientBase, OnError, Questions, check_many, ends_the_run
from decision_client.concurrency import map_in_order
from decision_client.errors import EndpointError
from decision_client.images import Image
from decision_client.pausing import finish
from decision_client.questions import ONLY_QUESTION, Content, Question
from decision_client.ranking import CandidateT, Ranking, rerank_body

T = TypeVar("T")


class DecisionClient(ClientBase):
    """Asks a SageMaker endpoint, by name, or a server at a `url`. Threads may share one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connection = self._connect()

    def decide(
        self,
        state: Content,
        question: Question[AnswerT],
        *,
        images: Sequence[Image] = (),
        orders: int | None = None,
    ) -> AnswerT:
        """One question. `orders` averages its answer over that many orders of the options."""
        answers = self.ask(state, {ONLY_QUESTION: question}, images=images, orders=orders)
        return answers.of_type(ONLY_QUESTION, question.answer_type)

    def ask(
        self,
        state: Content,
        questions: Questions,
        *,
        images: Sequence[Image] = (),
        orders: int | None = None,
    ) -> Answers:
        """Several questions in one request, so that the state is read once."""
        answers = finish(self._asking(self._connection, state, questions, images, orders))
        self._warn_once(answers.raw)
        return answers

    @overload
    def decide_many(
        self,
        states: Iterable[Content],
        question: Question[AnswerT],
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["raise"] = "raise",
    ) -> Iterator[AnswerT]: ...

    @overload
    def decide_many(
        self,
        states: Iterable[Content],
        question: Question[AnswerT],
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["return"],
    ) -> Iterator[AnswerT | EndpointError]: ...

    def decide_many(
        self,
        states: Iterable[Content],
        question: Question[AnswerT],
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: OnError = "raise",
    ) -> Iterator[AnswerT | EndpointError]:
        """`decide` for each state, in order. With on_error="return", errors are yielded too."""
        return _for_each(
            lambda state: self.decide(state, question, orders=orders), states, concurrency, on_error
        )

    @overload
    def ask_many(
        self,
        states: Iterable[Content],
        questions: Questions,
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["raise"] = "raise",
    ) -> Iterator[Answers]: ...

    @overload
    def ask_many(
        self,
        states: Iterable[Content],
        questions: Questions,
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["return"],
    ) -> Iterator[Answers | EndpointError]: ...

    def ask_many(
        self,
        states: Iterable[Content],
        questions: Questions,
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: OnError = "raise",
    ) -> Iterator[Answers | EndpointError]:
        """`ask` for each state, in order. With on_error="return", errors are yielded too."""
        return _for_each(
            lambda state: self.ask(state, questions, orders=orders), states, concurrency, on_error
        )

    def rank(
        self,
        query: Content,
        candidates: Iterable[CandidateT],
        *,
        top_n: int | None = None,
        criterion: str | None = None,
    ) -> Ranking[CandidateT]:
        """Texts or objects, best first. A language model scores each by the `criterion`."""
        body = rerank_body(query, candidates, top_n, criterion)
        ranking = finish(self._ranking(self._connection, body))
        self._warn_once(ranking.raw)
        return ranking

    def invoke(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """A request in any format that the endpoint takes, with the same errors and retries."""
        response = finish(self._invoking(self._connection, body))
        self._warn_once(response)
        return response

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _for_each(
    call: Callable[[Content], T], states: Iterable[Content], concurrency: int, on_error: OnError
) -> Iterator[T | EndpointError]:
    check_many(states, on_error)

    def attempt(state: Content) -> T | EndpointError:
        try:
            return call(state)
        except EndpointError as error:
            if ends_the_run(error, on_error):
                raise
            return error

    return map_in_order(attempt, states, concurrency=concurrency)
