"""One JSON object per line on stdout. Nothing that a caller sent may be passed in here."""

import json
import sys
import traceback
from datetime import UTC, datetime

from decision_runtime.errors import RequestError

_secrets: set[str] = set()


def hide_secret(secret: str) -> None:
    """Keeps a value out of every later line, even where the engine repeats it."""
    _secrets.add(secret)


def _without_secrets(value: object) -> object:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if isinstance(value, str):
        for secret in _secrets:
            value = value.replace(secret, "[hidden]")
    return value


def write_line(record: dict[str, object]) -> None:
    sys.stdout.write(json.dumps(record, separators=(",", ":")) + "\n")
    sys.stdout.flush()


def log(event: str, *, level: str = "info", **fields: object) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    shown = {name: _without_secrets(value) for name, value in fields.items()}
    write_line({"time": time, "level": level, "event": event, **shown})


def log_crash(error: Exception) -> RequestError:
    """Logs where it happened, but not the exception's message, which can quote the request."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno}" for frame in frames[-6:]]
    log("request_crashed", level="error", exception=type(error).__name__, at=places)
    return RequestError("the runtime failed; its log says where")
