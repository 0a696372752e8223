"""A container's image, weights and environment, and the SageMaker Model made from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aws_cdk.aws_sagemaker import CfnModel
from constructs import Construct

from decision_cdk._validation import Problems, is_known
from decision_cdk.artifacts import BaseImage, Model, ModelArtifact, RuntimeImage
from decision_cdk.artifacts.released import ReleasedArtifacts
from decision_cdk.workloads.execution_role import ExecutionRole
from decision_cdk.workloads.hardware import Hardware
from decision_cdk.workloads.network import Placement
from decision_core.names import ENGINE_PREFIX, Env

_MODEL_DIR = "/opt/ml/model"
_MAX_VARIABLES = 100
_MAX_VALUE_BYTES = 1024
_MAX_TOTAL_BYTES = 32 * 1024


class Artifacts(NamedTuple):
    """The image and the staged weights, from a build or from a release."""

    container: str
    """The kind of container, by its name in a release file."""
    image: BaseImage | RuntimeImage | ReleasedArtifacts
    artifact: ModelArtifact | ReleasedArtifacts
    models: Sequence[Model]
    """The model, and then any fallback, with their paths in the artifact."""


@dataclass(frozen=True, kw_only=True)
class Container:
    artifacts: Artifacts
    environment: Mapping[str, str]
    slots: int
    """Requests that one instance works on at once."""
    full_load: int
    """The requests in flight that are normal for a busy instance."""
    busy_cores: int = 0
    """The cores that a full load keeps busy. 0 unless the model should scale on CPU use."""
    flags_reviews: bool = False

    def add_model(
        self,
        scope: Construct,
        execution: ExecutionRole,
        placement: Placement | None,
        *,
        isolated: bool = True,
    ) -> CfnModel:
        artifact, image = self.artifacts.artifact, self.artifacts.image
        artifact.grant_read(execution.policy)
        image.grant_pull(execution.policy)
        uncompressed = CfnModel.ModelDataSourceProperty(
            s3_data_source=CfnModel.S3DataSourceProperty(
                s3_uri=artifact.s3_uri, s3_data_type="S3Prefix", compression_type="None"
            )
        )
        # Unnamed, like the config: any change replaces it, and a fixed name would collide.
        model = CfnModel(
            scope,
            "Model",
            execution_role_arn=execution.role.role_arn,
            enable_network_isolation=isolated or None,
            primary_container=CfnModel.ContainerDefinitionProperty(
                image=image.image_uri,
                environment=dict(self.environment),
                model_data_url=artifact.s3_uri if artifact.is_archive else None,
                model_data_source=None if artifact.is_archive else uncompressed,
            ),
        )
        execution.add_dependent(model)
        if placement:
            model.vpc_config = CfnModel.VpcConfigProperty(
                security_group_ids=placement.security_group_ids, subnets=placement.subnet_ids
            )
            model.node.add_dependency(*placement.routes)
        return model


class Host(NamedTuple):
    """Where a container runs."""

    hardware: Hardware
    endpoint_name: str
    time_limit: float | None = None
    """The seconds that SageMaker waits for an answer, if not the usual 60."""


def in_container(file: str | None) -> str | None:
    """The path at which the container finds a file of the model, if its name is known."""
    return file and f"{_MODEL_DIR}/{file}"


def check_value_size(problems: Problems, prop: str, value: str) -> None:
    size = len(value.encode(errors="surrogatepass"))
    if is_known(value) and size > _MAX_VALUE_BYTES:
        problems.add(
            f"{prop} ({value[:30]!r}...) is {size} bytes in UTF-8; "
            f"shorten it to {_MAX_VALUE_BYTES}, SageMaker's limit for an environment variable"
        )


def check_environment(problems: Problems, environment: Mapping[str, str]) -> None:
    """Check CreateModel's limits now, because a deploy reaches them only after its builds."""
    for name, value in environment.items():
        check_value_size(problems, name, value)
    if excess := too_large(environment):
        problems.add(f"{excess}; {_what_to_shrink(environment)}")


def too_large(environment: Mapping[str, str]) -> str | None:
    size = sum(len((name + value).encode()) for name, value in environment.items())
    if len(environment) <= _MAX_VARIABLES and size <= _MAX_TOTAL_BYTES:
        return None
    return (
        f"the container gets {len(environment)} variables of {size} bytes, and SageMaker "
        f"allows {_MAX_VARIABLES} of {_MAX_TOTAL_BYTES}"
    )


def _what_to_shrink(environment: Mapping[str, str]) -> str:
    fixes = {
        ENGINE_PREFIX: "remove some extra_flags",
        Env.CHECKS: "use fewer or shorter checks",
        Env.CALIBRATION: "calibrate fewer questions, or with a method other than isotonic",
        Env.FALLBACK_CALIBRATION: "calibrate fewer questions for the fallback",
    }

    def size(prefix: str) -> int:
        return sum(len(key + text) for key, text in environment.items() if key.startswith(prefix))

    return fixes[max(fixes, key=size)]
