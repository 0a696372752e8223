"""Starts, finds and stops transform jobs."""

import math
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import boto3

from decision_cli.batch.lines import MB, Line
from decision_cli.batch.model import MAX_INSTANCES, BatchModel, describe_model
from decision_cli.batch.results import unscored_parts
from decision_cli.batch.workspace import KeptTable, Part, Workspace
from decision_client import ConfigurationError, EndpointError
from decision_client.connections import checked_name
from decision_client.connections.aws import service_client
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_sagemaker import SageMakerClient

#: The constructs' grants cover the jobs whose names start so.
JOB_PREFIX = "decisions-"
_JSON_LINES = "application/jsonlines"


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    status: str
    failure: str
    model: str
    instance_type: str
    instance_count: int
    workspace: Workspace

    @property
    def running(self) -> bool:
        return self.status in ("InProgress", "Stopping")


class Jobs:
    def __init__(self, session: boto3.Session, region: str | None) -> None:
        self._sagemaker: SageMakerClient = service_client(session, "sagemaker", region)
        self.region = self._sagemaker.meta.region_name
        self.s3: S3Client = service_client(session, "s3", self.region)

    def start(
        self,
        model_name: str,
        lines: Iterable[Line],
        instance_type: str | None,
        instances: int | None,
        table: KeptTable | None = None,
    ) -> Job:
        count = _checked_count(1 if instances is None else instances)
        model, name = describe_model(self._sagemaker, model_name, instance_type), _new_name()
        workspace = Workspace(self.s3, model.data / name)
        parts = workspace.stage(lines, count, table)
        return self._create(name, model, workspace, parts, count)

    def resume(
        self, job: Job, model_name: str | None, instance_type: str | None, instances: int | None
    ) -> Job:
        """A new job for what `job` left unscored, in the same folder. `job` itself if none is."""
        if job.running or not (parts := unscored_parts(job.workspace)):
            return job
        count = _checked_count(job.instance_count if instances is None else instances)
        kept_type = None if model_name else job.instance_type
        model = describe_model(self._sagemaker, model_name or job.model, instance_type or kept_type)
        return self._create(_new_name(), model, job.workspace, parts, count)

    def find(self, name: str) -> Job:
        with aws_errors(f"job {checked_name('job', name)} in {self.region}"):
            found = self._sagemaker.describe_transform_job(TransformJobName=name)
        if not (job := self._job(found)).workspace.folder.name.startswith(JOB_PREFIX):
            raise ConfigurationError(f"job {name} was not started by `decisions batch`")
        return job

    def stop(self, job: Job) -> None:
        if job.status == "InProgress":
            with aws_errors(f"job {job.name} in {self.region}"):
                self._sagemaker.stop_transform_job(TransformJobName=job.name)

    def _create(
        self, name: str, model: BatchModel, workspace: Workspace, parts: list[Part], instances: int
    ) -> Job:
        parts = [part for part in parts if part.sent]
        instances = min(instances, len(parts))  # any more would idle, and be billed
        manifest = {
            "S3DataType": "ManifestFile",
            "S3Uri": str(workspace.write_manifest(name, parts)),
        }
        # MaxConcurrentTransforms is left out: SageMaker then asks the runtime for its slots.
        request: dict[str, Any] = {
            "TransformJobName": name,
            "ModelName": model.name,
            "BatchStrategy": "SingleRecord",
            # No more than is needed, since payload times concurrency may not pass 100 MB.
            "MaxPayloadInMB": math.ceil(max(part.longest for part in parts) / MB),
            # The runtime's deadline must come first: it fails one line, and this fails the job.
            "ModelClientConfig": {"InvocationsTimeoutInSeconds": 3600, "InvocationsMaxRetries": 3},
            "TransformInput": {
                "DataSource": {"S3DataSource": manifest},
                "ContentType": _JSON_LINES,
                "SplitType": "Line",
            },
            "TransformOutput": {
                "S3OutputPath": str(workspace.output),
                "Accept": _JSON_LINES,
                "AssembleWith": "Line",
                **({"KmsKeyId": model.key} if model.key else {}),
            },
            "TransformResources": model.resources(instances),
        }
        request |= inherited_tags(model.tags)
        quota = f"{model.instance_type} for transform job usage"
        with creating(f"job {name} in {self.region}", quota, instances):
            self._sagemaker.create_transform_job(**request)
        return self._job(request | {"TransformJobStatus": "InProgress"})

    def _job(self, described: Mapping[str, Any]) -> Job:
        output = S3Path.parse(described["TransformOutput"]["S3OutputPath"])
        return Job(
            name=described["TransformJobName"],
            status=described["TransformJobStatus"],
            failure=described.get("FailureReason", ""),
            model=described["ModelName"],
            instance_type=described["TransformResources"]["InstanceType"],
            instance_count=described["TransformResources"]["InstanceCount"],
            workspace=Workspace(self.s3, output.parent),
        )


@contextmanager
def creating(job: str, quota: str, instances: int) -> Iterator[None]:
    """Around the call that starts a job of any kind."""
    try:
        with aws_errors(job):
            yield
    except EndpointError as error:
        if error.code == "ResourceLimitExceeded":
            raise ConfigurationError(
                f"{error} The quota '{quota}' must allow {instances} more; `decisions doctor` "
                "prints the command that raises it"
            ) from error
        if error.code != "ResourceInUse":  # which means that boto3 sent it twice
            raise


def training_quota(instance_type: str, *, spot: bool) -> str:
    return f"{instance_type} for {'spot ' * spot}training job usage"


def inherited_tags(tags: Mapping[str, str]) -> dict[str, Any]:
    """The part of a request that gives a job the user's own among these tags."""
    own = [name for name in tags if not name.startswith(("aws:", "decisions:"))]
    return {"Tags": [{"Key": name, "Value": tags[name]} for name in own]} if own else {}


def _checked_count(instances: int) -> int:
    if not 1 <= instances <= MAX_INSTANCES:
        raise ConfigurationError(f"--instances ({instances}) must be from 1 to {MAX_INSTANCES}")
    return instances


def _new_name() -> str:
    return f"{JOB_PREFIX}{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
