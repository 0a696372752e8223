"""Where the results go: a file on this machine, or an object in S3."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from decision_cli.common.lock import sole_writer
from decision_cli.labelling.writers import check_writable
from decision_client import ConfigurationError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import SCHEME, S3Path

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


def check_destination(out: str, inputs: Sequence[str]) -> None:
    """Before the job, so that a slip costs nothing."""
    if not out.startswith(SCHEME):
        check_writable(out, inputs)
    elif out.endswith("/") or not S3Path.parse(out).key:
        raise ConfigurationError(f"--out ({out}) is a folder; name a file")
    elif out in inputs:
        raise ConfigurationError(f"--out ({out}) is one of the inputs; name another file")


def reserved(out: str) -> AbstractContextManager[None]:
    """S3 has no locks, but it takes an object whole."""
    return nullcontext() if out.startswith(SCHEME) else sole_writer(Path(out))


@contextmanager
def local_file(out: str, s3: "S3Client") -> Iterator[Path]:
    """Where to write the results. If `out` is in S3, they go there when the block ends."""
    if not out.startswith(SCHEME):
        yield Path(out)
        return
    place = S3Path.parse(out)
    with tempfile.TemporaryDirectory() as folder:
        yield (copy := Path(folder, "results" + "".join(Path(place.name).suffixes[-2:])))
        with aws_errors(out), copy.open("rb") as stream:
            s3.upload_fileobj(stream, place.bucket, place.key)
