"""Batch Transform jobs."""

import math
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar

from decision_cli.batch.lines import MB, Line
from decision_cli.batch.results import unscored_parts
from decision_cli.batch.workspace import KeptTable, Part, Workspace
from decision_cli.jobs.batch_model import MAX_INSTANCES, BatchModel, describe_model
from decision_cli.jobs.runner import JOB_PREFIX, JobRunner, SageMakerJob
from decision_client import ConfigurationError, EndpointError
from decision_client.connections import checked_name
from decision_client.connections.s3 import S3Path

_JSON_LINES = "application/jsonlines"
_LOG_LINES, _LOG_EVENTS = 5, 1000


@dataclass(frozen=True, kw_only=True)
class TransformJob(SageMakerJob):
    model: str
    instance_type: str
    instance_count: int
    workspace: Workspace


class TransformJobs(JobRunner[TransformJob]):
    kind = "Transform"
    advice: ClassVar = {
        r"CapacityError": "AWS has no such instance free; resume later, or with --instance-type",
        r"ping|health check": (
            "the model did not start: it failed a deploy check, or ran out of memory"
        ),
        r"AccessDenied|Access Denied|not authorized|KMS": (
            "the Model's role must be able to read and write the job's folder, and to use its key"
        ),
    }

    def start(
        self,
        model_name: str,
        lines: Iterable[Line],
        instance_type: str | None,
        instances: int | None,
        table: KeptTable | None = None,
    ) -> TransformJob:
        count = _checked_count(1 if instances is None else instances)
        model, name = describe_model(self._sagemaker, model_name, instance_type), _new_name()
        workspace = Workspace(self.s3, model.data / name)
        parts = workspace.stage(lines, count, table)
        return self._score(name, model, workspace, parts, count)

    def resume(
        self,
        job: TransformJob,
        model_name: str | None,
        instance_type: str | None,
        instances: int | None,
    ) -> TransformJob:
        """Starts a job for the lines that `job` left. Returns `job` if it left none."""
        if job.running or not (parts := unscored_parts(job.workspace)):
            return job
        count = _checked_count(job.instance_count if instances is None else instances)
        kept_type = None if model_name else job.instance_type
        model = describe_model(self._sagemaker, model_name or job.model, instance_type or kept_type)
        return self._score(_new_name(), model, job.workspace, parts, count)

    def find(self, name: str) -> TransformJob:
        job = self.describe(checked_name("job", name))
        if not job.workspace.folder.name.startswith(JOB_PREFIX):
            raise ConfigurationError(f"job {name} was not started by `decisions batch`")
        return job

    def why_unscored(self, job: TransformJob) -> list[str]:
        if job.status == "Stopped":
            return [f"job {job.name} was stopped"]
        if job.status == "Completed":
            return [f"job {job.name} completed, but its output does not match its input"]
        errors, limit = [], {"MaxItems": _LOG_EVENTS}
        # A job that never started has no log, and the caller may not be allowed to read it.
        with suppress(EndpointError):
            found = self._log_events(
                job.name, filterPattern="?error ?Error", PaginationConfig=limit
            )
            errors = [f"  {event['message'].strip()[:500]}" for event in found]
        return self.explain(job, *errors[-_LOG_LINES:])

    def _score(
        self, name: str, model: BatchModel, workspace: Workspace, parts: list[Part], instances: int
    ) -> TransformJob:
        parts = [part for part in parts if part.sent]
        instances = min(instances, len(parts))  # any more would idle, and be billed
        manifest = {
            "S3DataType": "ManifestFile",
            "S3Uri": str(workspace.write_manifest(name, parts)),
        }
        # MaxConcurrentTransforms is left out: SageMaker then asks the runtime for its slots.
        request: dict[str, Any] = {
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
        quota = f"{model.instance_type} for transform job usage"
        return self._create(name, request, model.tags, quota, instances)

    def _watcher(self, job: TransformJob) -> Callable[[TransformJob], str]:
        parts = job.workspace.parts()
        total = sum(part.sent for part in parts)

        def progress_of(job: TransformJob) -> str:
            outputs = job.workspace.outputs()
            done = sum(part.sent for part in parts if part.name in outputs)
            return f"{job.status}: {done:,} of {total:,} lines"

        return progress_of

    def _read(self, described: Mapping[str, Any], **common: str) -> TransformJob:
        output = S3Path.parse(described["TransformOutput"]["S3OutputPath"])
        return TransformJob(
            **common,
            model=described["ModelName"],
            instance_type=described["TransformResources"]["InstanceType"],
            instance_count=described["TransformResources"]["InstanceCount"],
            workspace=Workspace(self.s3, output.parent),
        )


def _checked_count(instances: int) -> int:
    if not 1 <= instances <= MAX_INSTANCES:
        raise ConfigurationError(f"--instances ({instances}) must be from 1 to {MAX_INSTANCES}")
    return instances


def _new_name() -> str:
    return f"{JOB_PREFIX}{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
