"""One request from CloudFormation, and how long it may take."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from botocore.config import Config

#: Less than CloudFormation's hour, so that we can report the failure with a reason.
DEADLINE_SECONDS = 57 * 60
DELETE_DEADLINE_SECONDS = 5 * 60

#: A call that stalls gives way to the next poll, well within the function's time-out.
CLIENT_CONFIG = Config(
    connect_timeout=5, read_timeout=15, retries={"mode": "standard", "total_max_attempts": 3}
)

Attributes = dict[str, str]


class Failure(Exception):
    """Ends the request. The message becomes the reason in the stack's events."""


@dataclass(frozen=True, kw_only=True)
class Request:
    id: str
    resource: str
    """Its logical id and its physical id, with a space between them."""
    properties: Mapping[str, str]
    received_at: float
    old_properties: Mapping[str, str] | None = None

    @property
    def age(self) -> float:
        return time.time() - self.received_at
