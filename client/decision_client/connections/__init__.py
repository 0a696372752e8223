"""The ways to reach an endpoint. None retries a failure, and each raises only `EndpointError`."""

import math
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urlsplit

import boto3

from decision_client.errors import ConfigurationError

JSON = "application/json"
REQUEST_ID_HEADER = "x-typesafe-request-id"
#: Longer than the 60 s that SageMaker gives a container, so that we never give up before it does.
TIMEOUT_SECONDS = 70.0
#: For an endpoint at zero: an alarm, a new instance, two downloads and the model's start.
WAIT_SECONDS = 900.0
CONNECT_SECONDS = 5.0
#: Connections kept open. Any beyond these are closed after use.
POOL_SIZE = 64


@dataclass(kw_only=True, eq=False, repr=False)
class ConnectionOptions:
    """A subclass's constructor lists all of these. They are read once, when it connects."""

    region: str | None = None
    profile: str | None = None
    session: boto3.Session | None = None
    endpoint_url: str | None = None
    timeout_seconds: float = TIMEOUT_SECONDS
    wait_seconds: float = WAIT_SECONDS
    inference_component: str | None = None
    asynchronous: bool = False
    async_input: str | None = None


@dataclass(frozen=True)
class Reply:
    body: bytes
    content_type: str = JSON
    request_id: str | None = None


class Connection(Protocol):
    """Carries a request to an endpoint. Threads share one, and a failure is an `EndpointError`."""

    def send(self, body: bytes, content_type: str) -> Reply: ...

    def close(self) -> None: ...


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise ConfigurationError(f"the timeout ({seconds}) must be a positive number of seconds")
    return seconds


def is_loopback(url: str) -> bool:
    """A company's HTTP proxy cannot reach these."""
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
