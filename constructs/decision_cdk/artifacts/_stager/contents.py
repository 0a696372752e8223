"""Checks that a file is what it is said to be."""

import hashlib
import posixpath
import struct
import tarfile
import zlib
from pathlib import Path
from typing import IO

from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_core.provisioning.sealed import checksum_of

from .job import File, StagingError, StagingJob

ARCHIVE_NAME = "model.tar.gz"
# The key that `decisions train` adds to a GGUF's header, between its length and its value's type.
_TRAINED_KEY = struct.pack("<Q20sI", 20, b"decisions.classifier", 8)
_RANK_POOLING = struct.pack("<Q17sII", 17, b"bert.pooling_type", 4, 4)
_LONGEST_HEADER = 256 * 1024 * 1024


def why_not_gguf(file: IO[bytes]) -> str | None:
    """Why it is not a GGUF, worded to follow the file's name. None if it is one."""
    start = file.read(24)
    if start.startswith(b"GGUF"):
        return None
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the weights; fetch them with `git lfs pull`"
    return f"is not a GGUF file (it starts with {start!r}); convert the model with llama.cpp"


def verify(file: File, path: Path, job: StagingJob) -> bool:
    """Returns whether it holds a trained model."""
    marks: set[bytes] = set()
    # Check the kind of file first, because that error says more than a checksum mismatch.
    if file.name == ARCHIVE_NAME:
        marks = _verify_archive(file, path, job.gguf_file, job.projector_file)
    elif job.gguf_file:  # a model to fine-tune has none
        with path.open("rb") as content:
            if reason := why_not_gguf(content):
                raise StagingError(f"{file.path} {reason}")
            marks = _marks_in(content)
    # A job that joins two models has no origin, and each was checked when it was staged.
    if _RANK_POOLING in marks and job.origin and not job.ranker:
        raise StagingError(
            f"{file.path} is a cross-encoder's GGUF, and published ones lack the pooler and score "
            "wrongly; name its original model.safetensors on Hugging Face, or its folder on "
            "your disk"
        )
    with path.open("rb") as content:
        actual = hashlib.file_digest(content, "sha256").hexdigest()
    if file.sha256 not in (None, actual):
        raise StagingError(
            f"checksum mismatch: {file.path} has SHA-256 {actual}, but the model says "
            f"{file.sha256}; correct sha256 if this is the file you mean"
        )
    if job.card and file.name == job.gguf_file and job.card != _card_checksum(path):
        raise StagingError(
            f"{file.path} does not have the questions and figures that its published file gives; "
            "restore that file, or run `decisions publish` again"
        )
    print(f"{file.name}: {path.stat().st_size} bytes, SHA-256 {actual}")
    return _TRAINED_KEY in marks


def _card_checksum(path: Path) -> str | None:
    try:
        classifier = read_model_file(path).classifier
    except StartupError:
        return None
    return checksum_of(classifier.to_card()) if classifier else None


def _marks_in(gguf: IO[bytes]) -> set[bytes]:
    header = gguf.read(_LONGEST_HEADER)
    return {mark for mark in (_TRAINED_KEY, _RANK_POOLING) if mark in header}


def _verify_archive(
    file: File, path: Path, gguf_file: str | None, projector: str | None
) -> set[bytes]:
    faults, marks = {}, {}
    try:
        with tarfile.open(path, "r:gz") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    name = posixpath.normpath(member.name)
                    faults[name], marks[name] = why_not_gguf(content), _marks_in(content)
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise StagingError(f"{file.path} is not a complete .tar.gz archive: {error}") from error

    names = sorted(name for name in faults if name.endswith(".gguf"))
    # Left to itself, AWS's container takes any *.gguf of the top two levels, even a later shard.
    is_obvious = len(names) == 1 and names[0].count("/") < 2
    served = gguf_file or (names[0] if is_obvious else "")
    if served not in faults:
        fix = f"set gguf_file to one of {names}" if names else "it holds no .gguf file"
        raise StagingError(f"cannot find {gguf_file or 'the model'} in {file.path}: {fix}")
    if projector and projector not in faults:
        raise StagingError(
            f"cannot find {projector} in {file.path}: set projector to one of {names}"
        )
    for name in filter(None, (served, projector)):
        if faults[name]:
            raise StagingError(f"{name} in {file.path} {faults[name]}")
    return marks[served]
