"""Turns a refusal by the container or by AWS, or a network failure, into one of our exceptions."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import botocore.exceptions as boto
import urllib3.exceptions
from botocore.eventstream import ParserError
from botocore.parsers import ResponseParserError

from decision_client.errors import (
    AccessDeniedError,
    BusyError,
    EndpointError,
    EndpointNotFoundError,
    InputTooLongError,
    InvalidRequestError,
    NoAnswerError,
    NoCapacityError,
    ServerError,
    UnavailableError,
)
from decision_client.replies import json_object

#: A connection that drops sooner than this was an idle one that the other side had closed.
STALE_CONNECTION_SECONDS = 1.0

_BY_CODE: dict[str, type[EndpointError]] = {
    "max_tokens_exceeded": InputTooLongError,
    "body_too_large": InputTooLongError,
    "busy": BusyError,
}
_BY_STATUS: dict[int, type[EndpointError]] = {
    401: AccessDeniedError,
    403: AccessDeniedError,
    404: EndpointNotFoundError,
    413: InputTooLongError,
    429: BusyError,
    503: UnavailableError,
    504: NoAnswerError,
    529: BusyError,
}
# SageMaker has no codes for these: each is a ValidationError like any other.
_NOT_FOUND = re.compile(r"(Endpoint|Inference ?Component) \S+ (of account \d+ )?not found", re.I)
_UNKNOWN_ISSUER = re.compile(r"self.signed certificate|unable to get local issuer")
_NO_CAPACITY = "has no capacity to process this request"
_MESSAGE_CHARACTERS, _CODE_CHARACTERS = 4096, 100
#: What boto3's parsers raise when a reply has another shape than AWS's.
_PARSE_ERRORS = (
    *(ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError),
    *(ParserError, ResponseParserError),
)


def container_error(status: int, body: bytes, request_id: str | None) -> EndpointError:
    fields = json_object(body) or {}  # SageMaker cuts a body at 2,048 characters, JSON or not
    code, status = _text(fields.get("code"), _CODE_CHARACTERS), _error_status(status)
    kind = _BY_CODE.get(code) or _error_type(status)
    if fields.get("retryable") is True and not kind.retryable:
        kind = UnavailableError
    start = body[:500].decode(errors="replace")
    message = _text(_message(fields)) or f"HTTP {status} {start}".strip()
    return kind(message, status=status, code=code, request_id=request_id, body=body)


@contextmanager
def network_errors(target: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except boto.SSLError as error:
        message = f"cannot reach {target}: {error}"
        if _UNKNOWN_ISSUER.search(message):
            message += "; name a certificate or authority of your own in ca_bundle or --ca-bundle"
        raise EndpointError(message, status=502, code="tls") from error
    except boto.ConnectionError as error:
        message = f"cannot reach {target}: {error}"
        raise UnavailableError(message, code="connection_failed") from error
    except (boto.HTTPClientError, boto.IncompleteReadError, urllib3.exceptions.HTTPError) as error:
        seconds = time.monotonic() - started
        if isinstance(error, boto.ConnectionClosedError) and seconds < STALE_CONNECTION_SECONDS:
            message = f"{target} closed the connection"
            raise UnavailableError(message, code="connection_failed") from error
        raise NoAnswerError(f"no answer from {target} after {seconds:.0f} s: {error}") from error


@contextmanager
def aws_errors(target: str) -> Iterator[None]:
    try:
        with network_errors(target):
            yield
    except boto.ClientError as error:
        raise _aws_refusal(target, dict(error.response)) from error
    except boto.ParamValidationError as error:
        raise InvalidRequestError(str(error)) from error
    except boto.BotoCoreError as error:  # what is left comes from the credential providers
        message = f"cannot sign the request: {error}; sign in to AWS, or name a profile"
        raise AccessDeniedError(message, status=401, code="no_credentials") from error


@contextmanager
def invoke_errors(target: str) -> Iterator[None]:
    """`aws_errors`, and also a reply that boto3 cannot parse. Wrap only the call in it."""
    try:
        with aws_errors(target):
            yield
    except _PARSE_ERRORS as error:
        message = _text(f"boto3 could not complete the call to {target}: {error!r}")
        raise ServerError(message, status=502, code="invalid_response") from error


def _aws_refusal(target: str, response: dict[str, Any]) -> EndpointError:
    metadata, details = response.get("ResponseMetadata", {}), response.get("Error", {})
    request_id, status = metadata.get("RequestId"), _error_status(metadata.get("HTTPStatusCode"))
    code = _text(details.get("Code"), _CODE_CHARACTERS)
    message = f"{target}: {_text(details.get('Message')) or code}"
    if code == "ModelError":
        if (original := response.get("OriginalStatusCode") or 0) < 400:
            return NoAnswerError(message, request_id=request_id)
        body = _text(response.get("OriginalMessage")).encode()
        return container_error(original, body, request_id)
    # The second is a serverless endpoint's, whose container may take minutes to start.
    if _NO_CAPACITY in message or code == "ModelNotReadyException":
        return NoCapacityError(message, request_id=request_id)
    kind = _error_type(status)
    if code.startswith("Throttl"):  # which AWS sends with status 400
        kind, status = BusyError, 429
    elif code.startswith(("AccessDenied", "ExpiredToken")):
        kind, status = AccessDeniedError, 403
    elif _NOT_FOUND.search(message):
        kind, status = EndpointNotFoundError, 404
    elif code == "InternalFailure" or (status == 502 and metadata):
        kind = UnavailableError
    return kind(message, status=status, code=code, request_id=request_id)


def _error_status(status: object) -> int:
    return status if isinstance(status, int) and 300 <= status < 600 else 502


def _text(value: object, most: int = _MESSAGE_CHARACTERS) -> str:
    """Empty unless it is text. JSON can hold half of a character, which cannot be printed."""
    return value[:most].encode(errors="replace").decode() if isinstance(value, str) else ""


def _error_type(status: int) -> type[EndpointError]:
    return _BY_STATUS.get(status, InvalidRequestError if 400 <= status < 500 else ServerError)


def _message(fields: dict[str, Any]) -> object:
    """The message of an error in SemIf's format, TypeSafe's (which is FastAPI's) or OpenAI's."""
    found = fields.get("error") or fields.get("detail") or fields.get("message")
    if isinstance(found, dict):
        found = found.get("message") or found.get("error_type")
    if isinstance(found, list):
        return "; ".join(_problem(entry) for entry in found if isinstance(entry, dict))
    return found


def _problem(entry: dict[str, Any]) -> str:
    place, message = entry.get("loc"), _text(entry.get("msg"))
    steps = [str(s) for s in place if isinstance(s, str | int)] if isinstance(place, list) else []
    where = ".".join(steps[1:] if steps[:1] == ["body"] else steps)
    return f"{where}: {message}" if where else message
