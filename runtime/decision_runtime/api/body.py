"""Reads a request's body within its limits: JSON, or JSON with images as further parts."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from decision_core.sizing import MIB
from decision_runtime.api.images import MAX_IMAGES
from decision_runtime.errors import BodyTooLarge, Busy, InvalidRequest, UnsupportedMediaType
from decision_runtime.settings import ServerSettings

_CHUNK_BYTES = 1 << 16
# A body is held as bytes, as parsed text, and as what is sent on to the engine.
_JSON_COPIES = 4
#: Lines are parsed one by one, and their replies are kept.
LINES_COPIES = 2
LINES_MIB = 6

Reply = dict[str, Any]
_NextChunk = Callable[[int], Awaitable[bytes]]


@dataclass(frozen=True)
class Body:
    fields: dict[str, Any]
    parts: dict[str, bytes] = field(default_factory=dict)


async def read_body(
    request: web.Request, settings: ServerSettings, reserve: Callable[[int], None], *, lines: bool
) -> tuple[bytes, dict[str, bytes]]:
    """The JSON, not yet parsed, and any further parts. Reserves the memory that they will need."""
    kind, size = request.content_type, 0
    multipart = kind == "multipart/form-data"
    if not (lines or multipart or kind == "application/json" or kind.endswith("+json")):
        raise UnsupportedMediaType("Content-Type must be application/json")
    limit = LINES_MIB * MIB if lines else settings.max_body_bytes
    too_large = f"the body is larger than the limit of {limit} bytes"
    if not (lines or settings.expects_images):
        too_large += ", and this endpoint's model reads no images"
    if (request.content_length or 0) > limit:
        raise BodyTooLarge(too_large)

    async def read(next_chunk: _NextChunk) -> bytes:
        nonlocal size
        chunks = []
        while chunk := await next_chunk(_CHUNK_BYTES):
            size += len(chunk)
            if size > limit:
                raise BodyTooLarge(too_large)
            reserve((LINES_COPIES if lines else _JSON_COPIES) * len(chunk))
            chunks.append(chunk)
        return b"".join(chunks)

    try:
        async with asyncio.timeout(settings.deadline_seconds):
            if multipart:
                return await _read_parts(request, read)
            return await read(request.content.read), {}
    except TimeoutError:
        raise Busy("the body did not arrive in time; retry the request") from None
    except web.RequestPayloadError:
        raise InvalidRequest("the body did not arrive whole") from None


async def _read_parts(
    request: web.Request, read: Callable[[_NextChunk], Awaitable[bytes]]
) -> tuple[bytes, dict[str, bytes]]:
    parts: dict[str, bytes] = {}
    try:
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader) or not part.name or part.name in parts:
                raise InvalidRequest("each part of a multipart body needs a name of its own")
            if len(parts) > MAX_IMAGES:
                raise InvalidRequest(f"the limit is {MAX_IMAGES} images")
            parts[part.name] = await read(part.read_chunk)
    except (ValueError, AssertionError, RuntimeError, HttpProcessingError):
        raise InvalidRequest("the multipart body is malformed") from None
    if "request" not in parts:
        raise InvalidRequest('a multipart body needs its JSON in a part named "request"')
    return parts.pop("request"), parts
