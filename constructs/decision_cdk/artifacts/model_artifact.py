"""A model's files, verified and staged in S3 under a key that follows from their content."""

import json
import re
from dataclasses import dataclass
from functools import partial
from typing import Self

from aws_cdk import Annotations, CfnParameter, Stack
from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._deploy.build import Build, BuildProps, Built
from decision_cdk._deploy.build_manager import BuildManager
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.lazy import lazy_text
from decision_cdk._deploy.providers import ArtifactProvider
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._nag import acknowledge_wildcards
from decision_cdk._props import takes_props
from decision_cdk._validation import Problems, is_known
from decision_cdk.artifacts._origins import Access, BucketOrigin, PublishedOrigin, StagedOrigin
from decision_cdk.artifacts._stager.contents import ARCHIVE_NAME
from decision_cdk.artifacts.bucket import ArtifactBucket, grant_key_of, grant_models
from decision_cdk.artifacts.model import Model, catalogue_name
from decision_core.provisioning import bert, sealed
from decision_core.provisioning.release import MODELS_FOLDER

_SHARED_ID = "DecisionWeights"
_GB = 10**9
# CodeBuild's disks hold 64 and 128 GB; the rest is left to the build image.
_SMALL_DISK = 50 * _GB
_MEDIUM_DISK = 110 * _GB
# The job is one of CodeBuild's variables, which together may have about 5,500 characters.
_MAX_JOB_LENGTH = 5000
# With these, staging compares a published file with its weights.
_HEADER_READER = [
    f"decision_core.{name}"
    for name in ("classifier", "errors", "model_file", "questions", "shown", "unique_keys")
]


@dataclass(frozen=True, kw_only=True)
class ModelArtifactProps(BuildProps):
    model: Model = Model.QWEN3_5_4B
    """The weights to stage. Default: `Model.QWEN3_5_4B`."""
    bucket: s3.IBucket | None = None
    """Your bucket, which is never emptied. Default: the stack's `ArtifactBucket`."""
    archive: bool = False
    """Packs the files into `model.tar.gz`. Default: uncompressed, which loads faster."""
    compute_type: codebuild.ComputeType | None = None
    """The size of the build's machine. Default: SMALL, or MEDIUM if the model may need its disk."""


class ModelArtifact(Built):
    """Verifies a model and stages it in S3. `ModelArtifactProps` describes its keywords."""

    @classmethod
    def shared(
        cls,
        scope: Construct,
        *,
        model: Model = Model.QWEN3_5_4B,
        bucket: s3.IBucket | None = None,
        archive: bool = False,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> Self:
        """The stack's one artifact for these inputs."""
        _check_props(model, archive)
        ArtifactProvider.shared(scope, log_retention, builds)
        target = bucket or ArtifactBucket.shared(scope)
        inputs = fingerprint(
            scope,
            _content_key(scope, model, archive),
            [model.source, model.gguf_file, *model.origin.identity()],
            target.bucket_name,
        )
        create = partial(cls, model=model, bucket=target, archive=archive)
        return once_per_stack(scope, f"{_SHARED_ID}{inputs}", create)

    @takes_props(ModelArtifactProps)
    def __init__(self, scope: Construct, construct_id: str, props: ModelArtifactProps) -> None:
        super().__init__(scope, construct_id)
        model, archive = props.model, props.archive
        _check_props(model, archive)
        BuildManager.of(self, props.builds)
        self.model, self._props = model, props
        self.bucket = props.bucket or ArtifactBucket.shared(self)
        self.is_archive = archive or model.is_archive
        self._packs = archive and not model.is_archive
        self._key = _content_key(self, model, archive)
        self._warn_if_unpinned()
        self._add_build()
        key = lazy_text(lambda: self._staged.get_att_string("ContentKey"))
        folder = f"s3://{self.bucket.bucket_name}/{MODELS_FOLDER}/{key}/"
        self.s3_uri = folder + ARCHIVE_NAME if self.is_archive else folder

    def _new_build(self) -> Build:
        key, prefix = self._key, f"{MODELS_FOLDER}/{self._key}/"
        access = self.model.origin.bind(self, self.model.files)
        job = self._job(prefix, access)
        self._check(job)
        chosen = _chosen_at_deploy(self, self.model)
        compute_type = self._props.compute_type or self._default_compute_type()
        create = partial(
            Build,
            description="Verifies model weights and stages them in S3",
            script=f"{__package__}._stager",
            packages=[bert.__name__, sealed.__name__, *_HEADER_READER],
            script_needs=[],
            compute_type=compute_type,
            props=self._props,
        )
        # Shared artifacts get a new id with each model. They use one build, so its role stays.
        if isinstance(self.node.scope, Stack) and self.node.id.startswith(_SHARED_ID):
            build, holder = Build.shared(self, "DecisionStaging", create), Construct(self, "Build")
            own = f"{MODELS_FOLDER}/*"
            if compute_type is not codebuild.ComputeType.SMALL:
                build.resize(compute_type)
        else:
            build = holder = create(self, "Build")
            own = f"{MODELS_FOLDER}/{key}-*" if chosen else f"{prefix}*"
        own_objects = self.bucket.arn_for_objects(own)
        build.policy.add_statements(*access.statements, *self._write_access(own_objects))
        if isinstance(self.model.origin, StagedOrigin):
            self.model.origin.grant_read(build.policy)
        grant_key_of(self.bucket, build.policy, "kms:Decrypt", "kms:GenerateDataKey")
        acknowledge_wildcards(build.policy, [own_objects], "The build writes a model's files.")
        # A new job is a new resource, and the old one stays until the update has succeeded.
        # So a rollback has nothing to stage.
        self._staged = build.run(
            f"Staged{fingerprint(self, job)}",
            resource_type="Custom::StagedModel",
            properties={"Job": job, "ContentKey": key, **chosen},
            scope=holder,
        )
        if isinstance(self.bucket, ArtifactBucket):
            self.bucket.empty_after(self._staged)
        return build

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow reading every model in the bucket, because during an update two are in use."""
        return grant_models(self.bucket, grantee)

    def _job(self, prefix: str, access: Access) -> str:
        """The input of `_stager`, which `_stager.job` reads."""
        files = [
            vars(file) | {"path": path}
            for file, path in zip(self.model.files, access.paths, strict=True)
        ]
        job = {
            "origin": access.settings,
            "files": [{name: value for name, value in file.items() if value} for file in files],
            "bucket": self.bucket.bucket_name,
            "prefix": prefix,
            "pack": self._packs,
            "gguf_file": self.model.gguf_file,
        }
        if self.model.projector_file:
            job["projector_file"] = self.model.projector_file
        if self.model.is_trained and not isinstance(self.model.origin, StagedOrigin):
            job["trained"] = True
        if self.model.is_ranker:
            job["ranker"] = True
        if card := _card_checksum(self.model):
            job["card"] = card
        return json.dumps(job, separators=(",", ":"))

    def _write_access(self, own_objects: str) -> list[iam.PolicyStatement]:
        return [
            iam.PolicyStatement(
                actions=["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject"],
                resources=[own_objects],
            ),
            iam.PolicyStatement(actions=["s3:ListBucket"], resources=[self.bucket.bucket_arn]),
        ]

    def _default_compute_type(self) -> codebuild.ComputeType:
        size = self.model.size_bytes
        if size is not None and size * (2 if self._packs else 1) <= _SMALL_DISK:
            return codebuild.ComputeType.SMALL
        return codebuild.ComputeType.MEDIUM

    def _check(self, job: str) -> None:
        problems = Problems()
        problems.check_bucket_region(self, "bucket", self.bucket)
        # The disk holds one file at a time, beside the archive if one is being made.
        size = self.model.size_bytes or 0
        is_joined = isinstance(self.model.origin, StagedOrigin)
        has_equal_shards = self.model.gguf_file and not (self.model.projector_file or is_joined)
        largest = size // len(self.model.files) if has_equal_shards else size
        disk = largest + (size if self._packs else 0)
        if self._props.compute_type is None and disk > _MEDIUM_DISK:
            problems.add(
                f"model ({self.model.source}) needs {disk // _GB} GB of disk to stage, and the "
                f"build has {_MEDIUM_DISK // _GB}; split the GGUF, leave archive off, or make a "
                "ModelArtifact with compute_type=ComputeType.X_LARGE"
            )
        if len(job) > _MAX_JOB_LENGTH:
            problems.add(
                f"model ({self.model.source}) has {len(self.model.files)} files, too many to "
                "list in CodeBuild's environment; use fewer shards (see llama-gguf-split)"
            )
        problems.raise_if_any("ModelArtifact")

    def _warn_if_unpinned(self) -> None:
        is_pinned = all(file.sha256 or file.version_id for file in self.model.files)
        if not (is_pinned or isinstance(self.model.origin, StagedOrigin)):
            Annotations.of(self).add_warning_v2(
                "decision-endpoints:unpinned-model",
                "The model in S3 has neither sha256 nor version_id, so it is copied once and a "
                "deploy will not notice when the object is replaced. Pass one of them.",
            )


def _check_props(model: object, archive: object) -> None:
    problems = Problems()
    if not isinstance(model, Model):
        problems.add(
            f"model ({model!r}) is not a Model; use Model.{catalogue_name(model) or 'QWEN3_5_4B'}, "
            "or Model.from_hugging_face, from_s3, from_s3_archive or from_file"
        )
    problems.check_flag("archive", archive or False)
    problems.raise_if_any("ModelArtifact")


def _chosen_at_deploy(scope: Construct, model: Model) -> dict[str, str]:
    """Deploy-time values that choose the files. The handler adds their hash to the content key."""
    files = [file for file in model.files if not file.sha256]
    values = [
        value
        for file in files
        for value in (file.path, file.version_id)
        if value and not is_known(value)
    ]
    if files and isinstance(model.origin, BucketOrigin):
        name = model.origin.bucket.bucket_name
        # A Bucket's name and an import are tokens too, but each stays with its bucket.
        if _names_a_parameter(scope, name):
            values.append(name)
    return {"ChosenAtDeploy": "\n".join(values)} if values else {}


def _names_a_parameter(scope: Construct, value: str) -> bool:
    resolve = Stack.of(scope).resolve
    named = re.findall(r'(?:"Ref": "|\$\{)(\w+)["}]', json.dumps(resolve(value)))
    return bool(named) and any(
        isinstance(each, CfnParameter) and resolve(each.logical_id) in named
        for each in scope.node.root.node.find_all()
    )


def _content_key(scope: Construct, model: Model, archive: bool) -> str:
    """A hash of the files' checksums. For a file without one, its origin counts instead."""
    files = [
        [file.name, file.sha256 or [*model.origin.identity(), file.path, file.version_id]]
        for file in model.files
    ]
    # Staged files are not read again, so other claims about the same weights need another key.
    claims = filter(None, [_card_checksum(model)])
    return fingerprint(scope, files, archive or model.is_archive, *claims, length=32)


def _card_checksum(model: Model) -> str | None:
    return model.origin.card_checksum if isinstance(model.origin, PublishedOrigin) else None
