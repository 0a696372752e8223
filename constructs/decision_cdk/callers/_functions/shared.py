"""What the functions share with each other and with the constructs. It imports no SDK."""

import hashlib
import json
import os
from enum import StrEnum
from typing import Any

SHORTEST_KEY = 20
Event = dict[str, Any]


class Variable(StrEnum):
    ENDPOINT = "DECISION_ENDPOINT"
    """`add_client_to` derives the next two from it."""
    REGION = "DECISION_ENDPOINT_REGION"
    ASYNC_INPUT = "DECISION_ENDPOINT_ASYNC_INPUT"
    COMPONENT = "INFERENCE_COMPONENT"
    ANSWER_SECONDS = "ANSWER_SECONDS"
    API_ID = "API_ID"
    KEY_NAMES = "KEY_NAMES"
    OVERLAP_SECONDS = "OVERLAP_SECONDS"


def secret_name(api_id: str, key_name: str) -> str:
    return f"decision-api/{api_id}/{key_name}"


def usage_plan_key(api_id: str, key_name: str) -> str:
    """What a usage plan counts a key's requests under.

    API Gateway calls this an API key, but takes it only from the authorizer, so it opens nothing.
    It must be unique in the region, and 20 or more letters and digits.
    """
    return f"meter{api_id}{hashlib.sha256(key_name.encode()).hexdigest()[:16]}"


def endpoint_name() -> str:
    return os.environ[Variable.ENDPOINT]


def client_options() -> dict[str, Any]:
    """No function waits for an instance. The refused call starts one, and the caller retries."""
    return {
        "region": os.environ[Variable.REGION],
        "inference_component": os.environ.get(Variable.COMPONENT),
        "async_input": os.environ.get(Variable.ASYNC_INPUT),
        "timeout_seconds": float(os.environ[Variable.ANSWER_SECONDS]),
        "wait_seconds": 0,
    }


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
