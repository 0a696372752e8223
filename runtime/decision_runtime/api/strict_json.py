"""Parses JSON, refusing what parsers disagree about."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from decision_core.unique_keys import RepeatedKey, unique_keys
from decision_runtime.errors import InvalidRequest

MAX_DEPTH = 64
_TOO_DEEP = f"the body is nested more than {MAX_DEPTH} levels deep"

Location = Sequence[str | int]


def parse_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):  # below, the cause is found
        if (plain := _parse_if_plain(body)) is not None:
            return plain
    try:
        value = json.loads(body, object_pairs_hook=_object_or_error)
    except json.JSONDecodeError as error:
        raise InvalidRequest(
            f"the body is not valid JSON: {error.msg}: line {error.lineno}, column {error.colno}"
        ) from None
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"the body is not UTF-8: see byte {error.start}") from None
    except RecursionError:
        raise InvalidRequest(_TOO_DEEP) from None
    except ValueError:
        raise InvalidRequest("the body holds a number with too many digits") from None
    if not isinstance(value, dict | RepeatedKey):
        raise InvalidRequest("the body must be a JSON object")
    if not _is_plain(value):
        _check(value, [])
    return cast("dict[str, Any]", value)


def field_name(location: Location) -> str:
    """Such as `decisions[1].options[0].id`, cut to fit SageMaker's 2,048-character errors."""
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:40]}" for step in location)
    return name.removeprefix(".")[:200].encode(errors="backslashreplace").decode() or "the body"


def _parse_if_plain(body: bytes) -> dict[str, Any] | None:
    """Most bodies are too shallow, and have too few escapes, to need a look at each value."""
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH or b"\\ud" in body or b"\\uD" in body:
        return None
    value = _PLAIN_READER.decode(body.decode())
    return value if isinstance(value, dict) else None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_PLAIN_READER = json.JSONDecoder(
    object_pairs_hook=unique_keys, parse_float=_finite, parse_constant=_finite
)


def _object_or_error(pairs: list[tuple[str, Any]]) -> dict[str, Any] | RepeatedKey:
    """The error takes the object's place, so that `_check` can say where it is."""
    try:
        return unique_keys(pairs)
    except RepeatedKey as error:
        return error.with_traceback(None)


def _is_plain(value: Any) -> bool:
    """Whether `_check` would pass it, found without a call for each value."""
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            item
            for parent in level
            for item in (parent.values() if type(parent) is dict else parent)
            if type(item) is dict or type(item) is list
        ]
    try:
        return not level and bool(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (ValueError, TypeError):
        return False


def _check(value: Any, location: list[str | int]) -> None:
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise InvalidRequest(
                    f"{field_name(location)} holds a lone surrogate, which is half of a character"
                ) from None
    elif isinstance(value, float) and not math.isfinite(value):
        raise InvalidRequest(f"{field_name(location)} must be a finite number, not NaN or Infinity")
    elif isinstance(value, RepeatedKey):
        raise InvalidRequest(f"{field_name([*location, value.key])} is a duplicate key")
    elif isinstance(value, dict | list):
        if len(location) >= MAX_DEPTH:
            raise InvalidRequest(_TOO_DEEP)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            location.append(key)
            _check(key, location)
            _check(item, location)
            location.pop()
