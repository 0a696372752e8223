"""All that the two clients share: their settings, and what a call sends, retries and returns."""

import inspect
import json
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from decision_client.answers import Answers, invalid_response
from decision_client.connections import JSON, Connection, ConnectionOptions, Reply, checked_name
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
from decision_client.pausing import Steps, one_step
from decision_client.questions import (
    Content,
    Question,
    request_body,
    request_options,
    require_list,
)
from decision_client.ranking import Ranking
from decision_client.retry import Retry
from decision_client.values import json_state

Questions = Mapping[str, Question[Any]]
OnError = Literal["raise", "return"]
#: A program that makes up its questions could otherwise be warned without end.
_MAX_WARNINGS = 100


@dataclass(eq=False, repr=False)
class ClientBase(ConnectionOptions):
    endpoint: str | None = None
    _: KW_ONLY
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    """Sent to the `url` as a bearer token."""
    connection: Connection | None = None
    """Sends the requests, in place of an endpoint or a url. Closing the client closes it."""
    retry: Retry = field(default_factory=Retry)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_target()
        self._warned: set[str] = set()
        self._warnings_lock = threading.RLock()

    @property
    def target(self) -> str:
        """The endpoint's name, the URL without any secrets, or the connection's class name."""
        if self.url is None:
            return self.endpoint or type(self.connection).__name__
        parts = urlsplit(self.url.strip())
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")

    def _check_target(self) -> None:
        if [self.endpoint, self.url, self.connection].count(None) != 2:
            raise ConfigurationError("give either an endpoint's name or a url, or a connection")
        if self.api_key is not None and self.url is None:
            raise ConfigurationError("api_key is sent only to a url; give the API's url")
        if self.endpoint is not None:
            checked_name("endpoint", self.endpoint)
            return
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
        if inspect.iscoroutinefunction(getattr(self.connection, "send", None)):
            raise ConfigurationError(
                "a connection's send must be a plain method, not async; "
                "AsyncDecisionClient calls it on a thread"
            )

    def _connect(self) -> Connection:
        """This can take seconds, since boto3 reads files and looks for credentials."""
        if self.endpoint is not None:
            return SageMakerConnection(self.endpoint, self)
        if self.connection is not None:
            return self.connection
        return UrlConnection(str(self.url), self, self.api_key)

    def _asking(
        self,
        connection: Connection,
        state: Content,
        questions: Questions,
        images: Sequence[Image],
        orders: int | None,
    ) -> Steps[Answers]:
        body = request_body(state, questions) | request_options(images, orders)
        answers = Answers(*(yield from self._sending(connection, body)))
        for name, question in questions.items():
            if not isinstance(answers.get(name), question.answer_type):
                raise invalid_response(f"does not answer {name!r}", answers.request_id)
        return answers

    def _ranking(self, connection: Connection, body: Mapping[str, Any]) -> Steps[Ranking[Any]]:
        if not (candidates := body["documents"]):  # a search that found nothing is no error
            return Ranking({"results": []}, candidates=[])
        response, request_id = yield from self._sending(connection, body)
        return Ranking(response, request_id, candidates=candidates, top_n=body.get("top_n"))

    def _invoking(self, connection: Connection, body: Mapping[str, Any]) -> Steps[dict[str, Any]]:
        if body.get("stream"):
            raise InvalidRequestError('this client does not stream; remove "stream"')
        return (yield from self._sending(connection, body))[0]

    def _sending(
        self, connection: Connection, body: Mapping[str, Any]
    ) -> Steps[tuple[dict[str, Any], str | None]]:
        try:
            if "state" in body:
                body = {**body, "state": json_state(body["state"])}
            elif "query" in body and isinstance(body.get("documents"), list):
                documents = [json_state(document) for document in body["documents"]]
                body = {**body, "query": json_state(body["query"]), "documents": documents}
            content = json.dumps(
                body, ensure_ascii=False, allow_nan=False, default=_as_json
            ).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequestError(f"the request cannot be written as JSON: {error}") from error
        reply = yield from self.retry._repeating(lambda: _attempt(connection, content))
        if (response := reply._parsed()) is None:
            raise invalid_response(f"is not a JSON object: {reply.body[:80]!r}", reply.request_id)
        return response, reply.request_id

    def _warn_once(self, response: Mapping[str, Any]) -> None:
        given = response.get("warnings")
        for note in map(str, given if isinstance(given, list) else ()):
            with self._warnings_lock:
                if note not in self._warned and len(self._warned) < _MAX_WARNINGS:
                    warnings.warn(note, EndpointWarning, stacklevel=3)
                    self._warned.add(note)  # not reached if the caller made warnings errors


def check_many(states: object, on_error: OnError) -> None:
    """Checks the arguments of `decide_many` and `ask_many`."""
    require_list("states", states)
    if isinstance(states, Mapping):
        raise InvalidRequestError("states must be a list, not one object")
    if on_error not in ("raise", "return"):
        raise ConfigurationError(f'on_error ({on_error!r}) must be "raise" or "return"')


def ends_the_run(error: EndpointError, on_error: OnError) -> bool:
    return on_error == "raise" or isinstance(error, ENDPOINT_WIDE_ERRORS)


def _attempt(connection: Connection, content: bytes) -> Steps[Reply]:
    if isinstance(connection, SageMakerConnection | UrlConnection):
        return connection.sending(content, JSON)
    return one_step(lambda: connection.send(content, JSON))


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}; convert that to text or a number")
