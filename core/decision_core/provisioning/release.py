"""The release file: what one build made, and where it is kept. Later releases must read it."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from decision_core.provisioning.sealed import Bucket, Damaged, KeyArn, SealedFile, Sha256, Text

#: Keys of a resource's metadata in a template, for `decisions release` and `decisions doctor`.
BUILT_KEY, HOSTED_KEY = "DecisionBuild", "DecisionRelease"
MODELS_FOLDER = "decision-endpoints/models"
#: Of the parameter that guards autoscaling. CloudFormation's refusal shows little else.
LOCK_NAME = "first-deploy-with-scaling-paused-then-make-this-change"

Digest = Annotated[str, r"sha256:[0-9a-f]{64}", "sha256: and 64 hex digits"]
Key = Annotated[str, rf"{MODELS_FOLDER}/[0-9a-f-]+/(model\.tar\.gz)?", "a staged model's key"]
Region = Annotated[str, r"[a-z]+(-[a-z]+)+-\d+", "a region's name"]
Repository = Annotated[
    str, r"\d{12}\.dkr\.ecr\.[a-z0-9-]+\.[a-z0-9.-]+/[a-z0-9._/-]+", "a private repository's URI"
]


@dataclass(frozen=True, kw_only=True)
class ImageFacts:
    digest: Digest
    base_digest: Digest | None
    """The digest of the container that the image was built on."""
    container: Literal["runtime", "llama-cpp", "strands-decider"]
    accelerator: Literal["cpu", "cuda"]
    architecture: Literal["x86_64", "arm64"]
    cuda_architectures: list[int]
    """Empty unless the engine was compiled for some GPUs only."""
    settings: list[Text] | None
    """The variables that its runtime reads. None for an image that this library did not build."""


@dataclass(frozen=True, kw_only=True)
class StoredFile:
    name: Text
    size_bytes: int


@dataclass(frozen=True, kw_only=True)
class WeightsFacts:
    key: Key
    """A folder, or an archive."""
    objects: list[StoredFile]

    @property
    def folder(self) -> str:
        return self.key[: self.key.rindex("/") + 1]


@dataclass(frozen=True, kw_only=True)
class CheckedFile:
    name: Text
    sha256: Sha256


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    source: Text
    revision: Text | None
    kind: Literal["instruct", "native", "trained", "ranker", "strands", "unread"]
    """Unread: a GGUF whose header only the container sees."""
    licence: Text | None
    commercial: bool
    size_bytes: int | None
    gguf_file: Text | None
    projector_file: Text | None
    checksums: list[CheckedFile]
    """What the staging build verified."""
    title: Text | None
    context_tokens: int | None
    decision_type: Text | None
    encoder: Text | None
    questions: Text | None
    trained: dict[str, Any] | None = None
    """A trained model's `Card`, if the build could read it. Format 1 has none."""


@dataclass(frozen=True, kw_only=True)
class Place:
    """SageMaker reads an image and weights only from its own region."""

    region: Region
    repository: Repository
    bucket: Bucket
    key_arn: KeyArn | None
    """What the weights are encrypted with."""

    @property
    def registry(self) -> str:
        return self.repository.partition(".")[0]

    @property
    def repository_name(self) -> str:
        return self.repository.partition("/")[2]


@dataclass(frozen=True, kw_only=True)
class ReleaseFile(SealedFile):
    kind_of_file, latest, command = "release", 2, "decisions release"

    models: list[ModelFacts]
    """The model, and then any fallback."""
    instance_type: Text | None
    """The instance type that it was built for."""
    image: ImageFacts
    weights: WeightsFacts
    places: list[Place]

    @property
    def version(self) -> int:
        """A file that is read keeps its own, so that the template that hosts it stays the same."""
        return self.latest if any(model.trained for model in self.models) else 1

    def _check(self) -> None:
        regions = [place.region for place in self.places]
        for field, holds in {
            "models": 1 <= len(self.models) <= 2,
            "weights.objects": bool(self.weights.objects),
            "places": 1 <= len(regions) == len(set(regions)),
        }.items():
            if not holds:
                raise Damaged(f"has too few or too many entries in {field}")

    @property
    def id(self) -> str:
        """The same for every copy, wherever it is kept."""
        return hashlib.sha256(f"{self.image.digest} {self.weights.key}".encode()).hexdigest()[:12]

    def place_in(self, region: str) -> Place | None:
        return next((place for place in self.places if place.region == region), None)
