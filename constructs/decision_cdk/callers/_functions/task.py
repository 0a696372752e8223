"""Asks once for a state machine. An exception's class is the error that its rules match."""

import json
from dataclasses import fields
from functools import cache
from typing import Any

from decision_client import Answer, Answers, DecisionClient, Retry

from .shared import client_options, endpoint_name


def handle(event: dict[str, Any], _context: object) -> dict[str, Any]:
    request = {"state": event["state"], "questions": json.loads(event["questions"])}
    return {name: _as_json(answer) for name, answer in Answers(_client().invoke(request)).items()}


def _as_json(answer: Answer) -> dict[str, Any]:
    """Every field is always there, since a Choice state fails on a path that is missing."""
    names = [field.name for field in fields(answer) if not field.name.startswith("raw")]
    return {name: getattr(answer, name) for name in ("top", "top_probability", *names)}


@cache
def _client() -> DecisionClient:
    # The state machine retries, because its waiting costs nothing.
    return DecisionClient(endpoint_name(), retry=Retry(attempts=1), **client_options())
