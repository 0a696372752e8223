"""Gathers a request's images from each place that clients put them. Nothing is ever fetched."""

import base64
import struct
from collections.abc import Mapping
from typing import Any

from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.errors import InvalidRequest

MAX_IMAGES = 8
IMAGE_FIELDS = ("assets", "images", "files")
# A small file can claim a size that would not fit in memory once decoded.
MAX_PIXELS = 25_000_000
# Lone surrogates, which no request can hold.
_MARKS = [chr(0xD800 + index) for index in range(MAX_IMAGES)]
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Images:
    """Takes `assets`, `images` and `files` out of a body, and parts out of a chat-shaped state."""

    def __init__(self, body: dict[str, Any], parts: Mapping[str, bytes]) -> None:
        self.urls: list[str] = []
        self._placeholders: dict[str, str] = {}
        if not body.keys().isdisjoint(IMAGE_FIELDS):
            self._take_from_body(body, parts)

    def _take_from_body(self, body: dict[str, Any], parts: Mapping[str, bytes]) -> None:
        assets = body.pop("assets", None) or {}
        if not isinstance(assets, dict):
            raise InvalidRequest("assets must be an object")
        for placeholder, asset in assets.items():
            if not placeholder:
                raise InvalidRequest("assets: a placeholder must not be empty")
            self._add(_asset_bytes(asset, parts, ["assets", placeholder]), ["assets", placeholder])
            self._placeholders[placeholder] = f"[image {len(self.urls)}]"
        longest_first = sorted(self._placeholders, key=len, reverse=True)
        self._marks = dict(zip(longest_first, _MARKS, strict=False))
        for name in ("images", "files"):
            urls = body.pop(name, None) or []
            if not isinstance(urls, list):
                raise InvalidRequest(f"{name} must be a list of data URLs")
            for index, url in enumerate(urls):
                self.take_url(url, [name, index])

    def numbered(self, value: Any) -> Any:
        """`value` with each placeholder replaced by its image's number."""
        if not self._placeholders:
            return value
        if isinstance(value, dict):
            return {key: self.numbered(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.numbered(item) for item in value]
        if isinstance(value, str):
            # In two steps, so that no placeholder is found inside another's name.
            for placeholder, mark in self._marks.items():
                value = value.replace(placeholder, mark)
            for placeholder, mark in self._marks.items():
                value = value.replace(mark, self._placeholders[placeholder])
        return value

    def take_from_state(self, state: Any) -> Any:
        """`state`, with the image parts of chat messages taken out and placeholders named."""
        wrapped = isinstance(state, dict) and "messages" in state
        messages = state["messages"] if wrapped else state
        location = ["state", "messages"] if wrapped else ["state"]
        for number, message in enumerate(messages if isinstance(messages, list) else ()):
            if isinstance(message, dict) and isinstance(message.get("content"), list):
                message["content"] = [
                    self._take_part(part, [*location, number, "content", index])
                    for index, part in enumerate(message["content"])
                ]
        return self.numbered(state)

    def take_url(self, url: Any, location: Location) -> str:
        """Returns what stands for the image in a text."""
        self._add(url_bytes(url, location), location)
        return f"[image {len(self.urls)}]"

    def _take_part(self, part: Any, location: Location) -> Any:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in ("input_audio", "video_url"):
            raise InvalidRequest(f"{field_name(location)}: audio and video are not supported")
        if kind != "image_url":
            return part
        return {"type": "text", "text": self.take_url(part.get("image_url"), location)}

    def _add(self, data: bytes, location: Location) -> None:
        if len(self.urls) == MAX_IMAGES:
            raise InvalidRequest(f"{field_name(location)}: the limit is {MAX_IMAGES} images")
        kind = image_format(data, location)
        self.urls.append(f"data:image/{kind};base64,{base64.b64encode(data).decode()}")


def url_bytes(url: Any, location: Location) -> bytes:
    url = url.get("url") if isinstance(url, dict) else url
    head, _, encoded = url.partition(",") if isinstance(url, str) else ("", "", "")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise InvalidRequest(
            f"{field_name(location)} must be a data URL (data:image/png;base64,...); "
            "the endpoint fetches nothing"
        )
    return _decode(encoded, location)


def image_format(data: bytes, location: Location) -> str:
    try:
        kind, width, height = _describe(data)
    except (struct.error, ValueError):
        raise InvalidRequest(f"{field_name(location)} is not a PNG or JPEG image") from None
    if width * height > MAX_PIXELS:
        raise InvalidRequest(
            f"{field_name(location)} has {width} x {height} pixels, and the limit is "
            f"{MAX_PIXELS:,}; scale it down"
        )
    return kind


def _asset_bytes(asset: Any, parts: Mapping[str, bytes], location: Location) -> bytes:
    fields = asset if isinstance(asset, dict) else {}
    if isinstance(part := fields.get("part"), str):
        if part not in parts:
            raise InvalidRequest(f"{field_name(location)}.part names no part of this request")
        return parts[part]
    if not isinstance(encoded := fields.get("data_base64"), str):
        raise InvalidRequest(f"{field_name(location)} needs data_base64, or a multipart part")
    return _decode(encoded, location)


def _decode(encoded: str, location: Location) -> bytes:
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise InvalidRequest(f"{field_name(location)} is not valid base64") from None


def _describe(data: bytes) -> tuple[str, int, int]:
    if data.startswith(b"\x89PNG\r\n\x1a\n") and data[12:16] == b"IHDR":
        width, height = struct.unpack_from(">II", data, 16)
        return "png", width, height
    offset = 2
    for _ in range(1000 if data.startswith(b"\xff\xd8") else 0):
        lead, marker, length, _, height, width = struct.unpack_from(">BBHBHH", data, offset)
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            return "jpeg", width, height
        offset += 1 if marker == 0xFF else 2 + length
    raise ValueError
