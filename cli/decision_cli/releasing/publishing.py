"""Describes a local GGUF, and puts its files in S3 under their checksums."""

import base64
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from boto3.s3.transfer import TransferConfig

from decision_client import AccessDeniedError, ConfigurationError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.errors import StartupError
from decision_core.model_file import ModelFile, read_model_file, shards_of
from decision_core.provisioning.published import FOLDER, PublishedFile, PublishedModel, safe_name
from decision_lab.errors import BadInputError
from decision_lab.files.io import reading
from decision_lab.progress import log, progress_bar

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_PART_BYTES = 16 << 20
_LATER_SHARD = re.compile(r"-(?!00001)\d{5}(-of-\d{5}\.gguf)$", re.IGNORECASE)


@dataclass(frozen=True)
class LocalFile:
    path: Path
    described: PublishedFile
    s3_checksum: str
    """The SHA-256 as S3 reports it, which for an upload in parts is that of the parts' own."""

    @classmethod
    def read(cls, path: Path) -> Self:
        whole, parts, size = hashlib.sha256(), [], 0
        with reading(path), path.open("rb") as file:
            while block := file.read(_PART_BYTES):
                whole.update(block)
                parts.append(hashlib.sha256(block).digest())
                size += len(block)
        digest = whole.digest() if size < _PART_BYTES else hashlib.sha256(b"".join(parts)).digest()
        described = PublishedFile(
            name=safe_name(path.name), size_bytes=size, sha256=whole.hexdigest()
        )
        return cls(path, described, base64.b64encode(digest).decode())


def describe_model(
    path: Path, projector: Path | None, place: S3Path
) -> tuple[PublishedModel, list[LocalFile]]:
    """Refuses what could not be deployed, before anything is uploaded."""
    folder = (place / "").key
    if place.key.lower().endswith(".gguf") or not re.fullmatch(FOLDER, folder):
        raise ConfigurationError(
            f"{place} must be a bucket or a folder, in letters, digits and . _ - = + @; "
            "each file goes under its checksum there"
        )
    if _LATER_SHARD.search(path.name):
        first = _LATER_SHARD.sub(r"-00001\1", path.name)
        raise BadInputError(f"{path} is not the first shard; name {first}")
    model = _header(path)
    kind = _kind(model)
    if projector and _header(projector).metadata.get("general.architecture") != "clip":
        raise BadInputError(f"--projector ({projector}) is not an mmproj file")
    weights = list(map(LocalFile.read, shards_of(path)))
    projectors = [LocalFile.read(projector)] if projector else []
    card = model.classifier
    licence = card.encoder.licence if card else model.metadata.get("general.license")
    fields = {
        "kind": kind,
        "decision_type": model.decision_type,
        "licence": re.sub(r"[{}\x00-\x1f]", " ", str(licence))[:250] if licence else None,
        "bucket": place.bucket,
        "folder": folder,
        "key_arn": None,
        "weights": [vars(each.described) for each in weights],
        "projector": vars(projectors[0].described) if projectors else None,
        "trained": card.to_card() if card else None,
    }
    try:
        return PublishedModel.of(fields), [*weights, *projectors]
    except ValueError as error:
        raise BadInputError(
            f"the model's file would be refused: it {error}".split(";")[0]
        ) from None


def _header(path: Path) -> ModelFile:
    if path.suffix.lower() != ".gguf":
        raise BadInputError(f"{path} does not end in .gguf; name a GGUF file")
    try:
        return read_model_file(path)
    except StartupError as error:
        raise BadInputError(str(error)) from error


def _kind(model: ModelFile) -> str:
    if model.classifier or model.decision_type:
        return "trained" if model.classifier else "native"
    if model.lacks_pooler:
        raise BadInputError(
            f"{model.path} is a ranker that would score wrongly, because it is not BERT or its "
            "converter dropped the pooler; deploy a BERT cross-encoder's original files"
        )
    if not model.is_ranker and model.metadata.get("general.architecture") in ("bert", "clip"):
        raise BadInputError(f"{model.path} is an encoder or a projector, which decides nothing")
    return "ranker" if model.is_ranker else "instruct"


def upload(published: PublishedModel, files: list[LocalFile], s3: "S3Client") -> PublishedModel:
    """Uploads what is missing, and verifies every object. Returns the model with its KMS key."""
    keys = set()
    for file in files:
        place = S3Path(published.bucket, published.key_of(file.described))
        if is_there := _exists(s3, place):
            log.info(f"{file.path.name} is there already.")
        else:
            _put(s3, place, file)
        with _needing("s3:GetObject", place):
            head = s3.head_object(Bucket=place.bucket, Key=place.key, ChecksumMode="ENABLED")
            is_same = head["ContentLength"] == file.described.size_bytes and (
                head.get("ChecksumSHA256", "").partition("-")[0] == file.s3_checksum
                # Another program may have put it there in other parts, or with another checksum.
                or _sha256_of(s3, place) == file.described.sha256
            )
        if not is_same:
            cause = "was left as it is" if is_there else f"{file.path} changed during the upload"
            raise ConfigurationError(
                f"{place} holds other bytes than its checksum says, and {cause}; delete the "
                "object, or publish to another folder"
            )
        keys.add(head.get("SSEKMSKeyId"))
    if len(keys := keys - {None}) > 1:
        raise ConfigurationError("the model's objects have several KMS keys; use another folder")
    return replace(published, key_arn=next(iter(keys), None))


def _exists(s3: "S3Client", place: S3Path) -> bool:
    """By a listing: without that right, S3 answers HeadObject for a missing key with a bare 403."""
    with _needing("s3:ListBucket", S3Path(place.bucket, "")):
        listed = s3.list_objects_v2(Bucket=place.bucket, Prefix=place.key, MaxKeys=1)
    return any(each["Key"] == place.key for each in listed.get("Contents", ()))


def _put(s3: "S3Client", place: S3Path, file: LocalFile) -> None:
    config = TransferConfig(multipart_threshold=_PART_BYTES, multipart_chunksize=_PART_BYTES)
    checked: Any = {"ChecksumAlgorithm": "SHA256"}
    with (
        progress_bar(f"Uploading {file.path.name}", file.described.size_bytes, "B") as progress,
        reading(file.path),
        file.path.open("rb") as content,
        _needing("s3:PutObject", place),
    ):
        s3.upload_fileobj(content, place.bucket, place.key, checked, progress.update, config)


def _sha256_of(s3: "S3Client", place: S3Path) -> str:
    digest = hashlib.sha256()
    for block in s3.get_object(Bucket=place.bucket, Key=place.key)["Body"].iter_chunks(1 << 20):
        digest.update(block)
    return digest.hexdigest()


@contextmanager
def _needing(action: str, place: S3Path) -> Iterator[None]:
    try:
        with aws_errors(str(place)):
            yield
    except AccessDeniedError as error:
        if error.code == "no_credentials" or error.code.startswith(("Expired", "Invalid")):
            raise
        rights = "kms:GenerateDataKey and kms:Decrypt"
        key = "" if action == "s3:ListBucket" else f", and {rights} if the bucket has a KMS key"
        raise ConfigurationError(f"{error}; this needs {action} there{key}") from error
