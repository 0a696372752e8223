"""The image of a decision endpoint: a base image plus `decision_runtime`."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.packaging import checksums
from decision_cdk._deploy.providers import ArtifactProvider
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._props import takes_props
from decision_cdk.artifacts._built_image import BuiltImage, ImageProps, build_step, shared_id
from decision_cdk.artifacts.base_image import BaseImage
from decision_cdk.artifacts.ecr import ImageRepository
from decision_cdk.artifacts.engine_image import EngineImage

_PACKAGES = ("decision_core", "decision_runtime")


@dataclass(frozen=True, kw_only=True)
class RuntimeImageProps(ImageProps):
    base: BaseImage | EngineImage
    """What to build on. It needs `python3` 3.11 or later, pip and `llama-server`."""


class RuntimeImage(BuiltImage):
    """Builds the image unless the repository has it. `RuntimeImageProps` describes its keywords."""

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

    @takes_props(RuntimeImageProps)
    def __init__(self, scope: Construct, construct_id: str, props: RuntimeImageProps) -> None:
        # Only what the image holds, so that no other change starts a new fleet.
        contents = [checksums(*_PACKAGES), build_step("Dockerfile")]
        super().__init__(
            scope,
            construct_id,
            description=f"Builds the {props.base.accelerator.name} image of decision endpoints",
            packages=_PACKAGES,
            properties={"SourceHash": fingerprint(scope, contents, length=64)},
            base=props.base,
            props=props,
        )
        self.base = props.base
