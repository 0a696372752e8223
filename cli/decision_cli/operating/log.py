"""Reads a log from all its streams in order of time, and says what each line means."""

import heapq
import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from decision_client import AccessDeniedError, ConfigurationError, EndpointError
from decision_client.connections.failures import aws_errors
from decision_client.replies import json_object
from decision_lab.captures.span import Span, stamp
from decision_lab.progress import log
from decision_lab.text import printable, printable_lines

POLL_SECONDS = 2
# Instances deliver their lines late, and each with its own delay. So a poll reads the last half
# minute again, and every fifteenth reads the last ten minutes.
_OVERLAP_MS, _LONG_OVERLAP_MS, _POLLS_PER_LONG = 30_000, 600_000, 15
# Metrics make up most of a busy endpoint's log.
_NO_METRICS = '-"CloudWatchMetrics"'
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FAILURE = re.compile(
    r"(?i:error|exception|traceback|fatal|fail|warn|out of memory|killed)"
    r'|^\s+File "'  # in a traceback
    r"|^(\S+ )?[EW] "  # llama.cpp's level
    r"|\b(GET|POST) /.* [45]\d\d\b"
)


@dataclass(frozen=True)
class Line:
    milliseconds: int
    stream: str
    message: str

    @cached_property
    def fields(self) -> Mapping[str, Any] | None:
        """Our runtime and the API's functions write JSON, and AWS's containers plain text."""
        return json_object(self.message)

    @property
    def is_failure(self) -> bool:
        if (fields := self.fields) is None:
            return bool(_FAILURE.search(_COLOUR.sub("", self.message)))
        if fields.get("event") == "engine_output":
            return bool(_FAILURE.search(str(fields.get("line"))))
        return (
            str(fields.get("level")).lower() in ("warn", "warning", "error", "fatal")
            or fields.get("event") == "caller_left"  # as SageMaker does when its time is up
            or str(fields.get("status")).startswith(("4", "5"))
            or not fields.keys().isdisjoint({"fault", "errorMessage"})
        )

    def as_json(self) -> str:
        content = {"message": self.message} if self.fields is None else {"fields": self.fields}
        return json.dumps({"time": self._time, "stream": self.stream, **content})

    def as_text(self) -> str:
        """Later lines of a message are indented, so that none can pass for an event."""
        text = self.message if self.fields is None else _in_words(dict(self.fields))
        lines = printable_lines(_COLOUR.sub("", text).replace("\r\n", "\n").rstrip())
        return f"{self._time}  {printable(self.stream)}  " + lines.replace("\n", "\n    ")

    @property
    def _time(self) -> str:
        return stamp(self.milliseconds // 1000).replace("Z", f".{self.milliseconds % 1000:03}Z")


def _in_words(fields: dict[str, Any]) -> str:
    if fields.get("event") == "engine_output":
        return f"{fields.get('engine', 'model')} engine: {fields.get('line')}"
    fields.pop("time", None)
    level, event = str(fields.pop("level", "info")), str(fields.pop("event", ""))
    pairs = (f"{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in fields.items())
    return " ".join(filter(None, ["" if level == "info" else level.upper(), event, *pairs]))


def groups_of(endpoint: str) -> list[str]:
    """SageMaker is not asked for the mode, because a failed deploy leaves a log and no endpoint."""
    return [f"/aws/sagemaker/{kind}/{endpoint}" for kind in ("Endpoints", "InferenceComponents")]


def existing(client: Any, groups: Sequence[str], since: float) -> list[str]:
    """A policy may cover only the right one, so a refusal counts only if none can be read."""
    found, refusal = [], None
    for group in groups:
        try:
            with aws_errors("logs:FilterLogEvents"):
                client.filter_log_events(logGroupName=group, startTime=int(1000 * since), limit=1)
            found.append(group)
        except AccessDeniedError as error:
            refusal = error
        except EndpointError as error:
            if error.code != "ResourceNotFoundException":
                raise
    if not found:
        raise refusal or ConfigurationError(
            f"{client.meta.region_name} has no log group {' or '.join(groups)}; "
            "`decisions status` lists the endpoints"
        )
    return found


def read(client: Any, groups: Sequence[str], span: Span) -> Iterator[Line]:
    end = {"endTime": int(1000 * span.until) - 1} if math.isfinite(span.until) else {}
    return map(_line, _events(client, groups, int(1000 * span.since), **end))


def follow(client: Any, groups: Sequence[str], since: float) -> Iterator[Line]:
    """Never ends. An outage delays lines, and neither loses nor repeats them."""
    first = reached = int(1000 * since)
    seen: dict[str, int] = {}
    for poll in count(1):
        overlap = _OVERLAP_MS if poll % _POLLS_PER_LONG else _LONG_OVERLAP_MS
        now, newest = int(1000 * time.time()), reached
        try:
            for event in _events(client, groups, max(first, reached - overlap)):
                newest = max(newest, event["timestamp"])
                if event["eventId"] not in seen:
                    seen[event["eventId"]] = event["timestamp"]
                    yield _line(event)
        except EndpointError as error:
            if not (error.retryable or error.status >= 500):
                raise
            log.warning(f"{error}; trying again")
        else:
            # Whichever is earlier, since this machine's clock or an instance's may be ahead.
            reached = max(reached, min(newest, now))
            seen = {key: at for key, at in seen.items() if at >= reached - _LONG_OVERLAP_MS}
        time.sleep(POLL_SECONDS)


def _events(client: Any, groups: Sequence[str], start: int, **end: int) -> Iterator[dict[str, Any]]:
    listing = client.get_paginator("filter_log_events")
    paged = (
        listing.paginate(logGroupName=group, startTime=start, filterPattern=_NO_METRICS, **end)
        for group in groups
    )
    with aws_errors("logs:FilterLogEvents"):
        events = (pages.search("events[]") for pages in paged)
        yield from heapq.merge(*events, key=lambda event: event["timestamp"])


def _line(event: Mapping[str, Any]) -> Line:
    return Line(event["timestamp"], event["logStreamName"], event["message"])
