"""Presents a deployed endpoint as its container's HTTP API, for the proxy and other SDKs."""

import json
import re
import uuid
from dataclasses import dataclass

from decision_client.connections import JSON, REQUEST_ID_HEADER, Reply
from decision_client.connections.sagemaker import SageMakerConnection
from decision_client.errors import EndpointError, EndpointNotFoundError, InvalidRequestError
from decision_client.replies import json_object

OPENAI_PATH = "/v1/decisions"
_RERANK_PATHS = ("/v1/rerank", "/v2/rerank")
#: Each is sent on as it is, since the container tells the formats apart by their bodies.
DECISION_PATHS = ("/v1/systemone", OPENAI_PATH, *_RERANK_PATHS)
POST_PATHS = ("/invocations", *DECISION_PATHS, "/v1/chat/completions")
_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
# A brace, a short key with any `true` after it, or another string.
_TOKEN = re.compile(rb'(\{)|(\})|"([^"]{6,48})"\s*:\s*(true)?|"[^"]*"')


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: dict[str, str]
    body: bytes


def invoke(connection: SageMakerConnection, body: bytes, content_type: str) -> HttpReply:
    return _succeeded(connection.send(body, content_type))


def list_models(connection: SageMakerConnection) -> HttpReply:
    try:
        return invoke(connection, b'{"list_models": true}', JSON)
    except InvalidRequestError as refusal:
        if refusal.body is None:
            raise
        # AWS's own containers have no such request, but the refusal shows that one is there.
        name = connection.endpoint
        listing = {
            "object": "list",
            "data": [{"id": name, "object": "model", "owned_by": "sagemaker", "created": 0}],
            "models": [{"name": name, "description": connection.description, "release_date": ""}],
        }
        return _succeeded(Reply(json.dumps(listing).encode(), JSON, refusal.request_id))


def asks_for_a_stream(body: bytes) -> bool:
    """Found without parsing the body, whose values could take fifty times its size."""
    if not (encoding := json.detect_encoding(body)).startswith("utf-8"):
        body = body.decode(encoding, errors="replace").encode()
    if not (_OBJECT.match(body) and b"true" in body):
        return False
    depth, is_chat, streams = 0, False, False
    # Without these two escapes, each quote opens or closes a string.
    for token in _TOKEN.finditer(body.replace(rb"\\", b"__").replace(rb"\"", b"__")):
        opens, closes, key, is_true = token.groups()
        depth += 1 if opens else -1 if closes else 0
        if key and depth == 1:
            names = json_object(b'{"%s":0}' % key) or {}
            is_chat |= "messages" in names
            streams = bool(is_true) if "stream" in names else streams
    return is_chat and streams


def no_route(method: str, path: str) -> EndpointNotFoundError:
    return EndpointNotFoundError(
        f"there is no {method} {path}; use GET /v1/models, or POST {', '.join(POST_PATHS)}"
    )


def failed(error: EndpointError, path: str = "") -> HttpReply:
    """An error as a reply, with the status and body that SageMaker had wrapped in a 424.

    `path` is the one that the caller asked for, which the container never sees.
    """
    body = error.body
    if not body or not _has_the_shape_of(path, body):
        # TypeSafe's SDK and OpenAI's read `error`, and Cohere's users read `message`.
        ours = {"message": str(error), "code": error.code}
        body = json.dumps({"error": ours, **ours, "retryable": error.retryable}).encode()
    advice = {"Retry-After": "1"} if error.retryable else {}
    # OpenAI's SDK would otherwise resend after any 5xx, even while the first attempt still runs.
    advice["x-should-retry"] = json.dumps(error.retryable)
    return HttpReply(error.status, _headers(JSON, error.request_id) | advice, body)


def _has_the_shape_of(path: str, body: bytes) -> bool:
    """It does not if the container refused the request before it knew the format."""
    fields = json_object(body) or {}
    if path.endswith(OPENAI_PATH):
        return isinstance(fields.get("error"), dict)
    return "message" in fields or not path.endswith(_RERANK_PATHS)


def _succeeded(reply: Reply) -> HttpReply:
    return HttpReply(200, _headers(reply.content_type, reply.request_id), reply.body)


def _headers(content_type: str, request_id: str | None) -> dict[str, str]:
    request_id = request_id or str(uuid.uuid4())
    return {"Content-Type": content_type, REQUEST_ID_HEADER: request_id, "x-request-id": request_id}
