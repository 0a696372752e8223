"""A run's saved states, as files that SageMaker can copy to S3 at any moment.

No file is ever rewritten, and a draft has the ending that SageMaker skips.
"""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from decision_lab.files.io import writing
from decision_lab.progress import log

_KEPT = 2


class Checkpoints:
    """The files are named `path`, followed by `.save-1`, `.save-2` and so on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._draft = path.with_name(f"{path.name}.sagemaker-ignore")

    def __str__(self) -> str:
        return f"{self._path}*"

    def latest(self) -> Path | None:
        """The newest that is whole. A file at `path` itself counts as the oldest."""
        for file in self._saved().values():
            if _is_whole(file):
                return file
            log.info(f"{file} is damaged, so it is skipped.")
            with writing(file):
                file.unlink()
        return self._path if self._path.exists() and _is_whole(self._path) else None

    def adopt(self, file: Path) -> None:
        """Numbers the file that this run resumes from, so that a later save may delete it."""
        if file == self._path:
            with writing(file):
                file.rename(self._numbered(0))

    @contextmanager
    def saving(self) -> Iterator[BinaryIO]:
        with writing(self._path):
            try:
                with self._draft.open("wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                self._draft.rename(self._numbered(max(self._saved(), default=0) + 1))
            finally:
                self._draft.unlink(missing_ok=True)
            # One that is on its way to S3 must stay, and cannot yet stand in for an older one.
            settled = [each for each in self._saved().values() if not _is_uploading(each)]
            for old in settled[_KEPT:]:
                old.unlink()

    def delete(self) -> None:
        for file in (*self._saved().values(), self._draft):
            file.unlink(missing_ok=True)

    def _numbered(self, number: int) -> Path:
        return self._path.with_name(f"{self._path.name}.save-{number}")

    def _saved(self) -> dict[int, Path]:
        """Newest first."""
        pattern = re.compile(re.escape(self._path.name) + r"\.save-(0|[1-9][0-9]*)")
        names = (pattern.fullmatch(file.name) for file in self._path.parent.glob("*"))
        numbers = sorted((int(name[1]) for name in names if name), reverse=True)
        return {number: self._numbered(number) for number in numbers}


def _is_whole(path: Path) -> bool:
    """PyTorch writes a zip, but does not compare its checksums when it reads one."""
    with writing(path), path.open("rb") as file:
        try:
            return zipfile.ZipFile(file).testzip() is None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
            return False


def _is_uploading(path: Path) -> bool:
    started, ended = (Path(f"{path}.sagemaker-{mark}") for mark in ("uploading", "uploaded"))
    return started.exists() and not ended.exists()
