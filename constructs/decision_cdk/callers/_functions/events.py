"""Reads API Gateway's events, and writes the access log."""

import json
from typing import Any

Event = dict[str, Any]


def header(event: Event, name: str) -> str:
    """`name` is in lower case. The event keeps the caller's own spelling."""
    headers: dict[str, str] = event.get("headers") or {}
    return next((value for key, value in headers.items() if key.lower() == name), "")


def log(event: Event, **fields: object) -> None:
    """Nothing that the caller wrote belongs here: no body, header, query or unknown path."""
    request = event["requestContext"]
    origin = {"gateway_request_id": request.get("requestId"), "ip": request["identity"]["sourceIp"]}
    print(
        json.dumps({name: value for name, value in (origin | fields).items() if value is not None})
    )
