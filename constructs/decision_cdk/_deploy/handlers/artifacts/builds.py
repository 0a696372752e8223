"""Starts, follows and stops the builds of one job.

Nothing is stored between polls. A build is found again by its variables, which name its job and
its request.
"""

from typing import TYPE_CHECKING, Any

import boto3
from botocore.exceptions import ClientError

from ..retries import IAM_LAG_SECONDS
from .build_report import BuildReport
from .request import CLIENT_CONFIG, DEADLINE_SECONDS, Failure, Request

if TYPE_CHECKING:
    from mypy_boto3_codebuild.type_defs import BuildTypeDef

_MAX_ATTEMPTS = 5
_BEFORE_THE_SCRIPT = ("SUBMITTED", "QUEUED", "PROVISIONING", "DOWNLOAD_SOURCE")


class BuildRunner:
    def __init__(self, request: Request, job: str, title: str) -> None:
        self._request = request
        self._job = job
        self._title = title
        self._project = request.properties["ProjectName"]
        self._codebuild = boto3.client("codebuild", config=CLIENT_CONFIG)

    def advance(self) -> bool:
        """Take the next step, and say whether the job has been done."""
        attempts = self._builds_with("REQUEST_ID", self._request.id)
        latest = attempts[0] if attempts else None
        if latest and latest["buildStatus"] == "SUCCEEDED":
            return True
        is_late = self._request.age > DEADLINE_SECONDS
        if latest and latest["buildStatus"] == "IN_PROGRESS":
            if not is_late:
                return False
            self._codebuild.stop_build(id=latest["id"])
            raise Failure(
                BuildReport(latest).reason(
                    f"{self._title} was stopped in phase {latest.get('currentPhase')} after "
                    f"{DEADLINE_SECONDS // 60} minutes, as CloudFormation waits only an hour"
                )
            )
        if latest:
            report = BuildReport(latest)
            if is_late or len(attempts) >= _MAX_ATTEMPTS or not self._may_work_next_time(report):
                raise Failure(report.reason(f"{self._title} failed"))
        self._start(attempt=len(attempts) + 1)
        return False

    def stop(self) -> bool:
        """Stop what is running for this job, and say whether nothing was."""
        builds = self._builds_with("JOB", self._job)
        running = [build for build in builds if build["buildStatus"] == "IN_PROGRESS"]
        for build in running:
            self._codebuild.stop_build(id=build["id"])
        return not running

    def _may_work_next_time(self, report: BuildReport) -> bool:
        if report.status == "STOPPED":
            return False
        if report.status == "FAULT" or report.failed_phase in _BEFORE_THE_SCRIPT:
            return True
        # S3 answers a HEAD request with a bare 403.
        is_denied = "AccessDenied" in report.cause or "(403)" in report.cause
        return is_denied and self._request.age < IAM_LAG_SECONDS

    def _builds_with(self, variable: str, value: str) -> list["BuildTypeDef"]:
        """Newest first. That is the default order, and asking for it fails past 100 builds."""
        ids = self._codebuild.list_builds_for_project(projectName=self._project)["ids"][:25]
        builds = self._codebuild.batch_get_builds(ids=ids)["builds"] if ids else []
        matching = [
            build
            for build in builds
            for entry in build.get("environment", {}).get("environmentVariables", [])
            if (entry["name"], entry["value"]) == (variable, value)
        ]
        return sorted(matching, key=lambda build: build["buildNumber"], reverse=True)

    def _start(self, attempt: int) -> None:
        # A rollback resets the project's source while this request may still be starting builds.
        source = self._request.properties.get("SourceLocation")
        overrides: dict[str, Any] = {"sourceLocationOverride": source} if source else {}
        try:
            self._codebuild.start_build(
                projectName=self._project,
                environmentVariablesOverride=[
                    {"name": "JOB", "value": self._job, "type": "PLAINTEXT"},
                    {"name": "REQUEST_ID", "value": self._request.id, "type": "PLAINTEXT"},
                ],
                # A build that is not listed yet is not started twice.
                idempotencyToken=f"{self._request.id}-{attempt}",
                **overrides,
            )
        except ClientError as error:
            # A quota of 0 never frees up. Any other does when the account's builds end.
            if "more than 0 " in str(error):
                raise Failure(
                    f"{self._title} cannot start: {error}. In Service Quotas, ask for CodeBuild's "
                    "concurrently running builds for Linux/Small, Medium and Large (for Graviton, "
                    "ARM/Medium and Large) to be raised."
                ) from error
            raise
