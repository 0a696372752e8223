"""Lets a request in if it has a valid bearer key, and says whose rate limit it counts against."""

import os
from functools import cache
from typing import Any

from .keyring import Keyring
from .shared import Event, Variable, header, log, secret_name, usage_plan_key


def handle(event: Event, _context: object) -> dict[str, Any]:
    scheme, _, key = header(event, "authorization").strip().partition(" ")
    name = _keyring().owner(key.strip()) if scheme.lower() == "bearer" else None
    if name is None:
        log(event, status=401, code="invalid_api_key")
        raise PermissionError("Unauthorized")  # exactly this text makes API Gateway answer 401
    allow = {"Effect": "Allow", "Action": "execute-api:Invoke", "Resource": _stage_of(event)}
    return {
        "principalId": name,
        "usageIdentifierKey": usage_plan_key(os.environ[Variable.API_ID], name),
        "policyDocument": {"Version": "2012-10-17", "Statement": [allow]},
    }


def _stage_of(event: Event) -> str:
    """The whole stage, since the ARN of one request holds its path, which may be too long."""
    api, stage, _ = event["methodArn"].split("/", 2)
    return f"{api}/{stage}/*"


@cache
def _keyring() -> Keyring:
    api_id, names = os.environ[Variable.API_ID], os.environ[Variable.KEY_NAMES].split(",")
    secrets = {name: secret_name(api_id, name) for name in names}
    return Keyring(secrets, float(os.environ[Variable.OVERLAP_SECONDS]))
