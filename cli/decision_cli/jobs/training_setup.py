"""Reads what a `DecisionTraining` offers, and makes the request for a job on it."""

import json
from dataclasses import fields
from typing import Any

from decision_client import ConfigurationError, EndpointError
from decision_client.connections import checked_name
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.names import Env
from decision_core.provisioning import training_setup
from decision_core.provisioning.training_setup import TrainingSetup
from decision_lab.training.job import spec

# Qwen3.5-4B's base, its merged copy in F32 and both conversions take about 45 GB.
_VOLUME_GB = 100


def folder_in(setup: TrainingSetup, kind: str, run: str = "") -> S3Path:
    return S3Path.parse(setup.data) / kind / (run and f"{run}/")


def training_quota(instance_type: str, *, spot: bool) -> str:
    return f"{instance_type} for {'spot training' if spot else 'training'} job usage"


def job_request(
    setup: TrainingSetup, run: str, *, tunes: bool, hours: float, spot: bool
) -> dict[str, Any]:
    """For CreateTrainingJob. Every job of one `run` has the same input and checkpoints."""
    seconds = max(1, round(hours * 3600))
    channels = {spec.INPUT: str(folder_in(setup, training_setup.INPUT, run))}
    if tunes:
        channels[spec.BASE] = str(setup.base_uri)
    request: dict[str, Any] = {
        "RoleArn": setup.role,
        "AlgorithmSpecification": {"TrainingImage": setup.image, "TrainingInputMode": "File"},
        "InputDataConfig": [_channel(*each) for each in channels.items()],
        "CheckpointConfig": {"S3Uri": str(folder_in(setup, training_setup.CHECKPOINTS, run))},
        "OutputDataConfig": {
            "S3OutputPath": str(folder_in(setup, training_setup.OUTPUT)),
            # So that the GGUF is an object of its own, for `Model.from_s3`.
            "CompressionType": "NONE",
        },
        "ResourceConfig": {
            "InstanceType": setup.instance_type,
            "InstanceCount": 1,
            "VolumeSizeInGB": _VOLUME_GB,
        },
        "StoppingCondition": {"MaxRuntimeInSeconds": seconds},
        "EnableNetworkIsolation": True,
        "EnableManagedSpotTraining": spot,
        "ProfilerConfig": {"DisableProfiler": True},
    }
    if spot:  # this counts the running time too
        request["StoppingCondition"]["MaxWaitTimeInSeconds"] = 2 * seconds
    if setup.has_gpu:
        request["Environment"] = {str(Env.N_GPU_LAYERS): "-1"}
    if setup.key:
        request["OutputDataConfig"]["KmsKeyId"] = setup.key
        if not setup.has_local_disk:  # which encrypts itself, and takes no key
            request["ResourceConfig"]["VolumeKmsKeyId"] = setup.key
    if setup.subnets:
        network = {"Subnets": setup.subnets, "SecurityGroupIds": setup.security_groups}
        request["VpcConfig"] = network
    return request


def read_setup(ssm: Any, name: str) -> tuple[TrainingSetup, dict[str, str]]:
    """Also returns the construct's tags."""
    parameter = training_setup.PARAMETERS + checked_name("--on", name)
    place = f"{name} in {ssm.meta.region_name}"
    try:
        with aws_errors(f"DecisionTraining {place}"):
            text = ssm.get_parameter(Name=parameter)["Parameter"]["Value"]
            tags = ssm.list_tags_for_resource(ResourceType="Parameter", ResourceId=parameter)
    except EndpointError as error:
        if error.code != "ParameterNotFound":
            raise
        raise ConfigurationError(
            f"there is no DecisionTraining {place}; deploy one, and give its TrainingName output"
        ) from error
    try:
        found = json.loads(text)
        if found["version"] != training_setup.VERSION:
            raise ConfigurationError(f"{place} is of a newer release; upgrade this package")
        known = found.keys() & {each.name for each in fields(TrainingSetup)}
        setup = TrainingSetup(**{name: found[name] for name in known})
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigurationError(f"{parameter} is not as DecisionTraining wrote it") from error
    return setup, {tag["Key"]: tag["Value"] for tag in tags.get("TagList", ())}


def _channel(name: str, uri: str) -> dict[str, Any]:
    source = {"S3DataType": "S3Prefix", "S3Uri": uri, "S3DataDistributionType": "FullyReplicated"}
    return {"ChannelName": name, "DataSource": {"S3DataSource": source}}
