"""Many requests at once, with their results in order."""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
)
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from decision_client.errors import ConfigurationError
from decision_client.pausing import abandoned, pause

Item = TypeVar("Item")
Result = TypeVar("Result")
_Task = tuple[Callable[[], Any], Future[Any]]

# Items queued for each thread, so that one slow item does not leave the other threads idle.
_READ_AHEAD = 4
# Starting a thread holds up the event loop a little, so one stays this long for the next call.
_IDLE_SECONDS = 0.5


class Threads:
    """A pool of at most `size` daemon threads, which end when there is no work.

    Python and `asyncio.run` both wait for a ThreadPoolExecutor as they end, and so would wait for
    every request that was cancelled. The event loop's own also has few threads to spare.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()

    async def run(self, call: Callable[[], Result], *, first: bool = False) -> Result:
        """If this is cancelled, a call that has not started never does."""
        return await asyncio.wrap_future(self.submit(call, first=first))

    def submit(self, call: Callable[[], Result], *, first: bool = False) -> Future[Result]:
        if self._process != os.getpid():  # a fork has none of its parent's threads
            self._reset()
        context = contextvars.copy_context()  # for the caller's tracing
        result: Future[Result] = Future()
        join = self._queue.appendleft if first else self._queue.append
        with self._work_arrived:
            if self._idle <= len(self._queue) and self._threads < self._size:
                threading.Thread(target=self._work, name="decisions", daemon=True).start()
                self._threads += 1
            join((lambda: context.run(call), result))
            self._work_arrived.notify()
        return result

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


def map_in_order(
    call: Callable[[Item], Result], items: Iterable[Item], *, concurrency: int = 4
) -> Generator[Result, None, None]:
    """Like `map`, on `concurrency` threads. `items` is read as needed, and may be endless.

    Closing or interrupting it ends the retries and waits of the requests that are under way.
    """
    _check(concurrency)
    return _results(call, iter(items), concurrency)


def await_in_order(
    call: Callable[[Item], Awaitable[Result]],
    items: Iterable[Item] | AsyncIterable[Item],
    *,
    concurrency: int,
) -> AsyncGenerator[Result, None]:
    """`map_in_order` for asyncio. Closing or cancelling it cancels the calls under way."""
    _check(concurrency)
    source = aiter(items) if isinstance(items, AsyncIterable) else _as_async(iter(items))
    return _awaited_results(call, source, concurrency)


def _check(concurrency: int) -> None:
    if concurrency < 1:
        raise ConfigurationError(f"concurrency ({concurrency}) must be 1 or more")


async def _as_async(items: Iterator[Item]) -> AsyncIterator[Item]:
    for item in items:
        yield item


async def _awaited_results(
    call: Callable[[Item], Awaitable[Result]], items: AsyncIterator[Item], concurrency: int
) -> AsyncGenerator[Result, None]:
    turns, room = asyncio.Semaphore(concurrency), asyncio.Semaphore(_READ_AHEAD * concurrency - 1)
    pending: asyncio.Queue[asyncio.Task[Result] | None] = asyncio.Queue()

    async def in_turn(item: Item) -> Result:
        async with turns:
            return await call(item)

    async def read() -> None:
        try:
            async for item in items:
                pending.put_nowait(asyncio.create_task(in_turn(item)))
                await room.acquire()
        finally:
            pending.put_nowait(None)

    # A task of its own, so that an input that is waiting for its next item holds back no result.
    reader = asyncio.create_task(read())
    try:
        while task := await pending.get():
            yield await task
            room.release()
        await reader  # if the caller's own iterator failed, answers already paid for came first
    finally:
        left = [reader, *filter(None, (pending.get_nowait() for _ in range(pending.qsize())))]
        for each in left:
            each.cancel()
        await asyncio.gather(*left, return_exceptions=True)


def _results(
    call: Callable[[Item], Result], items: Iterator[Item], concurrency: int
) -> Generator[Result, None, None]:
    threads, caller_left = Threads(concurrency), threading.Event()

    def unless_abandoned(item: Item) -> Result:
        abandoned.set(caller_left)
        pause(0)  # raises if the caller left while this item was queued
        return call(item)

    pending: deque[Future[Result]] = deque()
    try:
        while True:
            try:
                for item in islice(items, _READ_AHEAD * concurrency - len(pending)):
                    pending.append(threads.submit(partial(unless_abandoned, item)))
            except Exception as error:
                # The caller's own iterator failed: answers already paid for come first.
                pending.append(Future())
                pending[-1].set_exception(error)
                items = iter(())
            if not pending:
                return
            yield pending.popleft().result()
    finally:
        caller_left.set()
