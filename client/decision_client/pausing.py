"""Lets the blocking client and the asyncio client share their code for retrying and waiting.

That code is written as generators, called `Steps`, which yield a `Pause` where they would sleep.
`finish` sleeps through the pauses on the calling thread. The asyncio client awaits them instead.
"""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

#: `map_in_order` sets this event for its threads when its caller stops reading the results.
abandoned: ContextVar[threading.Event] = ContextVar("abandoned")


@dataclass(frozen=True)
class Pause:
    """A wait between two steps. Cancelled work ends at its next pause, even one of 0 seconds."""

    seconds: float = 0
    closed: threading.Event | None = None
    """Set when the connection is closed, which cuts this pause short."""


@dataclass(frozen=True)
class Finished(Generic[T]):
    result: T


Steps = Generator[Pause, None, T]


def one_step(call: Callable[[], T]) -> Steps[T]:
    """A plain call as steps that never pause."""
    yield from ()
    return call()


def advance(steps: Steps[T]) -> Pause | Finished[T]:
    try:
        return next(steps)
    except StopIteration as end:
        return Finished(end.value)


def finish(steps: Steps[T]) -> T:
    while isinstance(step := advance(steps), Pause):
        if step.closed:
            step.closed.wait(step.seconds)
        pause(0 if step.closed else step.seconds)
    return step.result


def pause(seconds: float) -> None:
    if abandoned.get(threading.Event()).wait(seconds):
        raise CancelledError
