"""Finds, starts, follows and stops training jobs.

A run is named after its input, and its attempts are numbered. So the same command finds its job
again, from any machine, and a new attempt has the last one's checkpoint.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3

from decision_cli.batch.jobs import JOB_PREFIX, creating, training_quota
from decision_cli.batch.watching import follow, likely_causes
from decision_cli.jobs.site import Site, read_site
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
from decision_core.provisioning.training_site import INPUT, LOG_GROUP

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_sagemaker import SageMakerClient

TIME_QUOTA, QUOTA_HOURS = "Longest run time for a training job", 120
# A line can reach CloudWatch after a later one.
_LATE_MILLISECONDS = 120_000
_ADVICE = {
    r"MaxRuntimeExceeded": "it reached --max-hours",
    r"MaxWaitTimeExceeded": "there was too little spot capacity; try later, or without --spot",
    r"CapacityError": "AWS has no such instance free; try later, or change instance_type",
    r"AccessDenied|Access Denied|not authorized|KMS": (
        "the role must be able to read and write the job's folders, and to use their key"
    ),
    r"Data download failed": "the subnets need a route to S3, such as a gateway endpoint",
}


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    status: str
    stage: str
    failure: str
    output: S3Path
    billed_seconds: int | None

    @property
    def running(self) -> bool:
        return self.status in ("InProgress", "Stopping")

    @property
    def attempt(self) -> int:
        return int(self.name.rpartition("-")[2])


class TrainingJobs:
    def __init__(self, session: boto3.Session, region: str | None, site: str) -> None:
        self._sagemaker: SageMakerClient = service_client(session, "sagemaker", region)
        self.region = self._sagemaker.meta.region_name
        self._logs: CloudWatchLogsClient = service_client(session, "logs", self.region)
        self.s3: S3Client = service_client(session, "s3", self.region)
        self.site: Site = read_site(service_client(session, "ssm", self.region), site)

    def latest(self, run: str) -> Job | None:
        found = None
        for attempt in count(1):
            try:
                found = self._describe(_name(run, attempt))
            except EndpointError as error:
                if error.code not in ("ValidationException", "ResourceNotFound"):
                    raise
                break
        return found

    def start(
        self, run: str, files: Path, after: Job | None, *, tunes: bool, hours: float, spot: bool
    ) -> Job:
        for file in files.iterdir():
            target = self.site.folder(INPUT, run) / file.name
            with aws_errors(str(target)), file.open("rb") as content:
                self.s3.upload_fileobj(content, target.bucket, target.key)
        name = _name(run, after.attempt + 1 if after else 1)
        request = self.site.request(name, run, tunes=tunes, hours=hours, spot=spot)
        quota = training_quota(self.site.facts.instance_type, spot=spot)
        try:
            with creating(f"job {name} in {self.region}", quota, 1):
                self._sagemaker.create_training_job(**request)
        except (ConfigurationError, InvalidRequestError) as error:
            refusal = str(error.__cause__ if isinstance(error, ConfigurationError) else error)
            if hours <= QUOTA_HOURS or quota in refusal:
                raise
            raise ConfigurationError(
                f"{refusal} --max-hours {hours:g} needs the quota '{TIME_QUOTA}' to be "
                f"{hours * 3600:,.0f} seconds; raise it in Service Quotas, or give its default of "
                f"{QUOTA_HOURS} hours, and repeat the command to go on from the checkpoint"
            ) from error
        return _job(request | {"TrainingJobStatus": "InProgress"})

    def stop(self, job: Job) -> None:
        if job.status == "InProgress":
            with aws_errors(f"job {job.name} in {self.region}"):
                self._sagemaker.stop_training_job(TrainingJobName=job.name)

    def wait_for(self, job: Job) -> Job:
        log = _Log(self._logs, job.name)

        def look() -> tuple[str, bool]:
            nonlocal job
            job = self._describe(job.name)
            log.show_new_lines()
            return job.stage, job.running

        if job.running:
            follow(look)
        return job

    def explain(self, job: Job) -> list[str]:
        """Why a job that has ended made no model."""
        ending = f"failed: {job.failure}" if job.status == "Failed" else "was stopped"
        return [
            f"job {job.name} {ending}",
            *likely_causes(f"{job.stage} {job.failure}", _ADVICE),
            f"Its log: aws logs tail {LOG_GROUP} --log-stream-name-prefix {job.name}/ --since 30d "
            f"--region {self.region}",
        ]

    def _describe(self, name: str) -> Job:
        with aws_errors(f"job {name} in {self.region}"):
            return _job(self._sagemaker.describe_training_job(TrainingJobName=name))


class _Log:
    def __init__(self, logs: "CloudWatchLogsClient", job: str) -> None:
        self._logs, self._job = logs, job
        self._shown: set[str] = set()
        self._latest, self._is_allowed = 0, True

    def show_new_lines(self) -> None:
        if not self._is_allowed:
            return
        try:
            with aws_errors(LOG_GROUP):
                for event in self._events():
                    if event["eventId"] not in self._shown:
                        self._shown.add(event["eventId"])
                        self._latest = max(self._latest, event["timestamp"])
                        say(f"  {event['message'].rstrip()}")
        except AccessDeniedError:
            self._is_allowed = False
            say(f"You may not read {LOG_GROUP}, so only the job's status is shown.")
        except EndpointError:  # an account's first job has no log group until it starts
            return

    def _events(self) -> Any:
        pages = self._logs.get_paginator("filter_log_events").paginate(
            logGroupName=LOG_GROUP,
            logStreamNamePrefix=f"{self._job}/",
            startTime=max(0, self._latest - _LATE_MILLISECONDS),
        )
        return pages.search("events[]")


def _name(run: str, attempt: int) -> str:
    return f"{JOB_PREFIX}{run}-{attempt}"


def _job(described: Mapping[str, Any]) -> Job:
    name, status = described["TrainingJobName"], described["TrainingJobStatus"]
    return Job(
        name=name,
        status=status,
        stage=described.get("SecondaryStatus", status),
        failure=described.get("FailureReason", ""),
        output=S3Path.parse(described["OutputDataConfig"]["S3OutputPath"]) / name,
        billed_seconds=described.get("BillableTimeInSeconds"),
    )
