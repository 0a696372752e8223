"""Runs blocking work for asyncio: its steps on threads, and its pauses on the event loop."""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from decision_client.pausing import Pause, Steps, advance

T = TypeVar("T")
_Task = tuple[Callable[[], Any], Future[Any]]
#: Starting a thread holds up the event loop a little, so one stays this long for the next call.
_IDLE_SECONDS = 0.5


class Threads:
    """At most `size` threads, which end when there is no work. Any event loop can use it.

    The loop's own executor has few threads, which the application needs too. `asyncio.run` also
    waits for them as it ends, and so would wait for every request that was cancelled.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()

    async def run(self, call: Callable[[], T], *, first: bool = False) -> T:
        """If this is cancelled, a call that has not started never does."""
        if self._process != os.getpid():  # a fork has none of its parent's threads
            self._reset()
        context = contextvars.copy_context()  # for the caller's tracing
        result: Future[T] = Future()
        join = self._queue.appendleft if first else self._queue.append
        with self._work_arrived:
            if self._idle <= len(self._queue) and self._threads < self._size:
                threading.Thread(target=self._work, name="decisions", daemon=True).start()
                self._threads += 1
            join((lambda: context.run(call), result))
            self._work_arrived.notify()
        return await asyncio.wrap_future(result)

    def _reset(self) -> None:
        self._process, self._threads, self._idle = os.getpid(), 0, 0
        self._work_arrived = threading.Condition()
        self._queue: deque[_Task] = deque()

    def _work(self) -> None:
        while task := self._next_task():
            call, result = task
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(call())
                except BaseException as error:
                    result.set_exception(error)

    def _next_task(self) -> _Task | None:
        with self._work_arrived:
            self._idle += 1
            self._work_arrived.wait_for(lambda: self._queue, _IDLE_SECONDS)
            self._idle -= 1
            if self._queue:
                return self._queue.popleft()
            self._threads -= 1
            return None


class Pauses:
    """Awaits the pauses of one client's calls, so that closing the client can end them early."""

    def __init__(self) -> None:
        self._waiting: set[Future[None]] = set()

    async def finish(self, steps: Steps[T], threads: Threads) -> T:
        step = await threads.run(lambda: advance(steps))
        while isinstance(step, Pause):
            await self._wait(step)
            # Ahead of new calls, or its retries would use up their time in the queue.
            step = await threads.run(lambda: advance(steps), first=True)
        return step.result

    def end_waits(self) -> None:
        """Wakes the waiting calls. Any thread may call it once the connection is closed."""
        with suppress(KeyError):
            while True:
                if (ended := self._waiting.pop()).set_running_or_notify_cancel():
                    ended.set_result(None)

    async def _wait(self, pause: Pause) -> None:
        if pause.closed is None:
            await asyncio.sleep(pause.seconds)
            return
        ended: Future[None] = Future()
        self._waiting.add(ended)
        try:
            if not pause.closed.is_set():
                await asyncio.wait([asyncio.wrap_future(ended)], timeout=pause.seconds)
        finally:
            self._waiting.discard(ended)
