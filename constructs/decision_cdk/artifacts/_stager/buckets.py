"""Downloads from S3."""

import posixpath
import shutil
import tarfile
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import ClientError

from .contents import ARCHIVE_NAME
from .job import File, StagingError


class SourceBucket:
    """Reads the user's bucket, or the CDK's asset bucket."""

    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        self._s3 = boto3.client("s3")

    def identify(self, file: File) -> str:
        return file.sha256 or file.version_id or self._etag(file)

    def fetch(self, file: File, target: Path) -> None:
        before = self._etag(file)
        self._s3.download_file(self._bucket, file.path, str(target), ExtraArgs=_version(file))
        # The parts are fetched one by one, so they could come from two different objects.
        if self._etag(file) != before:
            raise StagingError(f"{self._uri(file)} was replaced while being copied; deploy again")

    def _etag(self, file: File) -> str:
        try:
            head = self._s3.head_object(Bucket=self._bucket, Key=file.path, **_version(file))
        except ClientError as error:
            raise StagingError(
                f"cannot read {self._uri(file)} ({error.response['Error']['Code']}); check that "
                "it exists, and that the bucket's policy and KMS key admit the build's role"
            ) from error
        return head["ETag"].strip('"')

    def _uri(self, file: File) -> str:
        return f"s3://{self._bucket}/{file.path}"


def _version(file: File) -> dict[str, Any]:
    return {"VersionId": file.version_id} if file.version_id else {}


class Staged:
    """Reads what another build has staged, and extracts it if it is in an archive."""

    def __init__(self) -> None:
        self._s3 = boto3.client("s3")

    def identify(self, file: File) -> str:
        # A staged object is never overwritten.
        return file.sha256 or f"{file.path} {file.member}"

    def fetch(self, file: File, target: Path) -> None:
        bucket, _, key = file.path.removeprefix("s3://").partition("/")
        is_archive = key.endswith(ARCHIVE_NAME)
        downloaded = target.with_suffix(".packed") if is_archive else target
        self._s3.download_file(bucket, key, str(downloaded))
        if is_archive:
            _extract(file, downloaded, target)
            downloaded.unlink()


def _extract(file: File, packed: Path, target: Path) -> None:
    """Without a member's name, the archive holds one GGUF."""
    with tarfile.open(packed, "r:gz") as archive:
        for member in archive:
            name = posixpath.normpath(member.name)
            is_wanted = name == file.member if file.member else name.endswith(".gguf")
            if is_wanted and member.isfile() and (content := archive.extractfile(member)):
                with target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                return
    raise StagingError(f"cannot find {file.member or 'the model'} in {file.path}")
