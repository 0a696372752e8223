"""Reads files however an editor saved them, and writes them so that none is ever left half done."""

import gzip
import hashlib
import io
import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, cast

from decision_client import ConfigurationError, InvalidRequestError
from decision_core.unique_keys import RepeatedKey, unique_keys
from decision_lab.errors import BadInputError
from decision_lab.files.encodings import encoding_of

STDIN = "-"
#: The mode of a new file that quotes cases.
PRIVATE = 0o600
_GZIP = b"\x1f\x8b"


def open_bytes(source: str) -> AbstractContextManager[IO[bytes]]:
    """`source` is a path, or "-" for standard input."""
    with reading(source):
        return nullcontext(sys.stdin.buffer) if source == STDIN else Path(source).open("rb")


@contextmanager
def unpacked(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """The stream's bytes without gzip, to read more than once. A pipe goes to a temporary file."""
    with ExitStack() as stack:
        if not stream.seekable() or stream.tell():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        if starts_with(stream, _GZIP):
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
        yield stream


def starts_with(data: IO[bytes], mark: bytes) -> bool:
    data.seek(0)
    start = data.read(len(mark))
    data.seek(0)
    return start == mark


def read_text(source: str, encoding: str | None = None) -> str:
    """`source` is a path, or "-" for standard input. The encoding is detected unless given."""
    with open_bytes(source) as stream:
        data = stream.read()
    text = data.decode(encoding_of(io.BytesIO(data), source_name(source), encoding))
    if not text.strip():
        raise InvalidRequestError(f"{source_name(source)} is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json_object(source: str, encoding: str | None = None) -> dict[str, Any]:
    try:
        value = json.loads(read_text(source, encoding), object_pairs_hook=unique_keys)
    except RepeatedKey as error:
        problem = f"has the key {error.key!r} twice in one object"
        raise InvalidRequestError(f"{source_name(source)} {problem}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(
            f"{source_name(source)} is not one JSON value: {error}"
        ) from error
    if not isinstance(value, dict):
        raise InvalidRequestError(f"{source_name(source)} must hold a JSON object")
    return value


@contextmanager
def reading(place: str | Path) -> Iterator[None]:
    """Turns an OSError into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise BadInputError(f"cannot read {place}: {error.strerror}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the file's folder, and turns an OSError into a message that names the file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def whole_file(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Gives a temporary path to write, which replaces `path` only if the block raises nothing."""
    draft = path.parent / f".{path.name}.part"
    with writing(path):
        try:
            draft.unlink(missing_ok=True)
            if private:
                draft.touch(PRIVATE)
            yield draft
            put_in_place(draft, path, private=private)
        finally:
            draft.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path, *, private: bool) -> None:
    """Keeps the permissions of the file that it replaces. A new `private` file is owner-only."""
    if path.exists():
        old = path.stat()
        mode = stat.S_IMODE(old.st_mode)
        if old.st_gid != draft.stat().st_gid:
            try:
                os.chown(draft, -1, old.st_gid)
            except OSError:  # so another group would get the old one's rights
                mode &= ~stat.S_IRWXG
    else:
        mode = PRIVATE if private else stat.S_IMODE(draft.stat().st_mode)
    with suppress(OSError):  # some drives have no modes
        draft.chmod(mode)
    draft.replace(path)


def write_whole(path: Path, parts: Iterable[str], *, private: bool = False) -> None:
    with (
        whole_file(path, private=private) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        stream.writelines(parts)


def write_json(path: Path, value: object, *, private: bool = False) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    write_whole(path, [text, "\n"], private=private)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_name(source: str) -> str:
    return "standard input" if source == STDIN else source
