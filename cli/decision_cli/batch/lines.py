"""Reads JSON Lines as people save them, and holds back the lines that would fail a whole job."""

import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

from decision_cli.batch.sources import Source
from decision_client import InvalidRequestError
from decision_client.connections.failures import aws_errors
from decision_lab.files.encodings import encoding_of
from decision_lab.files.io import unpacked

#: SageMaker's "MB" may mean 10**6 or 2**20 bytes, and the smaller is safe.
MB = 1_000_000
MAX_PAYLOAD_MB = 6
MAX_LINE_BYTES = MAX_PAYLOAD_MB * MB - len(b"\n")
_SAMPLE_LINES = 50


@dataclass(frozen=True)
class Line:
    entry: dict[str, Any]
    """Its file, number and id, and its error if it is held back."""
    content: bytes = b""
    """UTF-8 with one line break. Empty if it is held back."""


def line_error(message: str, code: str, *, retryable: bool = False) -> dict[str, Any]:
    """The fields that the runtime gives a failed line."""
    return {"error": message, "code": code, "retryable": retryable}


def read_lines(source: Source, encoding: str | None = None) -> Iterator[Line]:
    """Every line that is not blank."""
    with (
        reading_errors(source.name),
        source.open() as stream,
        unpacked(stream) as data,
        io.TextIOWrapper(data, encoding_of(data, source.name, encoding)) as text,
    ):
        lines = _numbered(source.name, text)
        sample = list(islice(lines, _SAMPLE_LINES))
        _require_json_lines(source.name, sample)
        yield from chain(sample, lines)


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        with aws_errors(name):
            yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidRequestError(f"cannot read {name}: {cause}") from error


def _numbered(name: str, stream: IO[str]) -> Iterator[Line]:
    for number, text in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), ""), 1):
        entry: dict[str, Any] = {"file": name, "line": number}
        if len(text) > MAX_LINE_BYTES and not text.endswith("\n"):
            while (rest := stream.readline(MAX_LINE_BYTES)) and not rest.endswith("\n"):
                pass
            yield _too_large(entry)
            continue
        # Files that were joined keep their byte order marks.
        if text := text.lstrip("\ufeff").strip():
            yield checked_line(entry, text)


def checked_line(entry: dict[str, Any], text: str) -> Line:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        where = (
            f"{error.msg}: column {error.colno}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        return Line(entry | line_error(f"the line is not valid JSON: {where}", "invalid_request"))
    if not isinstance(fields, dict):
        return Line(entry | line_error("the line must be a JSON object", "invalid_request"))
    if isinstance(fields.get("id"), str | int):
        entry["id"] = fields["id"]
    content = text.encode()
    return _too_large(entry) if len(content) > MAX_LINE_BYTES else Line(entry, content + b"\n")


def _too_large(entry: dict[str, Any]) -> Line:
    message = f"the line is over the limit of {MAX_PAYLOAD_MB} MB"
    return Line(entry | line_error(message, "body_too_large"))


def _require_json_lines(name: str, sample: list[Line]) -> None:
    """A wrong kind of file is refused, where a few broken lines only get their errors."""
    broken = [line.entry for line in sample if not line.content]
    if 2 * len(broken) > len(sample) and not sample[0].content:
        raise InvalidRequestError(
            f"{name} is not JSON Lines (line {broken[0]['line']}: {broken[0]['error']}); "
            "put one request on each line, as `jq -c '.[]'` does with an array. "
            "For a table, give the --questions to ask about its rows"
        )
