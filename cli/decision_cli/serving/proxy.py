"""A plain HTTP API on loopback, whose requests are signed and sent to a deployed endpoint."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.typedefs import Handler

from decision_cli.serving.playground.route import playground
from decision_client import EndpointError, InputTooLongError, relay
from decision_client.connections import JSON, POOL_SIZE
from decision_client.connections.sagemaker import SageMakerConnection

# The larger of the two limits that AWS documents. SageMaker applies the one in force.
_MAX_BODY_BYTES = 25 * 1024 * 1024


class Proxy:
    def __init__(
        self,
        connection: SageMakerConnection,
        on_failure: Callable[[EndpointError], object],
        client_arguments: Mapping[str, str] | None = None,
    ) -> None:
        """`client_arguments` are what code copied from the playground needs beside the name."""
        self._playground = playground({"endpoint": connection.endpoint, **(client_arguments or {})})
        self._connection = connection
        self._on_failure = on_failure
        self._threads = ThreadPoolExecutor(POOL_SIZE, thread_name_prefix="proxy")

    def application(self) -> web.Application:
        app = web.Application(client_max_size=_MAX_BODY_BYTES, middlewares=[self._errors_as_json])
        app.add_routes([web.post(path, self._invoke) for path in relay.POST_PATHS])
        app.add_routes([web.get("/v1/models", self._models), self._playground])
        app.on_cleanup.append(self._stop)
        return app

    async def _stop(self, _app: web.Application) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    @web.middleware
    async def _errors_as_json(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        failure: EndpointError
        try:
            return await handler(request)
        except EndpointError as error:
            failure = error
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
            failure = relay.no_route(request.method, request.path)
        except web.HTTPRequestEntityTooLarge:
            message = "the body is larger than SageMaker accepts"
            failure = InputTooLongError(message, status=413, code="body_too_large")
        self._on_failure(failure)
        return _response(relay.failed(failure, request.path))

    async def _models(self, _request: web.Request) -> web.Response:
        call = self._threads.submit(relay.list_models, self._connection)
        return _response(await asyncio.wrap_future(call))

    async def _invoke(self, request: web.Request) -> web.StreamResponse:
        body, content_type = await request.read(), request.headers.get("Content-Type", JSON)
        if await asyncio.to_thread(relay.asks_for_a_stream, body):
            return await self._stream(request, body, content_type)
        call = self._threads.submit(relay.invoke, self._connection, body, content_type)
        return _response(await asyncio.wrap_future(call))

    async def _stream(self, request: web.Request, body: bytes, kind: str) -> web.StreamResponse:
        chunks = self._connection.stream(body, kind)
        # One thread, so that closing the stream waits for the read that is under way.
        reader = ThreadPoolExecutor(1, thread_name_prefix="proxy-stream")

        async def read() -> bytes | None:
            return await asyncio.wrap_future(reader.submit(lambda: next(chunks, None)))

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            chunk = await read()  # before the status is sent, since a refusal comes here
            await response.prepare(request)
            while chunk is not None:
                await response.write(chunk)
                chunk = await read()
        except EndpointError as error:
            if not response.prepared:
                raise
            self._on_failure(error)
            await response.write(b"\n\ndata: " + relay.failed(error).body + b"\n\n")
        except ConnectionError:
            pass  # the caller left
        finally:
            reader.submit(chunks.close)
            reader.shutdown(wait=False)
        return response


def _response(reply: relay.HttpReply) -> web.Response:
    return web.Response(status=reply.status, headers=reply.headers, body=reply.body)
