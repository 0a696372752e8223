"""What SageMaker puts in front of a container, so that its clients work against loopback.

Under `/endpoints/<name>/` it keeps SageMaker's limits, drops the headers that SageMaker drops and
wraps the container's errors in a 424; its OpenAI route wants a bearer token. The playground is
at `/`, and any other path goes straight to the runtime.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Set
from contextlib import suppress

import aiohttp
from aiohttp import web

from decision_cli.serving import event_stream
from decision_cli.serving.background import HEALTH_ROUTE
from decision_cli.serving.bearer_token import check_bearer_token
from decision_cli.serving.playground.route import playground

_MAX_BODY_BYTES = 6 * 1024 * 1024
_MAX_MESSAGE_CHARACTERS = 2048
_INVOKE_SECONDS, _STREAM_SECONDS = 60, 480
_SAGEMAKER_HEADERS = ("Content-Type", "Accept", "X-Amzn-SageMaker-Custom-Attributes")
_HOP_HEADERS = {
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "transfer-encoding",
}
# aiohttp decompresses a body, unless it is told not to.
_DECODED_HOP_HEADERS = _HOP_HEADERS | {"content-encoding"}
# More than the runtime takes, so that the refusal is the runtime's own.
_MAX_RELAYED_BYTES = 64 * 1024 * 1024


class Gateway:
    def __init__(self, runtime_url: str) -> None:
        self._runtime_url = runtime_url
        self._session: aiohttp.ClientSession

    def application(self) -> web.Application:
        app = web.Application(client_max_size=_MAX_RELAYED_BYTES)
        app.cleanup_ctx.append(self._connect)
        app.add_routes(
            [
                web.post("/endpoints/{name}/invocations", self._invoke),
                web.post("/endpoints/{name}/invocations-response-stream", self._invoke),
                web.post("/endpoints/{name}/openai/v1/chat/completions", self._chat),
                web.post(
                    "/endpoints/{name}/inference-components/{component}/openai/v1/chat/completions",
                    self._chat,
                ),
                web.post("/endpoints/{name}/async-invocations", _real_time_only),
                playground({}),
                web.route("*", "/{path:.*}", self._direct),
            ]
        )
        return app

    def plain_application(self) -> web.Application:
        """Only the runtime's own routes, since neither boto3 nor a browser sends a bearer key."""
        # The body of a refused request is discarded, and must cost nothing to decompress.
        app = web.Application(
            client_max_size=_MAX_RELAYED_BYTES, handler_args={"auto_decompress": False}
        )
        app.cleanup_ctx.append(self._connect)
        app.add_routes(
            [
                web.get("/ping", self._health, name=HEALTH_ROUTE),
                web.route("*", "/{path:.*}", self._undecoded),
            ]
        )
        return app

    async def _connect(self, _app: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            self._runtime_url,
            timeout=aiohttp.ClientTimeout(),
            connector=aiohttp.TCPConnector(limit=0),
            skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
            cookie_jar=aiohttp.DummyCookieJar(),
        ) as self._session:
            yield

    async def _invoke(self, request: web.Request) -> web.StreamResponse:
        body, streamed = await request.read(), request.path.endswith("-stream")
        if len(body) > _MAX_BODY_BYTES:
            message = f"The request is larger than {_MAX_BODY_BYTES} bytes."
            return _aws_error(400, "ValidationError", Message=message)
        headers = {
            name: request.headers[name] for name in _SAGEMAKER_HEADERS if name in request.headers
        }
        try:
            async with (
                asyncio.timeout(_STREAM_SECONDS if streamed else _INVOKE_SECONDS),
                self._session.post("/invocations", data=body, headers=headers) as reply,
            ):
                if reply.status >= 400:
                    return _model_error(reply.status, await reply.text())
                kept = {"x-Amzn-Invoked-Production-Variant": "AllTraffic", **_request_id()}
                kind = reply.headers["Content-Type"]
                if not streamed:
                    return web.Response(
                        body=await reply.read(), headers=kept | {"Content-Type": kind}
                    )
                kept |= {
                    "Content-Type": event_stream.CONTENT_TYPE,
                    "X-Amzn-SageMaker-Content-Type": kind,
                }
                return await _relay(request, reply, kept, event_stream.payload_part)
        except (TimeoutError, aiohttp.ClientError):
            return _model_error(0, "The container did not answer.")

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        try:
            check_bearer_token(request.headers.get("Authorization", ""))
        except ValueError as problem:
            message = f"The bearer token is not valid: {problem}. Use OpenAIRoute.token()."
            return _aws_error(403, "AccessDeniedException", error={"message": message})
        return await self._direct(request, "/v1/chat/completions")

    async def _health(self, _request: web.Request) -> web.Response:
        """Anyone may ask, so nothing of the request goes in, and only the status comes out."""
        with suppress(aiohttp.ClientError):
            async with self._session.get("/ping") as reply:
                await reply.read()
                if reply.status == 200:
                    return web.json_response({"status": "ok"})
        return web.json_response({"status": "unavailable"}, status=503)

    async def _undecoded(self, request: web.Request) -> web.StreamResponse:
        return await self._direct(request, dropped=_HOP_HEADERS)

    async def _direct(
        self,
        request: web.Request,
        path: str | None = None,
        dropped: Set[str] = _DECODED_HOP_HEADERS,
    ) -> web.StreamResponse:
        """With a `path`, the request came by one of SageMaker's routes."""
        headers = {k: v for k, v in request.headers.items() if k.lower() not in dropped}
        try:
            async with self._session.request(
                request.method, path or request.rel_url, data=await request.read(), headers=headers
            ) as reply:
                if reply.status >= 400 and path:
                    return _openai_error(reply.status, await reply.text())
                kept = {k: v for k, v in reply.headers.items() if k.lower() not in _HOP_HEADERS}
                if reply.content_length is not None:
                    return web.Response(status=reply.status, body=await reply.read(), headers=kept)
                return await _relay(request, reply, kept, bytes)
        except aiohttp.ClientError:
            failure = {"error": "the runtime has stopped", "code": "unavailable", "retryable": True}
            return web.json_response(failure, status=503)


async def _real_time_only(request: web.Request) -> web.Response:
    message = f"Endpoint {request.match_info['name']} does not support this inference type."
    return _aws_error(400, "ValidationError", Message=message)


async def _relay(
    request: web.Request,
    reply: aiohttp.ClientResponse,
    headers: dict[str, str],
    encode: Callable[[bytes], bytes],
) -> web.StreamResponse:
    response = web.StreamResponse(status=reply.status, headers=headers)
    await response.prepare(request)
    async for chunk in reply.content.iter_any():
        await response.write(encode(chunk))
    return response


def _model_error(status: int, text: str) -> web.Response:
    return _aws_error(
        424,
        "ModelError",
        Message=_received(status, text),
        OriginalStatusCode=status,
        OriginalMessage=text[:_MAX_MESSAGE_CHARACTERS],
    )


def _openai_error(status: int, text: str) -> web.Response:
    error = {"message": _received(status, text), "type": "server_error", "code": "model_error"}
    return web.json_response({"error": error}, status=status, headers=_request_id())


def _received(status: int, text: str) -> str:
    side, text = "client" if 400 <= status < 500 else "server", text[:_MAX_MESSAGE_CHARACTERS]
    return f'Received {side} error ({status}) from primary with message "{text}".'


def _aws_error(status: int, code: str, **fields: object) -> web.Response:
    return web.json_response(
        fields, status=status, headers={"x-amzn-ErrorType": code, **_request_id()}
    )


def _request_id() -> dict[str, str]:
    return {"x-amzn-RequestId": str(uuid.uuid4())}
