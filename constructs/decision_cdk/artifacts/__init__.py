"""Everything up to weights in S3 and an image in ECR.

`_stager` and `_imager` are not imported here: they are shipped to CodeBuild.
"""

from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk.artifacts.base_image import Accelerator, Architecture, AwsContainer, BaseImage
from decision_cdk.artifacts.bucket import ArtifactBucket
from decision_cdk.artifacts.ecr import ImageRepository
from decision_cdk.artifacts.engine_image import EngineImage
from decision_cdk.artifacts.model import Model
from decision_cdk.artifacts.model_artifact import ModelArtifact
from decision_cdk.artifacts.runtime_image import RuntimeImage

__all__ = [
    "Accelerator",
    "Architecture",
    "ArtifactBucket",
    "AwsContainer",
    "BaseImage",
    "BuildSettings",
    "EngineImage",
    "ImageRepository",
    "Model",
    "ModelArtifact",
    "RuntimeImage",
]
