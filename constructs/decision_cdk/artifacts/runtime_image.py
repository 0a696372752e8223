"""The image of a decision endpoint: a base image plus `decision_runtime`."""

from functools import partial
from typing import Self

from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.artifact_provider import ArtifactProvider
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.packaging import checksums
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk.artifacts._built_image import BuiltImage, build_step, shared_id
from decision_cdk.artifacts.base_image import BaseImage
from decision_cdk.artifacts.engine_image import EngineImage
from decision_cdk.artifacts.repository import ImageRepository

_PACKAGES = ("decision_core", "decision_runtime")


class RuntimeImage(BuiltImage):
    """Builds the image in CodeBuild, unless the repository already holds it.

    :param base: What to build on. It needs `python3` 3.11 or later, pip and `llama-server`.
    :param repository: Yours, which is never emptied. Default: the stack's `ImageRepository`.
    :param role: The build's role, which gets a policy with what it needs. Default: a new one.
    :param compute_type: Default: MEDIUM.
    :param log_retention: For the stack's build logs; the longest asked for wins. Default: a month.
    :param builds: The stack's network, mirrors, key, role, boundary and tags for builds.
    """

    _kind = "RuntimeImage"

    @classmethod
    def shared(
        cls,
        scope: Construct,
        *,
        base: BaseImage | EngineImage,
        repository: ecr.IRepository | None = None,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> Self:
        """The stack's one image for these inputs."""
        ArtifactProvider.shared(scope, log_retention, builds)
        target = repository or ImageRepository.shared(scope)
        name = shared_id(scope, "Runtime", base, target)
        return once_per_stack(scope, name, partial(cls, base=base, repository=target))

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        base: BaseImage | EngineImage,
        repository: ecr.IRepository | None = None,
        role: iam.IRole | None = None,
        # Not the SMALL of model staging: a new account may run only one build of each size.
        compute_type: codebuild.ComputeType = codebuild.ComputeType.MEDIUM,
        log_retention: logs.RetentionDays | None = None,
        builds: BuildSettings | None = None,
    ) -> None:
        # Only what the image holds, so that no other change starts a new fleet.
        contents = [checksums(*_PACKAGES), build_step("Dockerfile")]
        super().__init__(
            scope,
            construct_id,
            description=f"Builds the {base.accelerator.name} image of decision endpoints",
            packages=_PACKAGES,
            properties={"SourceHash": fingerprint(scope, contents, length=64)},
            props=locals(),
        )
        self.base = base
