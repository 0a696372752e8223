"""Training jobs.

A run is named after a hash of its input, and its jobs are numbered. So the same command finds its
job again from any machine, and the next job resumes from the last one's checkpoint.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import boto3

from decision_cli.jobs.runner import JOB_PREFIX, JobRunner, SageMakerJob
from decision_cli.jobs.training_setup import folder_in, job_request, read_setup, training_quota
from decision_cli.terminal import say
from decision_client import (
    AccessDeniedError,
    ConfigurationError,
    EndpointError,
    InvalidRequestError,
)
from decision_client.connections.aws import service_client
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.provisioning.training_setup import INPUT

TIME_QUOTA, QUOTA_HOURS = "Longest run time for a training job", 120
# A line can reach CloudWatch after a later one.
_LATE_MILLISECONDS = 120_000


@dataclass(frozen=True, kw_only=True)
class TrainingJob(SageMakerJob):
    output: S3Path
    billed_seconds: int | None


class TrainingJobs(JobRunner[TrainingJob]):
    kind = "Training"
    advice: ClassVar = {
        r"MaxRuntimeExceeded": "it reached --max-hours",
        r"MaxWaitTimeExceeded": "there was too little spot capacity; try later, or without --spot",
        r"CapacityError": "AWS has no such instance free; try later, or change instance_type",
        r"AccessDenied|Access Denied|not authorized|KMS": (
            "the role must be able to read and write the job's folders, and to use their key"
        ),
        r"Data download failed": "the subnets need a route to S3, such as a gateway endpoint",
    }

    def __init__(self, session: boto3.Session, region: str | None, name: str) -> None:
        """`name` is a `DecisionTraining`'s."""
        super().__init__(session, region)
        self.setup, self._tags = read_setup(service_client(session, "ssm", self.region), name)

    def of_run(self, run: str) -> list[TrainingJob]:
        """Oldest first."""
        found = []
        for number in count(1):
            try:
                found.append(self.describe(f"{JOB_PREFIX}{run}-{number}"))
            except EndpointError as error:
                if error.code not in ("ValidationException", "ResourceNotFound"):
                    raise
                break
        return found

    def start(
        self, run: str, number: int, files: Path, *, tunes: bool, hours: float, spot: bool
    ) -> TrainingJob:
        for file in files.iterdir():
            target = folder_in(self.setup, INPUT, run) / file.name
            with aws_errors(str(target)), file.open("rb") as content:
                self.s3.upload_fileobj(content, target.bucket, target.key)
        request = job_request(self.setup, run, tunes=tunes, hours=hours, spot=spot)
        quota = training_quota(self.setup.instance_type, spot=spot)
        try:
            return self._create(f"{JOB_PREFIX}{run}-{number}", request, self._tags, quota, 1)
        except (ConfigurationError, InvalidRequestError) as error:
            refusal = str(error.__cause__ if isinstance(error, ConfigurationError) else error)
            if hours <= QUOTA_HOURS or quota in refusal:
                raise
            raise ConfigurationError(
                f"{refusal} --max-hours {hours:g} needs the quota '{TIME_QUOTA}' to be "
                f"{hours * 3600:,.0f} seconds; raise it in Service Quotas, or give its default of "
                f"{QUOTA_HOURS} hours, and repeat the command to go on from the checkpoint"
            ) from error

    def _watcher(self, job: TrainingJob) -> Callable[[TrainingJob], str]:
        """It also shows the new lines of the job's log."""
        shown: dict[str, int] = {}  # each event's time, by its id
        may_read_log = True

        def progress_of(job: TrainingJob) -> str:
            nonlocal may_read_log
            since = max(0, max(shown.values(), default=0) - _LATE_MILLISECONDS)
            try:
                for event in self._log_events(job.name, startTime=since) if may_read_log else ():
                    if event["eventId"] not in shown:
                        shown[event["eventId"]] = event["timestamp"]
                        say(f"  {event['message'].rstrip()}")
            except AccessDeniedError:
                may_read_log = False
                say(f"You may not read {self._log_group}, so only the job's status is shown.")
            except EndpointError:
                pass  # an account's first job has no log group until it starts
            return job.stage

        return progress_of

    def _read(self, described: Mapping[str, Any], **common: str) -> TrainingJob:
        return TrainingJob(
            **common,
            output=S3Path.parse(described["OutputDataConfig"]["S3OutputPath"]) / common["name"],
            billed_seconds=described.get("BillableTimeInSeconds"),
        )
