"""Passes OpenAI chat requests through to the engine, streamed or not."""

import asyncio
import json
from typing import Any

import aiohttp
from aiohttp import web

from decision_runtime.api.body import Body
from decision_runtime.api.images import image_format, url_bytes
from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.errors import InvalidRequest, RequestError, TooLong, Unavailable
from decision_runtime.model import LoadedModel
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage


def describe_error(error: RequestError) -> tuple[int, dict[str, Any]]:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return error.status, {"error": {"message": str(error), "type": kind, "code": error.code}}


async def relay(
    request: web.Request, body: Body, model: LoadedModel, settings: ServerSettings, usage: Usage
) -> web.StreamResponse:
    chat, messages = model.chat(), body.fields.get("messages")
    if not isinstance(messages, list) or not messages:
        raise InvalidRequest("messages must be a non-empty list")
    # Each takes a token for its role and one for its end, and the engine is slow to find that out.
    if 2 * len(messages) > model.context_tokens:
        raise TooLong(
            f"messages holds {len(messages)} items, which cannot fit into "
            f"{model.context_tokens} tokens"
        )
    _require_inline_images(messages)
    async with chat.reply(body.fields, usage) as reply:
        if isinstance(reply, bytes):
            return web.Response(body=reply, content_type="application/json")
        return await _stream(request, reply, settings.hang_seconds)


def _require_inline_images(messages: list[Any]) -> None:
    """Given a URL, the engine would fetch it."""
    for number, message in enumerate(messages):
        content = message.get("content") if isinstance(message, dict) else None
        for index, part in enumerate(content if isinstance(content, list) else ()):
            if isinstance(part, dict) and part.get("type") != "text":
                location: Location = ["messages", number, "content", index]
                if part.get("type") != "image_url":
                    raise InvalidRequest(f"{field_name(location)} must be text or an image_url")
                image_format(url_bytes(part.get("image_url"), location), location)


async def _stream(
    request: web.Request, events: aiohttp.StreamReader, hang_seconds: float
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    cut = False
    while not cut:
        try:
            if not (chunk := await events.readany()):
                break
        except aiohttp.ClientError:
            cut = True
            error = Unavailable("the engine stopped before the answer was complete; retry it")
            chunk = f"\n\ndata: {json.dumps(describe_error(error)[1] | error.flags())}\n\n".encode()
        try:
            async with asyncio.timeout(hang_seconds):
                await response.write(chunk)
        except (TimeoutError, ConnectionError):  # the caller has stopped reading, or has left
            if request.transport:
                request.transport.abort()
            raise asyncio.CancelledError from None
    return response
