"""What a check found."""

from dataclasses import dataclass
from enum import StrEnum

from decision_client import EndpointError


class Status(StrEnum):
    OK = "ok"
    FIX = "fix"
    UNKNOWN = "could not check"


@dataclass(frozen=True)
class Finding:
    status: Status
    subject: str
    detail: str
    command: str | None = None
    """What fixes it."""


def unknown(subject: str, error: EndpointError) -> Finding:
    return Finding(Status.UNKNOWN, subject, str(error))
