"""Reads deploy checks from a file of JSON or JSON Lines."""

import json
from pathlib import Path
from typing import Any

from decision_cdk._validation import InvalidProps
from decision_cdk.workloads.deploy_check import Check
from decision_core.unique_keys import unique_keys

_REQUIRED = ("state", "question", "options", "expected")
_FIELDS = ("id", *_REQUIRED, "min_probability")


def read_checks(path: str) -> list[Check]:
    """The message of an `InvalidProps` goes on from the file's name."""
    try:
        data = Path(path).read_bytes()
        items = _values_in(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise InvalidProps(f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidProps("is not UTF-8 or UTF-16 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InvalidProps(f"is not JSON or JSON Lines: {error}") from error
    if not items:
        raise InvalidProps("holds no check; add one, or remove the key")
    checks = []
    for number, item in enumerate(items, start=1):
        try:
            checks.append(_check(item))
        except InvalidProps as error:
            raise InvalidProps(f"has a fault in check {number}: {error}") from error
    return checks


def _values_in(text: str) -> list[Any]:
    """The items of one JSON list, or values that follow each other, as in JSON Lines."""
    decoder, values, end = json.JSONDecoder(object_pairs_hook=unique_keys), [], 0
    while rest := text[end:].lstrip():
        value, end = decoder.raw_decode(text, len(text) - len(rest))
        values.append(value)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _check(item: object) -> Check:
    if not isinstance(item, dict):
        raise InvalidProps(f"it is not an object with {', '.join(_REQUIRED)}")
    # A misspelt min_probability would otherwise weaken the check without a word.
    if unknown := [key for key in item if key not in _FIELDS]:
        raise InvalidProps(f"{unknown[0]!r} is not one of {', '.join(_FIELDS)}")
    if missing := [key for key in _REQUIRED if key not in item]:
        raise InvalidProps(f"it lacks {', '.join(missing)}")
    return Check(**item | {"options": _options(item["options"])})


def _options(options: Any) -> Any:
    """A request's list of {id, description} becomes a mapping. Check judges the other forms."""
    if not (isinstance(options, list) and any(isinstance(option, dict) for option in options)):
        return options
    try:
        return unique_keys([(option["id"], option["description"]) for option in options])
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidProps("each option needs an id of its own and a description") from error
