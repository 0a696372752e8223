"""Reads files however an editor saved them, and writes them so that none is ever left half done."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from decision_cli.common.terminal import say
from decision_client import ConfigurationError, InvalidRequestError
from decision_core.unique_keys import RepeatedKey, unique_keys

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
            say(f"{_name(source)} is not UTF-8; read as Windows-1252")
    if "\0" in text:
        raise InvalidRequestError(f"{_name(source)} is not a text file")
    if not text.strip():
        raise InvalidRequestError(f"{_name(source)} is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json_object(source: str) -> dict[str, Any]:
    try:
        value = json.loads(read_text(source), object_pairs_hook=unique_keys)
    except RepeatedKey as error:
        problem = f"has the key {error.key!r} twice in one object"
        raise InvalidRequestError(f"{_name(source)} {problem}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{_name(source)} is not one JSON value: {error}") from error
    if not isinstance(value, dict):
        raise InvalidRequestError(f"{_name(source)} must hold a JSON object")
    return value


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from error


def write_whole(path: Path, parts: Iterable[str]) -> None:
    draft = path.parent / f".{path.name}.part"
    with writing(path):
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
                stream.writelines(parts)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_whole(path, [json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False), "\n"])


def _name(source: str) -> str:
    return "standard input" if source == STDIN else source
