"""Reads what a `DecisionTraining` offers, and words the request for a job there."""

import json
from dataclasses import dataclass, fields
from typing import Any

from decision_cli.batch.jobs import inherited_tags
from decision_client import ConfigurationError, EndpointError
from decision_client.connections import checked_name
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.names import Env
from decision_core.provisioning import training_site
from decision_core.provisioning.training_site import TrainingSite
from decision_lab.training.job import order

# Qwen3.5-4B's base, its merged copy in F32 and both conversions take about 45 GB.
_VOLUME_GB = 100


@dataclass(frozen=True)
class Site:
    facts: TrainingSite
    tags: dict[str, str]

    def folder(self, kind: str, run: str = "") -> S3Path:
        return S3Path.parse(self.facts.data) / kind / (run and f"{run}/")

    def request(self, name: str, run: str, *, tunes: bool, hours: float, spot: bool) -> Any:
        """Every attempt at one `run` has the same input and checkpoints."""
        facts, seconds = self.facts, max(1, round(hours * 3600))
        channels = {order.INPUT: str(self.folder(training_site.INPUT, run))}
        if tunes:
            channels[order.BASE] = str(facts.base_uri)
        request: dict[str, Any] = {
            "TrainingJobName": name,
            "RoleArn": facts.role,
            "AlgorithmSpecification": {"TrainingImage": facts.image, "TrainingInputMode": "File"},
            "InputDataConfig": [_channel(*each) for each in channels.items()],
            "CheckpointConfig": {"S3Uri": str(self.folder(training_site.CHECKPOINTS, run))},
            "OutputDataConfig": {
                "S3OutputPath": str(self.folder(training_site.OUTPUT)),
                # So that the GGUF is an object of its own, for `Model.from_s3`.
                "CompressionType": "NONE",
            },
            "ResourceConfig": {
                "InstanceType": facts.instance_type,
                "InstanceCount": 1,
                "VolumeSizeInGB": _VOLUME_GB,
            },
            "StoppingCondition": {"MaxRuntimeInSeconds": seconds},
            "EnableNetworkIsolation": True,
            "EnableManagedSpotTraining": spot,
            "ProfilerConfig": {"DisableProfiler": True},
            **inherited_tags(self.tags),
        }
        if spot:  # this counts the running time too
            request["StoppingCondition"]["MaxWaitTimeInSeconds"] = 2 * seconds
        if facts.has_gpu:
            request["Environment"] = {str(Env.N_GPU_LAYERS): "-1"}
        if facts.key:
            request["OutputDataConfig"]["KmsKeyId"] = facts.key
            if not facts.has_local_disk:  # which encrypts itself, and takes no key
                request["ResourceConfig"]["VolumeKmsKeyId"] = facts.key
        if facts.subnets:
            network = {"Subnets": facts.subnets, "SecurityGroupIds": facts.security_groups}
            request["VpcConfig"] = network
        return request


def read_site(ssm: Any, name: str) -> Site:
    parameter = training_site.PARAMETERS + checked_name("--on", name)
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
        if found["version"] != training_site.VERSION:
            raise ConfigurationError(f"{place} is of a newer release; upgrade this package")
        known = found.keys() & {each.name for each in fields(TrainingSite)}
        facts = TrainingSite(**{name: found[name] for name in known})
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigurationError(f"{parameter} is not as DecisionTraining wrote it") from error
    return Site(facts, {tag["Key"]: tag["Value"] for tag in tags.get("TagList", ())})


def _channel(name: str, uri: str) -> dict[str, Any]:
    source = {"S3DataType": "S3Prefix", "S3Uri": uri, "S3DataDistributionType": "FullyReplicated"}
    return {"ChannelName": name, "DataSource": {"S3DataSource": source}}
