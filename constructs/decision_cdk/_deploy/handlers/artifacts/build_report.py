"""Why a build failed, in a form that fits CloudFormation's events."""

import os
import re
import time
from collections import deque
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from .request import CLIENT_CONFIG

if TYPE_CHECKING:
    from mypy_boto3_codebuild.type_defs import BuildTypeDef

_CAUSE = "CAUSE: "
# The whole response may have 4,096 bytes, and the framework adds ids and a stack trace.
_MAX_CAUSE_LENGTH = 700
# Together under the 1 MiB that one PutLogEvents takes.
_KEPT_LINES = 500
_MAX_LINE_LENGTH = 2000
_MAX_PAGES = 20
_KEPT_DAYS = 14


class BuildReport:
    def __init__(self, build: "BuildTypeDef") -> None:
        self._build = build
        self._logs = boto3.client("logs", config=CLIENT_CONFIG)
        self._failed_phases = [
            phase
            for phase in build.get("phases", [])
            if phase.get("phaseStatus") not in (None, "SUCCEEDED", "IN_PROGRESS")
        ]
        self.status = build["buildStatus"]
        self.failed_phase = self._failed_phases[0]["phaseType"] if self._failed_phases else None

    @cached_property
    def cause(self) -> str:
        """The cause that the script printed, or else CodeBuild's messages."""
        for line in reversed(self._lines):
            if line.startswith(_CAUSE):
                return line.removeprefix(_CAUSE)
        details = [
            context["message"]
            for phase in self._failed_phases
            for context in phase.get("contexts", [])
            if context.get("message")
        ]
        where = f" in phase {self.failed_phase}" if self.failed_phase else ""
        output = [line for line in self._lines if line and not line.startswith("[Container]")]
        last_line = [f"Last output: {line}" for line in output[-1:]]
        return " ".join([f"{self.status}{where}.", *details, *last_line])

    def reason(self, headline: str) -> str:
        cause = self.cause
        if len(cause) > _MAX_CAUSE_LENGTH:
            half = _MAX_CAUSE_LENGTH // 2
            cause = f"{cause[:half]} ... {cause[-half:]}"
        return f"{headline}: {_printable(cause)} Log: {self._log_link()}"

    @cached_property
    def _lines(self) -> list[str]:
        """The end of the log. A build that died early has none."""
        location = self._build.get("logs", {})
        lines: deque[str] = deque(maxlen=_KEPT_LINES)
        if "groupName" not in location or "streamName" not in location:
            return []
        group, stream = location["groupName"], location["streamName"]
        with suppress(BotoCoreError, ClientError):
            page = self._logs.get_log_events(
                logGroupName=group, logStreamName=stream, startFromHead=True
            )
            # A page may be empty in mid-stream. The end is where the token repeats.
            for _ in range(_MAX_PAGES):
                lines.extend(
                    _printable(line)[:_MAX_LINE_LENGTH].rstrip()
                    for event in page["events"]
                    for line in event["message"].splitlines()
                )
                token = page["nextForwardToken"]
                page = self._logs.get_log_events(
                    logGroupName=group, logStreamName=stream, startFromHead=True, nextToken=token
                )
                if page["nextForwardToken"] == token and not page["events"]:
                    break
        return list(lines)

    def _log_link(self) -> str:
        """Link to a copy, because the rollback of a first deploy deletes the stack's log group."""
        original = self._build.get("logs", {}).get("deepLink")
        group = os.environ["FAILED_BUILDS_LOG_GROUP"]
        stream = self._build["id"].replace(":", "/")
        try:
            self._copy_log(group, stream)
        except (BotoCoreError, ClientError) as error:
            print(f"Could not keep the log: {error}")
            return original or f"see CodeBuild build {self._build['id']}"
        # CodeBuild's own link knows the console of this partition.
        console = urlsplit(original or "").netloc or "console.aws.amazon.com"
        return (
            f"https://{console}/cloudwatch/home?region={self._logs.meta.region_name}"
            f"#logsV2:log-groups/log-group/{_escape(group)}/log-events/{_escape(stream)}"
        )

    def _copy_log(self, group: str, stream: str) -> None:
        self._create_group(group)
        self._logs.put_retention_policy(logGroupName=group, retentionInDays=_KEPT_DAYS)
        with suppress(self._logs.exceptions.ResourceAlreadyExistsException):
            self._logs.create_log_stream(logGroupName=group, logStreamName=stream)
        now = int(time.time() * 1000)
        lines = [line for line in self._lines if line] or [self.cause]
        self._logs.put_log_events(
            logGroupName=group,
            logStreamName=stream,
            logEvents=[{"timestamp": now, "message": line} for line in lines],
        )

    def _create_group(self, group: str) -> None:
        """With the key and the tags of the stack's own group, which an account may insist on."""
        options: dict[str, Any] = {}
        if key := os.environ.get("FAILED_BUILDS_KEY"):
            options["kmsKeyId"] = key
        if original := os.environ.get("FAILED_BUILDS_TAGS_FROM"):
            tags = self._logs.list_tags_for_resource(resourceArn=original).get("tags", {})
            if own := {name: value for name, value in tags.items() if not name.startswith("aws:")}:
                options["tags"] = own
        try:
            self._logs.create_log_group(logGroupName=group, **options)
        except self._logs.exceptions.ResourceAlreadyExistsException:
            # It may date from before the stack had this key.
            if key:
                self._logs.associate_kms_key(logGroupName=group, kmsKeyId=key)


def _printable(text: str) -> str:
    """Plain ASCII, so that a length in characters is also one in bytes."""
    return re.sub(r"[^ -~]", "?", re.sub(r"\s", " ", text))


def _escape(name: str) -> str:
    """As the CloudWatch console writes a name in its URLs."""
    return quote(name, safe="").replace("%", "$25")
