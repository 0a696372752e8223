"""The clients of one region, and the parts of an answer that could not be read."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from decision_client import EndpointError
from decision_client.connections.aws import aws_session, service_client

# SageMaker allows an account only a few descriptions a second. These take about a minute in all.
_ATTEMPTS = 10


class Reader:
    def __init__(self, profile: str | None, region: str | None) -> None:
        self._session, self._region = aws_session(profile), region
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()  # a session is not safe for threads, though its clients are
        self.unread: dict[str, str] = {}
        """The first error of each part. AWS's refusals name the permission that is missing."""

    def client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                self._clients[service] = service_client(
                    self._session, service, self._region, attempts=_ATTEMPTS
                )
            return self._clients[service]

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A failure inside costs only this part of the answer."""
        try:
            yield
        except EndpointError as error:
            self.unread.setdefault(part, str(error))
