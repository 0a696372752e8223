"""Where the results go: a file on this machine, or an object in S3."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from decision_cli.batch.sources import Source
from decision_cli.common.files import write_whole, writing
from decision_client import ConfigurationError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import SCHEME, S3Path

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


def check_destination(out: str, sources: Sequence[Source]) -> None:
    """Before the job, so that a slip costs nothing."""
    remote = out.startswith(SCHEME)
    if out.endswith("/") or (not S3Path.parse(out).key if remote else Path(out).is_dir()):
        raise ConfigurationError(f"--out ({out}) is a folder; name a file")
    if os.path.realpath(out) in {os.path.realpath(source.name) for source in sources}:
        raise ConfigurationError(f"--out ({out}) is one of the inputs; name another file")
    if not remote:
        with writing(Path(out)):
            tempfile.TemporaryFile(dir=Path(out).parent).close()


def write_results(out: str, lines: Iterable[str], s3: "S3Client") -> None:
    if not out.startswith(SCHEME):
        write_whole(Path(out), lines)
        return
    place = S3Path.parse(out)
    with tempfile.TemporaryDirectory() as folder:
        write_whole(copy := Path(folder, "results.jsonl"), lines)
        with aws_errors(out), copy.open("rb") as stream:
            s3.upload_fileobj(stream, place.bucket, place.key)
