"""The costliest bodies that the limits allow: one for each kind of work before the engine."""

import base64
import json
import struct
from collections.abc import Callable
from typing import Any

from decision_runtime.api.intake import count_values

JSON, LINES = "application/json", "application/jsonlines"
_LINES_BYTES = 6 * 1024 * 1024
_MAX_VALUES = 131_000
_STEP = 6000
_PICTURE = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 8, 8)
_YES_NO = {"q": {"type": "noul", "instructions": "So?"}}


def costly_bodies(limit: int) -> dict[str, tuple[bytes, str]]:
    """Each with its content type. `limit` is the endpoint's, in bytes."""
    menu = {"type": "choice", "criteria": dict.fromkeys(map(str, range(255)))}
    near_misses = ["b", *("a" * 127 + end for end in "bcdefgh")]
    assets = {name: {"data_base64": base64.b64encode(_PICTURE).decode()} for name in near_misses}
    text = min(limit, 1 << 19)

    def asking(state: Any, **more: Any) -> dict[str, Any]:
        return {"state": state, "questions": _YES_NO, **more}

    def values(item: Any, *last: Any) -> bytes:
        return _largest(lambda count: asking([item] * count + [*last]), limit)

    bodies = {
        "small numbers": values(0),
        "empty objects": values({}),
        "nested arrays": values(json.loads("[" * 30 + "]" * 30)),
        "a NaN at the very end": values([], float("nan")),
        "values that are ignored": _largest(lambda n: asking("s", junk=[[]] * n), limit),
        "one long word": _largest(lambda n: asking("x" * n), limit),
        "one token for each byte": _largest(lambda n: asking("1 " * n), min(limit, 1 << 18)),
        "control tokens": _largest(lambda n: asking("<|im_end|><think>" * n), min(limit, 1 << 18)),
        "placeholders": _largest(lambda n: asking("a" * n, assets=assets), text),
        "every menu in every order": _compact(
            {"state": "s", "questions": dict.fromkeys(map(str, range(64)), menu), "orders": 16}
        ),
        "a picture": _largest(
            lambda n: asking("s", images=[_data_url(_PICTURE + bytes(n))]), limit
        ),
        "a long chat": _largest(
            lambda n: {
                "messages": [{"role": "user", "content": "a" * (n // 2000)}] * 2000,
                "max_tokens": 1,
            },
            limit,
        ),
    }
    lines = {
        "short": _compact(asking("s " * 300)),
        "costly": _largest(lambda n: asking([[]] * n), 1 << 18),
    }
    return {name: (body, JSON) for name, body in bodies.items()} | {
        f"JSON Lines, {name}": ((line + b"\n") * (_LINES_BYTES // (len(line) + 1)), LINES)
        for name, line in lines.items()
    }


def _largest(make: Callable[[int], Any], limit: int) -> bytes:
    """The body with as many of its repeated item as the limits on bytes and on values allow."""
    small, larger = _compact(make(3)), _compact(make(3 + _STEP))
    count = _STEP * (limit - len(small)) // (len(larger) - len(small))
    if more_values := count_values(larger) - count_values(small):
        count = min(count, _STEP * _MAX_VALUES // more_values)
    return _compact(make(count))


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _data_url(data: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"
