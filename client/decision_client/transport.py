"""Lets TypeSafe's SDK, OpenAI's and Cohere's, unchanged, call a deployed endpoint."""

from dataclasses import dataclass
from importlib import import_module
from typing import cast

from decision_client import relay
from decision_client.connections import JSON, ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection
from decision_client.errors import EndpointError, EndpointNotFoundError, NoAnswerError

try:
    import anyio.to_thread
    import httpx2
except ModuleNotFoundError as missing:
    missing.add_note("SageMakerTransport needs httpx2: pip install httpx2")
    raise


@dataclass(eq=False, repr=False)
class SageMakerTransport(ConnectionOptions, httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """The `transport` of a `TypeSafeClient` or an `AsyncTypeSafeClient`, or of OpenAI's
    `http_client` or Cohere's `httpx_client`.

    Retries are left to the SDK. `timeout_seconds` replaces the SDK's timeout, which could
    abandon and resend a request that the endpoint is still working on.
    """

    endpoint: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connection = SageMakerConnection(self.endpoint, self)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        # Cohere's SDK uses httpx, whose classes look like httpx2's but cannot be mixed with them.
        http = httpx2 if isinstance(request, httpx2.Request) else import_module("httpx")
        try:
            reply = self._relay(request)
        except EndpointError as error:
            # OpenAI's SDK resends after a timeout, and only a reply can tell it not to.
            is_openai = request.url.path.endswith(relay.OPENAI_PATH)
            if error.body is None and isinstance(error, NoAnswerError) and not is_openai:
                raise http.ReadTimeout(str(error), request=request) from error
            if error.code == "connection_failed":
                raise http.ConnectError(str(error), request=request) from error
            reply = relay.failed(error, request.url.path)
        response = http.Response(reply.status, headers=reply.headers, content=reply.body)
        return cast(httpx2.Response, response)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        return await anyio.to_thread.run_sync(self.handle_request, request, abandon_on_cancel=True)

    def close(self) -> None:
        self._connection.close()

    async def aclose(self) -> None:
        self.close()

    def _relay(self, request: httpx2.Request) -> relay.HttpReply:
        path = request.url.path
        if request.method == "GET" and path.endswith("/v1/models"):
            return relay.list_models(self._connection)
        if request.method == "POST" and path.endswith(relay.DECISION_PATHS):
            content_type = request.headers.get("Content-Type", JSON)
            return relay.invoke(self._connection, _uncompressed(request), content_type)
        raise EndpointNotFoundError(f"a decision endpoint has no {request.method} {path}")


def _uncompressed(request: httpx2.Request) -> bytes:
    """SageMaker drops Content-Encoding. httpx2 decodes only responses, so this poses as one."""
    encoding = {"Content-Encoding": request.headers.get("Content-Encoding", "identity")}
    return httpx2.Response(200, headers=encoding, content=request.read()).content
