"""One JSON object per line on stdout. Nothing that a caller sent may be passed in here."""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from decision_core.names import Role
from decision_runtime.errors import RequestError

_secrets: set[str] = set()
_engine: ContextVar[Role | None] = ContextVar("engine", default=None)


@contextmanager
def about_engine(role: Role | None) -> Iterator[None]:
    """Lines that are logged inside, or by tasks that start inside, name this engine."""
    token = _engine.set(role)
    try:
        yield
    finally:
        _engine.reset(token)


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
    about = {"engine": role} if (role := _engine.get()) else {}
    write_line({"time": time, "level": level, "event": event, **about, **shown})


def log_crash(error: Exception) -> RequestError:
    """Logs where it happened, but not the exception's message, which can quote the request."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno}" for frame in frames[-6:]]
    log("request_crashed", level="error", exception=type(error).__name__, at=places)
    return RequestError("the runtime failed; its log says where")
