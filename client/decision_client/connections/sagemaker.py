"""A deployed endpoint, real-time or asynchronous, which may have to start an instance first."""

import uuid
from collections.abc import Callable, Generator
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from decision_client.connections import JSON, ConnectionOptions, Reply, checked_name
from decision_client.connections.aws import aws_session, runtime_client
from decision_client.connections.bounded import opening_a_stream
from decision_client.connections.failures import invoke_errors
from decision_client.connections.queued import QueuedRequests
from decision_client.connections.waiting import Waiting
from decision_client.errors import EndpointError, InvalidRequestError
from decision_client.pausing import Pause, Steps, finish, one_step

T = TypeVar("T")
#: If set, a request's `InferenceId` starts with it. SageMaker keeps that id in captured records.
inference_prefix: ContextVar[str | None] = ContextVar("inference_prefix", default=None)


@dataclass(frozen=True)
class Mode:
    """How an endpoint is called. SageMaker's refusal of a wrong way tells the right one."""

    component: str | None = None
    asynchronous: bool = False

    def corrected(self, refusal: EndpointError, endpoint: str) -> "Mode":
        """The mode that the refusal asks for, or this one if it is about something else."""
        if refusal.body is not None:  # the container's, which may quote the caller's text
            return self
        if "Inference Component Name header is required" in str(refusal):
            return Mode(component=endpoint)  # as the constructs name it
        if "Inference Component Name header is not allowed" in str(refusal):
            return Mode()
        if "does not support this inference type" in str(refusal):
            return Mode(asynchronous=not self.asynchronous)
        return self


class SageMakerConnection:
    def __init__(self, endpoint: str, options: ConnectionOptions) -> None:
        self.endpoint = checked_name("endpoint", endpoint)
        asynchronous = options.asynchronous or options.async_input is not None
        self.mode = Mode(options.inference_component, asynchronous)
        session = aws_session(options.profile, options.session)
        self._client = runtime_client(session, options)
        self.description = f"endpoint {endpoint} in {self._client.meta.region_name}"
        self._waiting = Waiting(self.description, options.wait_seconds)
        self._queue = QueuedRequests(endpoint, options, session, self._client, self._waiting)

    def send(self, body: bytes, content_type: str) -> Reply:
        return finish(self.sending(body, content_type))

    def sending(self, body: bytes, content_type: str) -> Steps[Reply]:
        def call(mode: Mode) -> Steps[Reply]:
            if mode.asynchronous:
                return (yield from self._queue.sending(body, content_type))
            fields = self._address(mode)
            if prefix := inference_prefix.get():
                fields["InferenceId"] = f"{prefix}{uuid.uuid4()}"
            with invoke_errors(self.description):
                response = self._client.invoke_endpoint(
                    **fields, Body=body, ContentType=content_type, Accept=JSON
                )
                return Reply(
                    response["Body"].read(),
                    response.get("ContentType", JSON),
                    response["ResponseMetadata"].get("RequestId"),
                )

        return self._wait_for_capacity(call)

    def stream(self, body: bytes, content_type: str) -> Generator[bytes, None, None]:
        """The request is sent when the first chunk is asked for."""

        def call(mode: Mode) -> Any:
            if mode.asynchronous:
                raise InvalidRequestError(
                    f'{self.description} is asynchronous, and cannot stream; remove "stream"'
                )
            with invoke_errors(self.description), opening_a_stream():
                return self._client.invoke_endpoint_with_response_stream(
                    **self._address(mode), Body=body, ContentType=content_type
                )["Body"]

        opened = finish(self._wait_for_capacity(lambda mode: one_step(lambda: call(mode))))
        with closing(opened) as events, invoke_errors(self.description):
            for event in events:
                if "PayloadPart" in event:
                    yield event["PayloadPart"]["Bytes"]

    def close(self) -> None:
        self._waiting.stop()
        self._client.close()
        self._queue.close()

    def _wait_for_capacity(self, call: Callable[[Mode], Steps[T]]) -> Steps[T]:
        return self._waiting.for_capacity(lambda: self._try_modes(call))

    def _try_modes(self, call: Callable[[Mode], Steps[T]]) -> Steps[T]:
        mode, tried = self.mode, set()
        while True:
            try:
                return (yield from call(mode))
            except InvalidRequestError as refusal:
                tried.add(mode)
                if (mode := mode.corrected(refusal, self.endpoint)) in tried:
                    raise
                self.mode = mode
            yield Pause()

    def _address(self, mode: Mode) -> dict[str, Any]:
        component = {"InferenceComponentName": mode.component} if mode.component else {}
        return {"EndpointName": self.endpoint, **component}
