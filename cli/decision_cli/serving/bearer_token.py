"""Checks the form and age of a token for SageMaker's OpenAI route, but not its signature."""

import base64
import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from decision_client.openai_route import MAX_TOKEN_SECONDS, TOKEN_ACTION, TOKEN_HOST, TOKEN_PREFIX

_FIELDS = {
    "Action": TOKEN_ACTION,
    "Version": "1",
    "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
    "X-Amz-Credential": r"[^/]+/\d{8}/[a-z0-9-]+/sagemaker/aws4_request",
    "X-Amz-Date": r"\d{8}T\d{6}Z",
    "X-Amz-Expires": r"\d{1,9}",
    "X-Amz-SignedHeaders": "host",
    "X-Amz-Signature": "[0-9a-f]{64}",
}


def check_bearer_token(authorization: str) -> None:
    """Raises `ValueError` with what is wrong."""
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer" or not token.startswith(TOKEN_PREFIX):
        raise ValueError(f"it must start with {TOKEN_PREFIX}")
    url = base64.b64decode(token.removeprefix(TOKEN_PREFIX), validate=True).decode()
    host, _, query = url.partition("/?")
    if host != TOKEN_HOST:
        raise ValueError(f"it must be signed for {TOKEN_HOST}")
    fields = dict(parse_qsl(query))
    for name, pattern in _FIELDS.items():
        if not re.fullmatch(pattern, fields.get(name, "")):
            raise ValueError(f"its {name} is missing or wrong")
    if (lifetime := int(fields["X-Amz-Expires"])) > MAX_TOKEN_SECONDS:
        raise ValueError("it lasts more than 12 hours")
    age = datetime.now(UTC) - datetime.fromisoformat(fields["X-Amz-Date"])
    if age.total_seconds() > lifetime:
        raise ValueError("it has expired")
