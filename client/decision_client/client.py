"""The client."""

import json
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self, TypeVar, overload

from decision_client.answers import Answers, AnswerT, invalid_response
from decision_client.concurrency import map_in_order
from decision_client.connections import JSON, Connection, ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection
from decision_client.connections.url import UrlConnection
from decision_client.errors import (
    ENDPOINT_WIDE_ERRORS,
    ConfigurationError,
    EndpointError,
    EndpointWarning,
    InvalidRequestError,
)
from decision_client.images import Image
from decision_client.questions import (
    ONLY_QUESTION,
    Content,
    Question,
    request_body,
    request_options,
    require_several,
)
from decision_client.replies import json_object, warnings_of
from decision_client.retry import Retry

T = TypeVar("T")
Questions = Mapping[str, Question[Any]]
OnError = Literal["raise", "return"]
#: A program that makes up its questions could otherwise be warned without end.
_MAX_WARNINGS = 100


@dataclass(eq=False, repr=False)
class DecisionClient(ConnectionOptions):
    """Asks a SageMaker endpoint, by name, or a server at a `url`. Threads may share one."""

    endpoint: str | None = None
    _: KW_ONLY
    url: str | None = None
    connection: Connection | None = None
    """Carries the requests, in place of an endpoint or a url. Closing the client closes it."""
    retry: Retry = field(default_factory=Retry)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connection = self._connect()
        self._warned: set[str] = set()
        self._warning = threading.RLock()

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
        body = request_body(state, questions) | request_options(images, orders)
        answers = Answers(*self._send(body))
        for name, question in questions.items():
            if not isinstance(answers.get(name), question.answer_type):
                raise invalid_response(f"does not answer {name!r}", answers.request_id)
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
        """`decide` for each state, in order. "return" yields an item's error in its place."""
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
        """`ask` for each state, in order. "return" yields an item's error in its place."""
        return _for_each(
            lambda state: self.ask(state, questions, orders=orders), states, concurrency, on_error
        )

    def invoke(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """A request in any format that the endpoint takes, with the same errors and retries."""
        if body.get("stream"):
            raise InvalidRequestError('this client does not stream; remove "stream"')
        return self._send(body)[0]

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _connect(self) -> Connection:
        if [self.endpoint, self.url, self.connection].count(None) != 2:
            raise ConfigurationError("give either an endpoint's name or a url, or a connection")
        if self.endpoint is not None:
            return SageMakerConnection(self.endpoint, self)
        given = "a connection" if self.url is None else "a url"
        if self.region or self.profile or self.session or self.endpoint_url:
            raise ConfigurationError(
                f"{given} is called without AWS credentials; "
                "name an endpoint, or leave out the region, profile and session"
            )
        if self.inference_component or self.asynchronous or self.async_input:
            raise ConfigurationError(
                f"{given} has no inference component and no asynchronous mode; name an endpoint"
            )
        if self.connection is not None:
            return self.connection
        return UrlConnection(str(self.url), self.timeout_seconds)

    def _send(self, body: Mapping[str, Any]) -> tuple[dict[str, Any], str | None]:
        try:
            content = json.dumps(body, ensure_ascii=False, allow_nan=False, default=_plain).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequestError(f"the request cannot be written as JSON: {error}") from error
        reply = self.retry.run(lambda: self._connection.send(content, JSON))
        if (response := json_object(reply.body)) is None:
            raise invalid_response(f"is not a JSON object: {reply.body[:80]!r}", reply.request_id)
        for note in warnings_of(response):
            self._warn_once(note)
        return response, reply.request_id

    def _warn_once(self, note: str) -> None:
        with self._warning:
            if note not in self._warned and len(self._warned) < _MAX_WARNINGS:
                warnings.warn(note, EndpointWarning, stacklevel=4)
                self._warned.add(note)  # not reached if the caller made warnings errors


def _for_each(
    call: Callable[[Content], T], states: Iterable[Content], concurrency: int, on_error: OnError
) -> Iterator[T | EndpointError]:
    require_several("states", states)
    if isinstance(states, Mapping):
        raise InvalidRequestError("states must be a list, not one object")
    if on_error not in ("raise", "return"):
        raise ConfigurationError(f'on_error ({on_error!r}) must be "raise" or "return"')

    def attempt(state: Content) -> T | EndpointError:
        try:
            return call(state)
        except EndpointError as error:
            if on_error == "raise" or isinstance(error, ENDPOINT_WIDE_ERRORS):
                raise
            return error

    return map_in_order(attempt, states, concurrency=concurrency)


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}; convert that to text or a number")
