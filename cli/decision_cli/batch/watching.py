"""Follows a job to its end, and explains a failure."""

import re
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from decision_cli.batch.jobs import Job, Jobs
from decision_cli.terminal import say
from decision_client import EndpointError, NoAnswerError, UnavailableError
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient

POLL_SECONDS = 15.0
LOG_GROUP = "/aws/sagemaker/TransformJobs"
_REPEAT_SECONDS = 300
_LOG_LINES, _LOG_EVENTS = 5, 1000
_ADVICE = {
    r"CapacityError": "AWS has no such instance free; resume later, or with --instance-type",
    r"ping|health check": "the model did not start: it failed a deploy check, or ran out of memory",
    r"AccessDenied|Access Denied|not authorized|KMS": (
        "the Model's role must be able to read and write the job's folder, and to use its key"
    ),
}


def follow(look: Callable[[], tuple[str, bool]]) -> None:
    """Until a job of any kind has ended. `look` returns its state in words, and whether it runs."""
    shown, running = "", True
    shown_at = started = time.monotonic()
    while running:
        try:
            state, running = look()
        except (UnavailableError, NoAnswerError):  # a job outlasts a laptop's network
            state = "AWS cannot be reached; still trying"
        now = time.monotonic()
        if state != shown or now - shown_at > _REPEAT_SECONDS:
            say(f"{timedelta(seconds=round(now - started))} {state}")
            shown, shown_at = state, now
        if running:
            time.sleep(POLL_SECONDS)


def wait_for(jobs: Jobs, job: Job) -> Job:
    parts = job.workspace.parts()
    total = sum(part.sent for part in parts)

    def look() -> tuple[str, bool]:
        nonlocal job
        job, outputs = jobs.find(job.name), job.workspace.outputs()
        done = sum(part.sent for part in parts if part.name in outputs)
        return f"{job.status}: {done:,} of {total:,} lines", job.running

    if job.running:
        follow(look)
    return job


def likely_causes(failure: str, advice: Mapping[str, str]) -> list[str]:
    return [f"Likely cause: {text}" for sign, text in advice.items() if re.search(sign, failure)]


def explain(job: Job, logs: "CloudWatchLogsClient") -> list[str]:
    """Why a job that has ended left lines unscored."""
    if job.status == "Stopped":
        return [f"job {job.name} was stopped"]
    if job.status == "Completed":
        return [f"job {job.name} completed, but its output does not match its input"]
    return [
        f"job {job.name} failed: {job.failure}",
        *likely_causes(job.failure, _ADVICE),
        *_logged_errors(job, logs),
        f"Its log: aws logs tail {LOG_GROUP} --log-stream-name-prefix {job.name}/ --since 30d "
        f"--region {logs.meta.region_name}",
    ]


def _logged_errors(job: Job, logs: "CloudWatchLogsClient") -> list[str]:
    last: deque[str] = deque(maxlen=_LOG_LINES)
    # A job that never started has no log, and the caller may not be allowed to read it.
    with suppress(EndpointError), aws_errors(LOG_GROUP):
        for page in logs.get_paginator("filter_log_events").paginate(
            logGroupName=LOG_GROUP,
            logStreamNamePrefix=f"{job.name}/",
            filterPattern="?error ?Error",
            PaginationConfig={"MaxItems": _LOG_EVENTS},
        ):
            last.extend(f"  {event['message'].strip()[:500]}" for event in page["events"])
    return list(last)
