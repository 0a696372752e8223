"""Starts, follows, stops and explains a SageMaker job, of either kind."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import boto3

from decision_cli.terminal import say
from decision_client import ConfigurationError, EndpointError, NoAnswerError, UnavailableError
from decision_client.connections.aws import service_client
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_sagemaker import SageMakerClient

#: The constructs' grants cover only the jobs whose names start with this.
JOB_PREFIX = "decisions-"
POLL_SECONDS = 15.0
_REPEAT_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class SageMakerJob:
    name: str
    status: str
    stage: str
    """A training job's secondary status, such as Downloading. Otherwise the status."""
    failure: str

    @property
    def running(self) -> bool:
        return self.status in ("InProgress", "Stopping")


JobT = TypeVar("JobT", bound=SageMakerJob)


class JobRunner(ABC, Generic[JobT]):
    kind: ClassVar[str]
    """Training or Transform. SageMaker names the calls and fields of both in the same way."""
    advice: ClassVar[Mapping[str, str]]
    """The likely cause of a failure, by a pattern in its stage or reason."""

    def __init__(self, session: boto3.Session, region: str | None) -> None:
        self._sagemaker: SageMakerClient = service_client(session, "sagemaker", region)
        self.region = self._sagemaker.meta.region_name
        self.s3: S3Client = service_client(session, "s3", self.region)
        self._logs: CloudWatchLogsClient = service_client(session, "logs", self.region)
        self._log_group = f"/aws/sagemaker/{self.kind}Jobs"

    def describe(self, name: str) -> JobT:
        return self._job(self._call("describe", name))

    def stop(self, job: JobT) -> None:
        if job.status == "InProgress":
            self._call("stop", job.name)

    def wait_for(self, job: JobT) -> JobT:
        """Shows the job's progress until it has ended."""
        if not job.running:
            return job
        progress_of, shown = self._watcher(job), ""
        shown_at = started = time.monotonic()
        while job.running:
            try:
                progress = progress_of(job := self.describe(job.name))
            except (UnavailableError, NoAnswerError):  # a job outlasts a laptop's network
                progress = "AWS cannot be reached; still trying"
            now = time.monotonic()
            if progress != shown or now - shown_at > _REPEAT_SECONDS:
                say(f"{timedelta(seconds=round(now - started))} {progress}")
                shown, shown_at = progress, now
            if job.running:
                time.sleep(POLL_SECONDS)
        return job

    def explain(self, job: JobT, *details: str) -> list[str]:
        """Why a job ended early, as lines of an error message."""
        ending = f"failed: {job.failure}" if job.status == "Failed" else "was stopped"
        signs = f"{job.stage} {job.failure}"
        return [
            f"job {job.name} {ending}",
            *(f"Likely cause: {t}" for sign, t in self.advice.items() if re.search(sign, signs)),
            *details,
            f"Its log: aws logs tail {self._log_group} --log-stream-name-prefix {job.name}/ "
            f"--since 30d --region {self.region}",
        ]

    @abstractmethod
    def _read(self, described: Mapping[str, Any], **common: str) -> JobT:
        """The job, from its description or its request. `common` holds the shared fields."""

    @abstractmethod
    def _watcher(self, job: JobT) -> Callable[[JobT], str]:
        """A function that is called at each poll, and puts the job's progress into words."""

    def _create(
        self, name: str, request: Mapping[str, Any], tags: Mapping[str, str], quota: str, count: int
    ) -> JobT:
        """The job gets those `tags` that the user set. It needs `count` instances of `quota`."""
        if own := [key for key in tags if not key.startswith(("aws:", "decisions:"))]:
            request = {**request, "Tags": [{"Key": key, "Value": tags[key]} for key in own]}
        try:
            self._call("create", name, **request)
        except EndpointError as error:
            if error.code == "ResourceLimitExceeded":
                raise ConfigurationError(
                    f"{error} The quota '{quota}' must allow {count} more; `decisions doctor` "
                    "prints the command that raises it"
                ) from error
            if error.code != "ResourceInUse":  # which means that boto3 sent it twice
                raise
        started = {f"{self.kind}JobName": name, f"{self.kind}JobStatus": "InProgress"}
        return self._job({**request, **started})

    def _log_events(self, name: str, **filters: Any) -> Iterator[Any]:
        with aws_errors(self._log_group):
            pages = self._logs.get_paginator("filter_log_events").paginate(
                logGroupName=self._log_group, logStreamNamePrefix=f"{name}/", **filters
            )
            yield from pages.search("events[]")

    def _call(self, verb: str, name: str, **request: Any) -> Any:
        operation = getattr(self._sagemaker, f"{verb}_{self.kind.lower()}_job")
        with aws_errors(f"job {name} in {self.region}"):
            return operation(**{f"{self.kind}JobName": name}, **request)

    def _job(self, described: Mapping[str, Any]) -> JobT:
        status = described[f"{self.kind}JobStatus"]
        return self._read(
            described,
            name=described[f"{self.kind}JobName"],
            status=status,
            stage=described.get("SecondaryStatus", status),
            failure=described.get("FailureReason", ""),
        )
