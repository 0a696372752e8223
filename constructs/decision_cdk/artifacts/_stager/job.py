"""What to stage, as `ModelArtifact` describes it in `$JOB`."""

import json
from dataclasses import dataclass
from typing import Self


class StagingError(Exception):
    """A failure whose message is written for the person who deploys."""


@dataclass(frozen=True, kw_only=True)
class File:
    name: str
    path: str
    sha256: str | None = None
    version_id: str | None = None
    member: str | None = None


@dataclass(frozen=True, kw_only=True)
class StagingJob:
    origin: dict[str, str]
    files: list[File]
    bucket: str
    prefix: str
    pack: bool
    gguf_file: str | None
    projector_file: str | None = None
    trained: bool = False
    """Whether the model was declared as one that `decisions train` made."""
    ranker: bool = False
    """Whether the model is a cross-encoder that this library converts, or has checked."""
    card: str | None = None
    """The checksum of the questions and figures that a published file gives for the model."""

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"files": [File(**file) for file in fields["files"]]})
