"""Passes OpenAI chat requests through to the engine, streamed or not."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

import aiohttp
from aiohttp import web

from decision_core.names import Role
from decision_runtime.api.body import Body
from decision_runtime.api.images import image_format, url_bytes
from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.errors import InvalidRequest, RequestError, TooLong, Unavailable
from decision_runtime.routing import Models
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage


def describe_error(error: RequestError) -> tuple[int, dict[str, Any]]:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return error.status, {"error": {"message": str(error), "type": kind, "code": error.code}}


async def relay(
    request: web.Request, body: Body, models: Models, settings: ServerSettings, usage: Usage
) -> web.StreamResponse:
    messages = body.fields.get("messages")
    with models.for_chat(usage, images=any(_other_than_text(messages))) as (role, model):
        chat = model.chat()
        if not isinstance(messages, list) or not messages:
            raise InvalidRequest("messages must be a non-empty list")
        # Each takes a token for its role and one for its end, which the engine is slow to find.
        if 2 * len(messages) > model.context_tokens:
            raise TooLong(
                f"messages holds {len(messages)} items, which cannot fit into "
                f"{model.context_tokens} tokens"
            )
        _require_inline_images(messages)
        async with chat.reply(body.fields, usage) as reply:
            if isinstance(reply, bytes):
                return web.Response(
                    body=_with_answered_by(reply, role), content_type="application/json"
                )
            return await _stream(request, reply, role, settings.hang_seconds)


def _other_than_text(messages: Any) -> Iterator[tuple[Location, dict[str, Any]]]:
    for number, message in enumerate(messages if isinstance(messages, list) else ()):
        content = message.get("content") if isinstance(message, dict) else None
        for index, part in enumerate(content if isinstance(content, list) else ()):
            if isinstance(part, dict) and part.get("type") != "text":
                yield ["messages", number, "content", index], part


def _require_inline_images(messages: list[Any]) -> None:
    """Given a URL, the engine would fetch it."""
    for location, part in _other_than_text(messages):
        if part.get("type") != "image_url":
            raise InvalidRequest(f"{field_name(location)} must be text or an image_url")
        image_format(url_bytes(part.get("image_url"), location), location)


def _with_answered_by(content: bytes, role: Role) -> bytes:
    """With `answered_by` in its first JSON object, and the rest as the engine wrote it."""
    return content.replace(b"{", b'{"answered_by":"%s",' % role.encode(), 1)


async def _stream(
    request: web.Request, events: aiohttp.StreamReader, role: Role, hang_seconds: float
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    cut = marked = False
    while not cut:
        try:
            if not (chunk := await events.readany()):
                break
        except aiohttp.ClientError:
            cut = True
            error = Unavailable("the engine stopped before the answer was complete; retry it")
            chunk = f"\n\ndata: {json.dumps(describe_error(error)[1] | error.flags())}\n\n".encode()
        if not marked and (marked := b"{" in chunk):
            chunk = _with_answered_by(chunk, role)
        try:
            async with asyncio.timeout(hang_seconds):
                await response.write(chunk)
        except (TimeoutError, ConnectionError):  # the caller has stopped reading, or has left
            if request.transport:
                request.transport.abort()
            raise asyncio.CancelledError from None
    return response
