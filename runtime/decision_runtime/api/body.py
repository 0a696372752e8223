"""Reads a request's body within its limits: JSON, or JSON with images as further parts."""

import asyncio
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from aiohttp import parse_content_disposition, web
from aiohttp.helpers import parse_mimetype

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
_PART_HEADER_BYTES = 2048
_DISPOSITION = re.compile(r"\r\ncontent-disposition:(.*)", re.IGNORECASE)

Reply = dict[str, Any]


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
    require_size(request.content_length or 0, settings, lines=lines)

    chunks, stream = [], request.content
    try:
        # A small body has arrived with its headers, and needs no timer.
        async with nullcontext() if stream.is_eof() else asyncio.timeout(settings.deadline_seconds):
            while chunk := await stream.read(_CHUNK_BYTES):
                require_size(size := size + len(chunk), settings, lines=lines)
                reserve((LINES_COPIES if lines else _JSON_COPIES) * len(chunk))
                chunks.append(chunk)
    except TimeoutError:
        raise Busy("the body did not arrive in time; retry the request") from None
    except web.RequestPayloadError:
        raise InvalidRequest("the body did not arrive whole") from None
    if not multipart:
        return b"".join(chunks), {}
    boundary = parse_mimetype(request.headers["Content-Type"]).parameters.get("boundary", "")
    return _split_parts(b"".join([b"\r\n", *chunks]), boundary)


def require_size(size: int, settings: ServerSettings, *, lines: bool = False) -> None:
    if size > (limit := LINES_MIB * MIB if lines else settings.max_body_bytes):
        note = (
            ""
            if lines or settings.expects_images
            else ", and this endpoint's model reads no images"
        )
        raise BodyTooLarge(f"the body is larger than the limit of {limit} bytes{note}")


def _split_parts(content: bytes, boundary: str) -> tuple[bytes, dict[str, bytes]]:
    """aiohttp's own reader goes through any amount of padding, line by line, and counts none."""
    malformed = InvalidRequest("the multipart body is malformed")
    if not (boundary and boundary.isascii()):
        raise malformed
    parts: dict[str, bytes] = {}
    for section in content.split(f"\r\n--{boundary}".encode(), MAX_IMAGES + 2)[1:]:
        if section.startswith(b"--"):
            break
        if len(parts) > MAX_IMAGES:
            raise InvalidRequest(f"the limit is {MAX_IMAGES} images")
        if (end := section.find(b"\r\n\r\n", 0, _PART_HEADER_BYTES)) < 0:
            raise InvalidRequest(f"a part's headers must end within {_PART_HEADER_BYTES} bytes")
        header = _DISPOSITION.search(section[:end].decode(errors="replace"))
        name = header and parse_content_disposition(header[1].strip())[1].get("name")
        if not name or name in parts:
            raise InvalidRequest("each part of a multipart body needs a name of its own")
        parts[name] = section[end + 4 :]
    else:
        raise malformed
    if "request" not in parts:
        raise InvalidRequest('a multipart body needs its JSON in a part named "request"')
    return parts.pop("request"), parts
