"""The image of a training job: a base image, the engine, llama.cpp's converter and the lab."""

from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from constructs import Construct

from decision_cdk._deploy.build import Build
from decision_cdk._deploy.packaging import checksums
from decision_cdk._deploy.sharing import fingerprint
from decision_cdk.artifacts._built_image import BuiltImage, ImageProps, build_step
from decision_cdk.artifacts.base_image import BaseImage
from decision_cdk.artifacts.ecr import PULL_ACTIONS

_PACKAGES = (
    *("decision_client", "decision_lab", "decision_runtime"),
    *("decision_core", "decision_core.provisioning"),
)


class TrainingImage(BuiltImage):
    _kind = "TrainingImage"

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        base: BaseImage,
        engine: BaseImage,
        repository: ecr.IRepository | None,
    ) -> None:
        self._engine = engine
        contents = [checksums(*_PACKAGES), build_step("Dockerfile.training")]
        super().__init__(
            scope,
            construct_id,
            description="Builds the image of training jobs",
            packages=_PACKAGES,
            properties={
                "Kind": "training",
                "EngineImage": engine.image_uri,
                "SourceHash": fingerprint(scope, contents, length=64),
            },
            base=base,
            # The default machine's disk holds AWS's PyTorch container.
            props=ImageProps(repository=repository),
        )

    def _new_build(self) -> Build:
        build = super()._new_build()
        build.policy.add_statements(
            iam.PolicyStatement(actions=list(PULL_ACTIONS), resources=[self._engine.repository_arn])
        )
        return build
