"""The pause before another attempt, which ends when nobody wants the answer any more."""

import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar

#: `map_in_order` gives its threads one, and sets it when its caller leaves.
abandoned: ContextVar[threading.Event] = ContextVar("abandoned")


def pause(seconds: float) -> None:
    if abandoned.get(threading.Event()).wait(seconds):
        raise CancelledError
