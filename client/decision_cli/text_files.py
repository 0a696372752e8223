"""Reads the text and JSON files that users name, however their editor saved them."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from decision_cli.bars import printable
from decision_client.errors import InvalidRequestError

STDIN = "-"


def read_text(source: str) -> str:
    """`source` is a path, or "-" for standard input."""
    try:
        data = sys.stdin.buffer.read() if source == STDIN else Path(source).read_bytes()
    except OSError as error:
        raise InvalidRequestError(f"cannot read {_name(source)}: {error.strerror}") from error
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
        if "\0" not in text:
            print(printable(f"{_name(source)} is not UTF-8; read as Windows-1252"), file=sys.stderr)
    if "\0" in text:
        raise InvalidRequestError(f"{_name(source)} is not a text file")
    if not text.strip():
        raise InvalidRequestError(f"{_name(source)} is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json_object(source: str) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InvalidRequestError(f"{_name(source)} has the key {key!r} twice in one object")
        return fields

    try:
        value = json.loads(read_text(source), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{_name(source)} is not one JSON value: {error}") from error
    if not isinstance(value, dict):
        raise InvalidRequestError(f"{_name(source)} must hold a JSON object")
    return value


def _name(source: str) -> str:
    return "standard input" if source == STDIN else source
