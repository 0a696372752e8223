"""Downloads what another build has staged, and takes a file out of its archive if it is in one."""

import posixpath
import shutil
import tarfile
from pathlib import Path

import boto3

from .contents import ARCHIVE_NAME
from .job import File, StagingError


class Staged:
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
