"""Where a model's files come from, and what the staging build needs to read them there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast
from urllib.parse import quote

from aws_cdk import Annotations, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_s3_assets as s3_assets
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.keys import key_statements, secret_id, secret_statements
from decision_cdk._deploy.packaging import sources_folder
from decision_cdk._validation import is_known
from decision_core.provisioning.bert import Gguf
from decision_core.provisioning.published import PublishedModel
from decision_core.provisioning.sealed import checksum_of

PUBLIC_HUB = "https://huggingface.co"
_HUB_IN_CHINA = "decision-endpoints:hub-in-china"


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    name: str
    """What it is called once staged."""
    path: str
    """Where it is at its origin."""
    sha256: str | None
    version_id: str | None = None
    member: str | None = None
    """Its path in the archive at `path`."""


class Access(NamedTuple):
    """How the staging build reads the files."""

    settings: dict[str, str]
    """The `origin` of the staging job."""
    paths: list[str]
    """What the build asks the origin for, file by file."""
    statements: list[iam.PolicyStatement]


class Origin:
    def identity(self) -> list[str | None]:
        """What tells this origin from another. It holds no local path."""
        return []

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class HubOrigin(Origin):
    hub_url: str
    repository: str
    revision: str
    token: secretsmanager.ISecret | None

    def identity(self) -> list[str | None]:
        secret = None if self.token is None else self.token.secret_arn
        return [self.hub_url, self.repository, self.revision, secret]

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        hub, token = _effective_hub(scope, self.hub_url, self.token)
        url = f"{hub}/{self.repository}/resolve/{self.revision}/"
        return _hub_access({"url": url}, token, files)


@dataclass(frozen=True, kw_only=True)
class CrossEncoderOrigin(HubOrigin):
    """Its one "file" is the GGUF that the build makes from the repository's original files."""

    weights_sha256: str

    def identity(self) -> list[str | None]:
        return [*super().identity(), self.weights_sha256]

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        access = super().bind(scope, files)
        return access._replace(settings=access.settings | {"weights_sha256": self.weights_sha256})


@dataclass(frozen=True, kw_only=True)
class CheckpointOrigin(Origin):
    """Its "files" are whole repositories, each at a commit, which become folders."""

    hub_url: str
    token: secretsmanager.ISecret | None

    def identity(self) -> list[str | None]:
        return [self.hub_url, None if self.token is None else self.token.secret_arn]

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        hub, token = _effective_hub(scope, self.hub_url, self.token)
        return _hub_access({"hub": hub}, token, files)


@dataclass(frozen=True, kw_only=True)
class BucketOrigin(Origin):
    bucket: s3.IBucket

    def identity(self) -> list[str | None]:
        return [self.bucket.bucket_name]

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        return _bucket_access(self.bucket, [file.path for file in files])


@dataclass(frozen=True, kw_only=True)
class PublishedOrigin(Origin):
    published: PublishedModel = field(hash=False)

    @property
    def card_checksum(self) -> str | None:
        """Of what the file says of a trained model, which staging compares with the weights."""
        return checksum_of(card) if (card := self.published.trained) else None

    def identity(self) -> list[str | None]:
        return [self.published.bucket, self.published.key_arn]

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        bucket, keys = self.published.bucket, [file.path for file in files]
        arns = [f"arn:{Stack.of(scope).partition}:s3:::{bucket}/{key}" for key in keys]
        statements = [iam.PolicyStatement(actions=["s3:GetObject"], resources=arns)]
        if key_arn := self.published.key_arn:
            statements.append(iam.PolicyStatement(actions=["kms:Decrypt"], resources=[key_arn]))
        return Access({"bucket": bucket}, keys, statements)


@dataclass(frozen=True)
class DiskOrigin(Origin):
    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        assets = [
            cast(s3_assets.Asset | None, scope.node.try_find_child(f"File{number}"))
            or s3_assets.Asset(scope, f"File{number}", path=file.path, asset_hash=file.sha256)
            for number, file in enumerate(files, start=1)
        ]
        return _bucket_access(assets[0].bucket, [asset.s3_object_key for asset in assets])


@dataclass(frozen=True, kw_only=True)
class FolderOrigin(DiskOrigin):
    """A cross-encoder's original files on this machine. The asset is the GGUF made from them."""

    gguf: Gguf = field(compare=False)

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        [file] = files
        if not (target := sources_folder(scope) / f"{file.sha256}.gguf").exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            self.gguf.write(target)
        return super().bind(scope, [replace(file, path=str(target))])


@dataclass(frozen=True, kw_only=True)
class StagedOrigin(Origin):
    """Files that other builds have staged. Each path is an S3 URI, which waits for its build."""

    grant_read: Callable[[iam.IGrantable], object]

    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        return Access(settings={}, paths=[file.path for file in files], statements=[])


def _effective_hub(
    scope: Construct, hub_url: str, token: secretsmanager.ISecret | None
) -> tuple[str, secretsmanager.ISecret | None]:
    """The hub and the token to use under the stack's settings. A model's own mirror wins."""
    settings = BuildManager.of(scope).settings
    if hub_url != PUBLIC_HUB:
        return hub_url, token
    region = Stack.of(scope).region
    is_in_china = is_known(region) and region.startswith("cn-")
    if settings.hub_url is not None:
        if is_in_china:  # The mirror may have been named after the warning was given.
            Annotations.of(scope).acknowledge_warning(_HUB_IN_CHINA)
        # The model's token is for the public hub, and is not shown to another host.
        return settings.hub_url.rstrip("/"), settings.hub_token
    if is_in_china:
        Annotations.of(scope).add_warning_v2(
            _HUB_IN_CHINA,
            f"Builds in {region} usually cannot reach huggingface.co. Pass "
            "builds=BuildSettings(hub_url=...), or use Model.from_s3.",
        )
    return hub_url, token or settings.hub_token


def _hub_access(
    settings: dict[str, str], token: secretsmanager.ISecret | None, files: Sequence[ModelFile]
) -> Access:
    if token is not None:
        settings = settings | {"token_secret": secret_id(token)}
    paths = [quote(file.path) for file in files]
    return Access(settings=settings, paths=paths, statements=secret_statements(token))


def _bucket_access(bucket: s3.IBucket, keys: list[str]) -> Access:
    read = iam.PolicyStatement(
        actions=["s3:GetObject", "s3:GetObjectVersion"],
        resources=[bucket.arn_for_objects(key) for key in keys],
    )
    decrypt = key_statements(bucket.encryption_key, "kms:Decrypt")
    return Access({"bucket": bucket.bucket_name}, keys, [read, *decrypt])
