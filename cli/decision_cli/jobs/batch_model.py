"""What a `DecisionBatch` Model says, in its tags, about the jobs that fit it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from decision_cli.terminal import say
from decision_client import ConfigurationError
from decision_client.connections import checked_name
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path

if TYPE_CHECKING:
    from mypy_boto3_sagemaker import SageMakerClient

INSTANCE_TYPE_TAG = "decisions:instance-type"
DATA_TAG = "decisions:data"
KEY_TAG = "decisions:kms-key"
MAX_INSTANCES = 100
# The image is built for CUDA 13, which the default driver is too old for.
_GPU_AMI = "al2-ami-sagemaker-batch-gpu-580"


@dataclass(frozen=True, kw_only=True)
class BatchModel:
    name: str
    instance_type: str
    data: S3Path
    """The folder that its role may read and write."""
    key: str | None
    tags: dict[str, str]

    def resources(self, instance_count: int) -> dict[str, Any]:
        resources = {"InstanceType": self.instance_type, "InstanceCount": instance_count}
        if _has_gpu(self.instance_type):  # and a local disk, which takes no key
            return resources | {"TransformAmiVersion": _GPU_AMI}
        return resources | ({"VolumeKmsKeyId": self.key} if self.key else {})


def describe_model(
    sagemaker: "SageMakerClient", name: str, instance_type: str | None = None
) -> BatchModel:
    with aws_errors(f"model {checked_name('model', name)} in {sagemaker.meta.region_name}"):
        arn = sagemaker.describe_model(ModelName=name)["ModelArn"]
        pages = sagemaker.get_paginator("list_tags").paginate(ResourceArn=arn)
        tags = {tag["Key"]: tag["Value"] for page in pages for tag in page["Tags"]}
    if not {INSTANCE_TYPE_TAG, DATA_TAG} <= tags.keys():
        raise ConfigurationError(
            f"model {name} is not a DecisionBatch's: it lacks the tags {INSTANCE_TYPE_TAG} and "
            f"{DATA_TAG}. Batch Transform cannot run an endpoint's Model; add a DecisionBatch to "
            "the stack, and give its ModelName output"
        )
    if instance_type is not None and instance_type != tags[INSTANCE_TYPE_TAG]:
        _check_other_type(sagemaker, instance_type, tags[INSTANCE_TYPE_TAG])
    return BatchModel(
        name=name,
        instance_type=instance_type or tags[INSTANCE_TYPE_TAG],
        data=S3Path.parse(tags[DATA_TAG]),
        key=tags.get(KEY_TAG),
        tags=tags,
    )


def _check_other_type(sagemaker: "SageMakerClient", chosen: str, own: str) -> None:
    offered = sagemaker.meta.service_model.shape_for("TransformInstanceType").metadata["enum"]
    if chosen not in offered:
        raise ConfigurationError(
            f"Batch Transform does not offer {chosen!r}, as far as this boto3 knows, and no "
            f"Graviton type; leave out --instance-type to use {own}"
        )
    if _has_gpu(chosen) != _has_gpu(own):
        raise ConfigurationError(
            f"the model's image is for {'a GPU' if _has_gpu(own) else 'a CPU'} ({own}), so it "
            f"cannot use {chosen}; change the DecisionBatch's instance_type"
        )
    say(f"The model's threads, memory and engine were chosen for {own}, not {chosen}.")


def _has_gpu(instance_type: str) -> bool:
    return instance_type.startswith(("ml.g", "ml.p"))
