"""Where the results go: a file on this machine, or an object in S3."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from decision_client import AccessDeniedError, ConfigurationError, EndpointNotFoundError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import SCHEME, S3Path
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import NOT_OURS, OVERWRITE, Output
from decision_lab.prediction.api import ANSWERS
from decision_lab.tables.writers import check_writable

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


_AUTHOR = {"written-by": "decisions-batch"}


def check_destination(out: str, inputs: Sequence[str]) -> None:
    """Runs before the job starts, so that a wrong --out costs nothing."""
    if not out.startswith(SCHEME):
        check_writable(out, inputs)
    elif out.endswith("/") or not S3Path.parse(out).key:
        raise ConfigurationError(f"--out ({out}) is a folder; name a file")
    elif out in inputs:
        raise ConfigurationError(f"--out ({out}) is one of the inputs; name another file")


def check_replaceable(out: str, s3: "S3Client", *, overwrite: bool) -> None:
    if not out.startswith(SCHEME):
        _output(out, overwrite).check()
    elif not overwrite:
        _check_object(S3Path.parse(out), s3)


def reserved(out: str) -> AbstractContextManager[None]:
    """Locks a local file. An S3 object needs no lock, since it is written all at once."""
    return nullcontext() if out.startswith(SCHEME) else sole_writer(Path(out))


@contextmanager
def local_file(out: str, s3: "S3Client", *, overwrite: bool) -> Iterator[Path]:
    """Where to write the results. They go to `out` when the block ends."""
    if not out.startswith(SCHEME):
        with _output(out, overwrite).drafting() as draft:
            yield draft.path
        return
    place = S3Path.parse(out)
    with tempfile.TemporaryDirectory() as folder:
        yield (copy := Path(folder, "results" + "".join(Path(place.name).suffixes[-2:])))
        with aws_errors(out), copy.open("rb") as stream:
            if overwrite or _check_object(place, s3):
                s3.upload_fileobj(stream, place.bucket, place.key, {"Metadata": _AUTHOR})
                return
            try:
                s3.put_object(
                    Bucket=place.bucket,
                    Key=place.key,
                    Body=stream,
                    Metadata=_AUTHOR,
                    IfNoneMatch="*",
                )
            except ClientError as error:
                if error.response["Error"]["Code"] == "PreconditionFailed":
                    raise _taken(place) from error
                raise


def _output(out: str, overwrite: bool) -> Output:
    return Output(Path(out), ANSWERS, overwrite, private=True)


def _check_object(place: S3Path, s3: "S3Client") -> bool:
    """Refuses an object that lacks our metadata, as an edited one does.

    Returns False if the caller may not look.
    """
    try:
        with aws_errors(str(place)):
            found = s3.head_object(Bucket=place.bucket, Key=place.key)
    except EndpointNotFoundError:
        return True
    except AccessDeniedError:
        return False
    if not _AUTHOR.items() <= found["Metadata"].items():
        raise _taken(place)
    return True


def _taken(place: S3Path) -> ConfigurationError:
    return ConfigurationError(f"{place} {NOT_OURS}; {OVERWRITE}")
