"""Puts each object of a model in place, unless it is there.

An object is uploaded only after its check, and appears in S3 whole or not at all. So a model is
staged exactly when all its objects exist, and a build that was cut short is simply run again.
"""

import hashlib
import posixpath
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import boto3
from boto3.s3.transfer import TransferConfig

from .contents import ARCHIVE_NAME
from .job import File, StagingError, StagingJob

_MADE_FROM, _TRAINED = "made-from", "trained"


class Source(Protocol):
    def identify(self, file: File) -> str:
        """A value that changes whenever the file's content does."""

    def fetch(self, file: File, target: Path) -> None: ...


class Staging:
    def __init__(
        self,
        job: StagingJob,
        source: Source,
        folder: Path,
        prepare: Callable[[File, Path], bool | None],
    ) -> None:
        """`prepare` checks a downloaded file, and may change it. True means a trained model."""
        self._prepare = prepare
        self._is_trained = False
        self._job = job
        self._source = source
        self._folder = folder
        self._s3 = boto3.client("s3")
        self._uri = f"s3://{job.bucket}/{job.prefix}"

    def run(self) -> None:
        job = self._job
        objects = {ARCHIVE_NAME: job.files} if job.pack else {f.name: [f] for f in job.files}
        present = self._list()
        if strays := sorted(present - objects.keys()):
            raise StagingError(
                f"{self._uri} holds {strays}, which SageMaker would load with the model; "
                "remove them"
            )
        for name, files in objects.items():
            made_from = self._identify(files)
            if name in present:
                self._require_made_from(name, made_from)
                print(f"{name}: already staged")
            else:
                path = self._pack(files) if job.pack else self._fetch(files[0])
                self._upload(path, name, made_from)
        print(f"Staged {self._uri}")

    def _list(self) -> set[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._job.bucket, Prefix=self._job.prefix
        )
        keys = (item["Key"] for page in pages for item in page.get("Contents", []))
        return {key.removeprefix(self._job.prefix) for key in keys}

    def _identify(self, files: Sequence[File]) -> str:
        return hashlib.sha256(" ".join(map(self._source.identify, files)).encode()).hexdigest()

    def _require_made_from(self, name: str, made_from: str) -> None:
        head = self._s3.head_object(Bucket=self._job.bucket, Key=self._job.prefix + name)
        if head["Metadata"].get(_MADE_FROM) != made_from:
            raise StagingError(
                f"{self._uri}{name} differs from its source, and an endpoint may be using it. If "
                "the source was replaced, give the model its sha256 or version_id; otherwise "
                "remove the object"
            )
        if _TRAINED in head["Metadata"]:
            self._require_declared(name)

    def _require_declared(self, name: str) -> None:
        # A job that joins two models has no origin, and each was checked when it was staged.
        if self._job.origin and not self._job.trained:
            raise StagingError(
                f"{name} is a model that `decisions train` made, and would get the large instance "
                "and the settings of a language model; pass trained=True, or in the ready-made "
                "app set model_trained=true (fallback_trained or candidate_trained for those)"
            )

    def _fetch(self, file: File) -> Path:
        path = self._folder / "download"
        print(f"{file.name}: fetching {file.path}")
        self._source.fetch(file, path)
        if self._prepare(file, path):
            self._is_trained = True
            self._require_declared(file.path)
        return path

    def _pack(self, files: Sequence[File]) -> Path:
        path = self._folder / ARCHIVE_NAME
        # Quantized weights hardly compress, and the build has 45 minutes.
        with tarfile.open(path, "w:gz", compresslevel=0) as archive:
            # A serverless container is not root, so it must be able to enter each folder.
            for name in sorted({posixpath.dirname(file.name) for file in files} - {""}):
                folder = tarfile.TarInfo(name)
                folder.type, folder.mode = tarfile.DIRTYPE, 0o755
                archive.addfile(folder)
            for file in files:
                fetched = self._fetch(file)
                member = tarfile.TarInfo(file.name)
                member.size = fetched.stat().st_size
                with fetched.open("rb") as content:
                    archive.addfile(member, content)
                fetched.unlink()
        return path

    def _upload(self, path: Path, name: str, made_from: str) -> None:
        metadata = {_MADE_FROM: made_from} | ({_TRAINED: "true"} if self._is_trained else {})
        self._s3.upload_file(
            str(path),
            self._job.bucket,
            self._job.prefix + name,
            ExtraArgs={"Metadata": metadata},
            Config=TransferConfig(multipart_chunksize=64 << 20),
        )
        path.unlink()
        print(f"{name}: uploaded")
