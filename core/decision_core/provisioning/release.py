"""The release file: what one build made, and where it is kept. Later releases must read it."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from decision_core.unique_keys import RepeatedKey, unique_keys

VERSION = 1
#: Keys of a resource's metadata in a template, for `decisions release` and `decisions doctor`.
BUILT_KEY, HOSTED_KEY = "DecisionBuild", "DecisionRelease"
MODELS_FOLDER = "decision-endpoints/models"
#: Of the parameter that guards autoscaling. CloudFormation's refusal shows little else.
LOCK_NAME = "first-deploy-with-scaling-paused-then-make-this-change"

_MAX_BYTES = 1024 * 1024
_AGAIN = "restore the file, or run `decisions release` again"

# CloudFormation or the CDK would read braces as a reference, and IAM reads * and ? as wildcards.
Text = Annotated[str, r"[^{}\x00-\x1f]{1,1024}", "plain text without braces"]
Digest = Annotated[str, r"sha256:[0-9a-f]{64}", "sha256: and 64 hex digits"]
Sha256 = Annotated[str, r"[0-9a-f]{64}", "64 hex digits"]
Key = Annotated[str, rf"{MODELS_FOLDER}/[0-9a-f-]+/(model\.tar\.gz)?", "a staged model's key"]
Region = Annotated[str, r"[a-z]+(-[a-z]+)+-\d+", "a region's name"]
Bucket = Annotated[str, r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name"]
KeyArn = Annotated[str, r"arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+", "a key's ARN"]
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
class ReleaseFile:
    """Each way to make one raises a ValueError that names the field."""

    models: list[ModelFacts]
    """The model, and then any fallback."""
    instance_type: Text | None
    """The instance type that it was built for."""
    image: ImageFacts
    weights: WeightsFacts
    places: list[Place]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise ValueError(f"cannot be read ({error.strerror})") from None
        if len(content) > _MAX_BYTES:
            raise ValueError("is over 1 MiB, so it is not a release file")
        return cls.parse(content)

    @classmethod
    def parse(cls, content: str | bytes) -> Self:
        try:
            stored = json.loads(content, object_pairs_hook=unique_keys)
        except RepeatedKey as error:
            raise ValueError(f"has the field {error.key} twice; {_AGAIN}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"is not JSON ({error}); {_AGAIN}") from None
        if not isinstance(stored, dict) or "release_format" not in stored:
            raise ValueError("has no field release_format; `decisions release` writes such a file")
        version, seal = _value(int, stored.pop("release_format"), "release_format"), None
        if version > VERSION:
            raise ValueError(
                f"has release_format {version}, and this library reads up to {VERSION}; upgrade it"
            )
        if version < 1 or not isinstance(seal := stored.pop("seal", None), str):
            field = "release_format" if version < 1 else "seal"
            raise ValueError(f"has no valid field {field}; {_AGAIN}")
        release = cls.of(stored)
        _check_seal(stored, seal)
        return release

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        release: Self = _value(cls, fields, "")
        regions = [place.region for place in release.places]
        for field, holds in {
            "models": 1 <= len(release.models) <= 2,
            "weights.objects": bool(release.weights.objects),
            "places": 1 <= len(regions) == len(set(regions)),
        }.items():
            if not holds:
                raise ValueError(f"has too few or too many entries in {field}; {_AGAIN}")
        return release

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"release_format": VERSION, **fields, "seal": " ".join(_checksums(fields).values())}

    @property
    def id(self) -> str:
        """The same for every copy, wherever it is kept."""
        return hashlib.sha256(f"{self.image.digest} {self.weights.key}".encode()).hexdigest()[:12]

    def place_in(self, region: str) -> Place | None:
        return next((place for place in self.places if place.region == region), None)


def _value(kind: Any, value: object, field: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None else _value(parts[0], value, field)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, f"{field}." if field else "")
    if origin is list and isinstance(value, list):
        return [_value(parts[0], item, f"{field}[{index}]") for index, item in enumerate(value)]
    if origin is Annotated:
        holds, wanted = isinstance(value, str) and bool(re.fullmatch(parts[1], value)), parts[2]
    elif origin is Literal:
        holds, wanted = value in parts, f"one of {', '.join(parts)}"
    elif kind is int:
        holds, wanted = type(value) is int and 0 <= value < 2**53, "a whole number"
    elif kind is bool:
        holds, wanted = isinstance(value, bool), "true or false"
    else:
        holds, wanted = False, "a list" if origin is list else "an object"
    if not holds:
        raise ValueError(f"has {json.dumps(value)[:80]} in {field}, which takes {wanted}; {_AGAIN}")
    return value


def _record(kind: type, value: dict[str, Any], prefix: str) -> object:
    hints = get_type_hints(kind, include_extras=True)
    for name in sorted(hints.keys() ^ value.keys()):
        fault = "lacks the field" if name in hints else "has the unknown field"
        raise ValueError(f"{fault} {prefix}{name[:80]!a}; {_AGAIN}".replace("'", "", 2))
    return kind(**{name: _value(hint, value[name], prefix + name) for name, hint in hints.items()})


def _check_seal(fields: dict[str, Any], seal: str) -> None:
    """Detects an accidental edit. The seal is a checksum, and not a signature."""
    checksums, sealed = _checksums(fields), set(seal.split())
    if changed := [field for field, checksum in checksums.items() if checksum not in sealed]:
        named = ", ".join(changed[:3]) if len(changed) < len(checksums) else "seal"
        raise ValueError(
            f"was changed in {named} after it was written, and so may not describe what was "
            f"built; {_AGAIN}"
        )


def _checksums(fields: dict[str, Any]) -> dict[str, str]:
    """A short checksum of each field, so that a changed one can be named."""
    return {
        field: hashlib.sha256(json.dumps([field, value]).encode()).hexdigest()[:6]
        for field, value in _leaves(fields, "")
    }


def _leaves(value: object, field: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{field}.{name}" if field else name)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield field, len(value)
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{field}[{index}]")
    else:
        yield field, value
