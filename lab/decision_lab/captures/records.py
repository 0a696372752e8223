"""One line of a capture file: a request to one variant, and its reply."""

import base64
import json
from dataclasses import dataclass
from typing import Any

from decision_lab.asking.runner import OWN_REQUEST
from decision_lab.captures.span import seconds_of, stamp

_PARTS = {"endpointInput": "INPUT", "endpointOutput": "OUTPUT"}


@dataclass(frozen=True, kw_only=True, slots=True)
class Record:
    event_id: str
    time: float
    request: bytes | None
    reply: bytes | None
    """The request or the reply is None if the endpoint does not capture it."""
    inference_id: str = ""
    """The id that the caller gave it, which need not be unique."""
    is_own: bool = False
    """Whether a `decisions` command sent it."""
    is_shadow: bool = False
    round_trip: float | None = None
    """In seconds. Only a replay measures it."""

    def to_line(self) -> str:
        bodies = zip(_PARTS.items(), (self.request, self.reply), strict=True)
        data = {
            name: {"mode": mode, **_encoded(body)}
            for (name, mode), body in bodies
            if body is not None
        }
        event = {"eventId": self.event_id, "inferenceTime": stamp(self.time)}
        own = {} if self.round_trip is None else {"roundTripSeconds": self.round_trip}
        line = {"captureData": data, "eventMetadata": event | own, "eventVersion": "0"}
        return json.dumps(line) + "\n"


def parse_record(line: bytes) -> Record | None:
    """None if the line is not a capture record."""
    try:
        record = json.loads(line)
        event, data = record["eventMetadata"], record["captureData"]
        request, reply = (_body(data.get(name)) for name in _PARTS)
        seconds = event.get("roundTripSeconds")
        return Record(
            event_id=event["eventId"].encode().decode(),
            time=seconds_of(event["inferenceTime"]),
            request=request,
            reply=reply,
            inference_id=ascii(event.get("inferenceId") or ""),
            is_own=str(event.get("inferenceId")).startswith(OWN_REQUEST),
            is_shadow="shadow" in str(event.get("invocationSource")).lower(),
            round_trip=seconds if isinstance(seconds, float) else None,
        )
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None


def _encoded(body: bytes) -> dict[str, str]:
    try:
        return {"data": body.decode(), "encoding": "JSON"}
    except UnicodeDecodeError:
        return {"data": base64.b64encode(body).decode(), "encoding": "BASE64"}


def _body(part: dict[str, Any] | None) -> bytes | None:
    if part is None or (data := part.get("data")) is None:
        return None
    if str(part.get("encoding")).upper() == "BASE64":
        return base64.b64decode(data)
    return (data if isinstance(data, str) else json.dumps(data)).encode(errors="surrogatepass")
