"""A resource behind the CDK's provider framework, which calls every few seconds until done."""

import hashlib
import json
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .artifacts.request import (
    DEADLINE_SECONDS,
    DELETE_DEADLINE_SECONDS,
    Attributes,
    Failure,
    Request,
)
from .retries import is_transient


@dataclass(frozen=True)
class Polled:
    """Both functions are called repeatedly, and nothing is remembered in between."""

    create: Callable[[Request], Attributes | None]
    """Works towards a Create or an Update. Returns None until that is done."""
    delete: Callable[[Request], bool] = lambda _: True
    """Works towards a Delete. Returns False until that is done."""
    named_by: str | None = None
    """The property that is its physical id. Default: a hash of them all."""

    def __call__(self, event: Mapping[str, Any], _context: object) -> dict[str, Any]:
        # The framework adds what the first call returns to the event of every poll. The first call
        # does no work, so that every AWS call has the polls' retries.
        if "ReceivedAt" not in event:
            return {"PhysicalResourceId": self._physical_id(event), "ReceivedAt": time.time()}
        request = Request(
            id=event["RequestId"],
            resource=f"{event.get('LogicalResourceId')} {event['PhysicalResourceId']}",
            properties=event["ResourceProperties"],
            received_at=event["ReceivedAt"],
            old_properties=event.get("OldResourceProperties"),
        )
        if event["RequestType"] == "Delete":
            return {"IsComplete": self._poll_delete(request)}
        data = self._poll_create(request)
        return {"IsComplete": False} if data is None else {"IsComplete": True, "Data": data}

    def _physical_id(self, event: Mapping[str, Any]) -> str:
        """A new id makes CloudFormation send a Delete with the old properties."""
        properties = event["ResourceProperties"]
        if event["RequestType"] == "Delete":
            return str(event["PhysicalResourceId"])
        if self.named_by:
            return str(properties[self.named_by])
        return hashlib.sha256(json.dumps(properties, sort_keys=True).encode()).hexdigest()[:32]

    def _poll_create(self, request: Request) -> Attributes | None:
        try:
            return self.create(request)
        except Exception as error:
            if not is_transient(error, request.age):
                raise
            if request.age > DEADLINE_SECONDS:
                raise Failure(f"Gave up after {DEADLINE_SECONDS // 60} minutes: {error}") from error
            print(f"Will try again: {error}")
            return None

    def _poll_delete(self, request: Request) -> bool:
        # A Delete never fails: that would leave the stack stuck, with its endpoint perhaps billing.
        try:
            done = self.delete(request)
        except Exception as error:
            traceback.print_exception(error)
            done = not is_transient(error, request.age)
        return done or request.age > DELETE_DEADLINE_SECONDS
