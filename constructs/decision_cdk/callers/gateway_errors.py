"""API Gateway's own refusals, in the shape of the relay's, which each vendor's SDK reads."""

import json
from dataclasses import dataclass

from aws_cdk import aws_apigateway as apigateway


@dataclass(frozen=True)
class _Refusal:
    code: str
    message: str | None = None
    """Default: API Gateway's."""
    status: int | None = None
    """Default: API Gateway's."""
    retry_seconds: int | None = None


_UNCHECKED = _Refusal("unavailable", "the key could not be checked; try again", 503, 5)
_OVERLOADED = _Refusal("unavailable", "the API is overloaded or broken; try again", 503, 1)
_OF_ANY_API = {
    "DEFAULT_4XX": _Refusal("refused"),
    "DEFAULT_5XX": _Refusal("internal_error"),
    "THROTTLED": _Refusal("rate_limited", "too many requests; slow down", retry_seconds=1),
    "INTEGRATION_TIMEOUT": _Refusal("no_answer", "the endpoint did not answer in time"),
    # AWS does not say which of these a throttled function causes. Users' logs show the first.
    "INTEGRATION_FAILURE": _OVERLOADED,
    "API_CONFIGURATION_ERROR": _OVERLOADED,
}
_OF_KEYS = {
    "UNAUTHORIZED": _Refusal(
        "invalid_api_key", "the key is missing, wrong or retired; send Authorization: Bearer KEY"
    ),
    # The authorizer has accepted the key, so its usage plan has yet to reach every host.
    "INVALID_API_KEY": _Refusal("unavailable", "this new key is not active yet", 503, 10),
    "AUTHORIZER_FAILURE": _UNCHECKED,
    "AUTHORIZER_CONFIGURATION_ERROR": _UNCHECKED,
}


def add_gateway_errors(api: apigateway.RestApi, *, has_keys: bool) -> None:
    for kind, refusal in (_OF_ANY_API | (_OF_KEYS if has_keys else {})).items():
        retryable = refusal.retry_seconds is not None
        headers = {"x-request-id": "context.requestId"}
        headers["x-should-retry"] = f"'{json.dumps(retryable)}'"
        if retryable:
            headers["Retry-After"] = f"'{refusal.retry_seconds}'"
        error = {"message": refusal.message, "code": refusal.code}
        body = json.dumps({"error": error, **error, "retryable": retryable})
        api.add_gateway_response(
            kind,
            type=apigateway.ResponseType.of(kind),
            status_code=str(refusal.status) if refusal.status else None,
            response_headers=headers,
            templates={"application/json": body.replace("null", "$context.error.messageString")},
        )
