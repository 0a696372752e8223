"""Finds the capture files of a span, in S3 or on this machine, and reads their lines.

SageMaker writes them as `<endpoint>/<variant>/<yyyy>/<mm>/<dd>/<hh>/<name>.jsonl`.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from decision_client import ConfigurationError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_lab.captures.span import HOUR, Span
from decision_lab.files.io import reading

_FILE = re.compile(r"(?:([^/]*)/)?([^/]*)/(?:\d{4}/\d\d/\d\d/\d\d/)?[^/]*\Z")
_DATED_FOLDER = re.compile(r"/(2\d{3}(?:/\d\d){1,3})/\Z")
_IN_MEMORY_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class CaptureFile:
    path: str
    endpoint: str
    variant: str


@dataclass(frozen=True)
class LocalFolder:
    place: Path
    hidden: str = ""
    """The name of a hidden file to read as well."""

    def __str__(self) -> str:
        return str(self.place)

    def start(self) -> str:
        with reading(self.place):
            return _path_text(self.place.resolve(strict=True))

    def entries(self, folder: str) -> list[str]:
        with reading(folder):
            paths = Path(folder).iterdir()
            return sorted(_path_text(p) for p in paths if p.name[0] != "." or p.name == self.hidden)

    def fetch(self, path: str) -> IO[bytes]:
        with reading(path):
            return Path(path).open("rb")


@dataclass(frozen=True)
class S3Folder:
    place: S3Path
    s3: Any

    def __str__(self) -> str:
        return str(self.place)

    def start(self) -> str:
        return self.place.key if self.place.key.endswith(".jsonl") else (self.place / "").key

    def entries(self, folder: str) -> list[str]:
        pages, found = self.s3.get_paginator("list_objects_v2"), []
        with aws_errors(str(self.place)):
            for page in pages.paginate(Bucket=self.place.bucket, Prefix=folder, Delimiter="/"):
                found += [each["Prefix"] for each in page.get("CommonPrefixes", ())]
                found += [each["Key"] for each in page.get("Contents", ()) if each["Key"] != folder]
        return sorted(found)

    def fetch(self, path: str) -> IO[bytes]:
        copy = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        with aws_errors(str(S3Path(self.place.bucket, path))):
            shutil.copyfileobj(self.s3.get_object(Bucket=self.place.bucket, Key=path)["Body"], copy)
        copy.seek(0)
        return copy


#: A tree of capture files. Paths are absolute, and a folder's path ends in a slash.
Folder = LocalFolder | S3Folder


def files_in(folder: Folder, span: Span) -> Iterator[CaptureFile]:
    """Folders of other hours are never listed, so a long history costs nothing."""

    def walk(path: str) -> Iterator[CaptureFile]:
        if path.endswith(".jsonl"):
            place = _FILE.search(f"/{path}")
            assert place is not None
            yield CaptureFile(path, place[1] or "", place[2])
        elif (not path or path.endswith("/")) and _may_hold(path, span):
            for entry in folder.entries(path):
                yield from walk(entry)

    return walk(folder.start())


def capture_folder(sagemaker: Any, endpoint: str) -> S3Path:
    """Where a deployed endpoint writes its captures."""
    with aws_errors(f"endpoint {endpoint}"):
        name = sagemaker.describe_endpoint(EndpointName=endpoint)["EndpointConfigName"]
        config = sagemaker.describe_endpoint_config(EndpointConfigName=name)
    if not (uri := config.get("DataCaptureConfig", {}).get("DestinationS3Uri")):
        raise ConfigurationError(
            f"endpoint {endpoint} captures no data; deploy it with data_capture, or name the "
            "s3:// folder of what it captured before"
        )
    return S3Path.parse(uri) / endpoint


def _may_hold(folder: str, span: Span) -> bool:
    if not (dated := _DATED_FOLDER.search(folder)):
        return True

    def named(seconds: float) -> str:
        bounded = min(max(seconds, 0), 32e9)
        return f"{datetime.fromtimestamp(bounded, UTC):%Y/%m/%d/%H}"[: len(dated[1])]

    # A file that was begun in one hour may hold requests of the next.
    return named(span.since - HOUR) <= dated[1] <= named(span.until + HOUR)


def _path_text(path: Path) -> str:
    return f"{path.as_posix()}/" if path.is_dir() else path.as_posix()
