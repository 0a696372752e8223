"""The file of `decisions publish`: what a model is, and where. Later releases must read it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from decision_core.provisioning.sealed import Bucket, Damaged, KeyArn, SealedFile, Sha256, Text

#: Only letters that are safe in an IAM policy, a template and a URI.
FOLDER = r"([A-Za-z0-9_=+@-][A-Za-z0-9._=+@-]*/)*"
Folder = Annotated[str, FOLDER, "a folder's key"]
Name = Annotated[str, r"[A-Za-z0-9][A-Za-z0-9._-]*\.gguf", "a GGUF's name"]


@dataclass(frozen=True, kw_only=True)
class PublishedFile:
    name: Name
    size_bytes: int
    sha256: Sha256


@dataclass(frozen=True, kw_only=True)
class PublishedModel(SealedFile):
    kind_of_file, latest, command = "model", 1, "decisions publish"

    kind: Literal["instruct", "native", "trained", "ranker"]
    decision_type: Text | None
    licence: Text | None
    bucket: Bucket
    folder: Folder
    key_arn: KeyArn | None
    """What the objects are encrypted with."""
    weights: list[PublishedFile]
    """One, or each shard in order."""
    projector: PublishedFile | None
    trained: dict[str, Any] | None = None
    """A trained model's `Card`."""

    @property
    def files(self) -> list[PublishedFile]:
        return [*self.weights, *([self.projector] if self.projector else [])]

    def key_of(self, file: PublishedFile) -> str:
        return f"{self.folder}{file.sha256}/{file.name}"

    @property
    def uri(self) -> str:
        return f"s3://{self.bucket}/{self.key_of(self.weights[0])}"

    def _check(self) -> None:
        if not self.weights:
            raise Damaged("has no entry in weights")
        if (self.kind == "trained") != bool(self.trained):
            raise Damaged("must have the field trained exactly if that is its kind")


def is_published(path: str) -> bool:
    """Whether it is meant as such a file, sound or not. A release's name ends in .json too."""
    if not path.lower().endswith(".json"):
        return False
    try:
        with Path(path).expanduser().open("rb") as file:
            return b'"release_format"' not in file.read(1 << 20).replace(b"\0", b"")
    except OSError:
        return path.lower().endswith(".model.json")


def safe_name(name: str) -> str:
    """A GGUF's name that is safe in S3 keys, templates and the shell script of AWS's container."""
    safe = re.sub(r"[^A-Za-z0-9._-]+", "_", name[: -len(".gguf")]).replace("-OF-", "-of-")
    return f"{safe}.gguf" if safe[:1].isalnum() else f"model{safe}.gguf"
