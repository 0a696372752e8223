"""Stages a model and its fallback in one place, as CloudFormation gives a container one source.

Each is staged by itself first, and copied from there. So a new model does not fetch the other
from its origin again.
"""

from dataclasses import replace

from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._validation import Problems
from decision_cdk.artifacts._model_files import PROJECTOR_NAME, shard_paths, staged_name
from decision_cdk.artifacts._origins import ModelFile, StagedOrigin
from decision_cdk.artifacts.model import Model
from decision_cdk.artifacts.model_artifact import ModelArtifact

_FALLBACK_FOLDER = "fallback/"


def join(
    scope: Construct,
    first: ModelArtifact,
    fallback: ModelArtifact,
    *,
    archive: bool,
    log_retention: logs.RetentionDays | None,
) -> tuple[ModelArtifact, list[Model]]:
    """One artifact in the first one's bucket, and both models with their paths in it."""

    def grant_read(build: iam.IGrantable) -> None:
        first.grant_read(build)
        fallback.grant_read(build)

    models = [_relocated(first, ""), _relocated(fallback, _FALLBACK_FOLDER)]
    sizes = [model.size_bytes for model in models if model.size_bytes is not None]
    both = replace(
        models[0],
        files=models[0].files + models[1].files,
        size_bytes=sum(sizes) if len(sizes) == len(models) else None,
        origin=StagedOrigin(grant_read=grant_read),
    )
    artifact = ModelArtifact.shared(
        scope, model=both, bucket=first.bucket, archive=archive, log_retention=log_retention
    )
    return artifact, models


def _relocated(artifact: ModelArtifact, folder: str) -> Model:
    model, uri = artifact.model, artifact.s3_uri
    files = tuple(
        ModelFile(
            name=folder + name,
            path=uri if artifact.is_archive else uri + name,
            sha256=sha256,
            member=member if artifact.is_archive else None,
        )
        for name, member, sha256 in _contents(model)
    )
    return replace(
        model,
        files=files,
        is_archive=False,
        gguf_file=files[0].name,
        projector_file=model.projector_file and folder + PROJECTOR_NAME,
    )


def _contents(model: Model) -> list[tuple[str, str | None, str | None]]:
    """Each file's new name, its path in an archive of the model, and its checksum."""
    if not model.is_archive:
        return [(file.name, file.name, file.sha256) for file in model.files]
    if model.gguf_file is None:
        return [("model.gguf", None, None)]
    # Staging the archive has shown that they are there.
    shards = shard_paths(Problems(), "gguf_file", model.gguf_file)
    projectors = [(PROJECTOR_NAME, model.projector_file, None)] if model.projector_file else []
    return [*((staged_name(shard), shard, None) for shard in shards), *projectors]
