"""Passes a request from API Gateway to the endpoint, and its reply or error back."""

import base64
import time
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from decision_client import (
    AccessDeniedError,
    EndpointError,
    EndpointNotFoundError,
    InputTooLongError,
    InvalidRequestError,
    NoAnswerError,
    NoCapacityError,
    ServerError,
    UnavailableError,
    relay,
)
from decision_client.connections import JSON, ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection

from .shared import Event, client_options, endpoint_name, header, log

_MODELS_PATH = "/v1/models"
_WAKING_SECONDS = 60
_MAX_BODY_BYTES = 6 * 1024 * 1024
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def handle(event: Event, _context: object) -> dict[str, Any]:
    started, code = time.monotonic(), None
    # Not `path`, which begins with the base path of a domain's mapping.
    path = "/" + (event.get("pathParameters") or {}).get("proxy", "")
    try:
        reply = _answer(event, path)
    except EndpointError as error:
        reply, code = relay.failed(error, path), error.code
        if code == NoCapacityError.code:
            reply = replace(reply, headers=reply.headers | {"Retry-After": str(_WAKING_SECONDS)})
    request = event["requestContext"]
    log(
        event,
        caller=(request.get("authorizer") or {}).get("principalId")
        or request["identity"].get("userArn"),
        route=path if path in (*relay.POST_PATHS, _MODELS_PATH) else None,
        status=reply.status,
        code=code,
        request_id=reply.headers["x-request-id"],
        milliseconds=round(1000 * (time.monotonic() - started)),
    )
    body = reply.body.decode(errors="replace")
    return {"statusCode": reply.status, "headers": reply.headers, "body": body}


def _answer(event: Event, path: str) -> relay.HttpReply:
    method, body = event["httpMethod"], None
    if method == "POST" and path in relay.POST_PATHS:
        body = _body_of(event)
        if relay.asks_for_a_stream(body):
            raise InvalidRequestError('this API does not stream; remove "stream"')
    elif (method, path) != ("GET", _MODELS_PATH):
        raise relay.no_route(method, path)
    try:
        if body is None:
            return relay.list_models(_connection())
        return relay.invoke(_connection(), body, header(event, "content-type") or JSON)
    except EndpointError as error:
        if error.body is not None:  # the container's own
            raise
        raise _redacted(error, event) from error


def _body_of(event: Event) -> bytes:
    text: str = event.get("body") or ""
    body = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode()
    # API Gateway undoes gzip and deflate itself. A body in zstd comes without its header.
    return _without_zstd(body) if body.startswith(_ZSTD_MAGIC) else body


def _without_zstd(body: bytes) -> bytes:
    zstd = import_module("compression.zstd")  # new in Python 3.14, which the function runs on
    decompressor = zstd.ZstdDecompressor()
    try:
        plain: bytes = decompressor.decompress(body, _MAX_BODY_BYTES + 1)
    except zstd.ZstdError as error:
        raise InvalidRequestError(f"the body is not valid zstd: {error}") from error
    if len(plain) > _MAX_BODY_BYTES:
        message = "the body is over 6 MiB once it is decompressed"
        raise InputTooLongError(message, status=413, code="body_too_large")
    if not decompressor.eof or decompressor.unused_data:
        raise InvalidRequestError("the body is not valid zstd: it must be one whole frame")
    return plain


def _redacted(error: EndpointError, event: Event) -> EndpointError:
    """The error in our own words, because AWS's messages name the account and its roles."""
    request_id = error.request_id
    is_queued = isinstance(error, NoAnswerError) and _connection().mode.asynchronous
    if isinstance(error, NoCapacityError) or is_queued:
        state = "is starting an instance" + (", or has a long queue" if is_queued else "")
        message = f"the endpoint {state}; that takes some minutes, so try again later"
        return UnavailableError(message, code=NoCapacityError.code, request_id=request_id)
    if isinstance(error, AccessDeniedError | EndpointNotFoundError):
        # As a 403 or a 404, the caller would look for the fault in their key or their URL.
        log(event, fault=str(error))
        message = "the API cannot reach its endpoint; its owner will find the cause in its log"
        return ServerError(message, status=502, code="bad_gateway", request_id=request_id)
    if isinstance(error, NoAnswerError):
        message = "the endpoint did not answer in time, and may still be working on the request"
    elif error.retryable:
        message = "the endpoint is busy or unavailable; try again"
    elif isinstance(error, InvalidRequestError):
        message = "SageMaker refused the request; check that its body is neither empty nor too long"
    else:
        message = "the endpoint failed"
    return type(error)(message, status=error.status, code=error.code, request_id=request_id)


@cache
def _connection() -> SageMakerConnection:
    return SageMakerConnection(endpoint_name(), ConnectionOptions(**client_options()))
