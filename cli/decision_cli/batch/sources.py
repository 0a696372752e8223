"""Finds the files to score, on this machine or in S3."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from decision_client import EndpointNotFoundError, InvalidRequestError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import SCHEME, S3Path
from decision_lab.files.io import STDIN

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# What Spark, Hadoop and file managers leave in a folder of data.
_IGNORED_PREFIXES = (".", "_")


@dataclass(frozen=True)
class Source:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]


def find_sources(inputs: Sequence[str], s3: "S3Client") -> list[Source]:
    """In the order given. A file that is named twice is scored once."""
    sources: dict[str, Source] = {}
    for given in inputs:
        found = _in_s3(S3Path.parse(given), s3) if given.startswith(SCHEME) else _local(given)
        if not found:
            raise InvalidRequestError(f"there is no file at or under {given}")
        sources |= {source.name: source for source in found}
    return list(sources.values())


def open_object(path: S3Path, s3: "S3Client") -> AbstractContextManager[IO[bytes]]:
    return closing(cast(IO[bytes], s3.get_object(Bucket=path.bucket, Key=path.key)["Body"]))


def _local(given: str) -> list[Source]:
    def source(path: Path) -> Source:
        return Source(str(path), lambda: path.open("rb"))

    if given == STDIN:
        return [Source("standard input", lambda: nullcontext(sys.stdin.buffer))]
    if not (top := Path(given)).is_dir():
        return [source(top)] if top.exists() else []
    files = (path for path in sorted(top.rglob("*")) if path.is_file())
    return [source(path) for path in files if _is_data(path.relative_to(top).parts)]


def _in_s3(top: S3Path, s3: "S3Client") -> list[Source]:
    def source(path: S3Path) -> Source:
        return Source(str(path), lambda: open_object(path, s3))

    if top.key and not top.key.endswith("/"):
        try:
            with aws_errors(str(top)):
                s3.head_object(Bucket=top.bucket, Key=top.key)
            return [source(top)]
        except EndpointNotFoundError:
            pass  # a folder, without its last slash
    files, start = top.files(s3), len((top / "").key)
    return [source(path) for path in files if _is_data(path.key[start:].split("/"))]


def _is_data(steps: Sequence[str]) -> bool:
    return not any(step.startswith(_IGNORED_PREFIXES) for step in steps)
