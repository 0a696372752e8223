"""The ways to reach an endpoint. None retries a failure, and each raises only `EndpointError`."""

import math
import os
import re
import ssl
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import urlsplit

import boto3

from decision_client.errors import ConfigurationError
from decision_client.replies import json_object

JSON = "application/json"
REQUEST_ID_HEADER = "x-typesafe-request-id"
#: How long SageMaker lets a container work on a request, and lets a serverless one start.
CONTAINER_SECONDS, COLD_START_SECONDS = 60.0, 180.0
#: Longer than SageMaker gives a container, so that we never give up before it does.
TIMEOUT_SECONDS = 70.0
#: How long to wait for an endpoint that has scaled to zero to start an instance and its model.
WAIT_SECONDS = 900.0
CONNECT_SECONDS = 5.0
#: Connections kept open. Any beyond these are closed after use.
POOL_SIZE = 64
_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?")


@dataclass(kw_only=True, eq=False, repr=False)
class ConnectionOptions:
    """The settings that the clients and transports share. They are read once, on connecting."""

    region: str | None = None
    profile: str | None = None
    session: boto3.Session | None = None
    endpoint_url: str | None = None
    timeout_seconds: float = TIMEOUT_SECONDS
    wait_seconds: float = WAIT_SECONDS
    inference_component: str | None = None
    asynchronous: bool = False
    async_input: str | None = None
    ca_bundle: str | os.PathLike[str] | None = None
    """A PEM file of the certificates to trust, in place of the public authorities."""

    def __post_init__(self) -> None:
        if self.ca_bundle is not None:
            _check_certificates(self.ca_bundle)
        if not 0 < (limit := self.timeout_seconds) < math.inf:
            raise ConfigurationError(f"the timeout ({limit}) must be a positive number of seconds")
        if isinstance(self.asynchronous, str):
            raise ConfigurationError(f"asynchronous ({self.asynchronous!r}) must be True or False")
        if self.inference_component is not None:
            checked_name("inference_component", self.inference_component)
            if self.asynchronous or self.async_input is not None:
                raise ConfigurationError("an asynchronous endpoint has no inference component")


@dataclass(frozen=True)
class Reply:
    body: bytes
    content_type: str = JSON
    request_id: str | None = None

    def _parsed(self) -> dict[str, Any] | None:
        return json_object(self.body)


class Connection(Protocol):
    """Carries a request to an endpoint. Threads share one, and a failure is an `EndpointError`."""

    def send(self, body: bytes, content_type: str) -> Reply: ...

    def close(self) -> None: ...


def checked_name(kind: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ConfigurationError(
            f"{kind} ({name!r}) must be a name of up to 63 letters, digits and hyphens, "
            "not an ARN or a URL"
        )
    return name


def _check_certificates(file: str | os.PathLike[str]) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except (OSError, TypeError, ValueError) as error:
        raise ConfigurationError(
            f"the CA bundle ({file}) must be a file of PEM certificates: {error}"
        ) from error


def is_loopback(url: str) -> bool:
    """Whether it names this machine, which an HTTP proxy could not reach."""
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
