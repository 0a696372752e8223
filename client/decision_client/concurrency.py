"""Many requests at once, with their results in order."""

import asyncio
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
from itertools import islice
from queue import SimpleQueue
from typing import Generic, TypeVar

from decision_client.errors import ConfigurationError
from decision_client.pausing import abandoned

Item = TypeVar("Item")
Result = TypeVar("Result")

# Items queued for each thread, so that one slow item does not leave the other threads idle.
_READ_AHEAD = 4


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
    pool = _Pool(call, concurrency)
    pending: deque[Future[Result]] = deque()
    try:
        while True:
            try:
                for item in islice(items, _READ_AHEAD * concurrency - len(pending)):
                    pending.append(pool.submit(item))
            except Exception as error:
                # The caller's own iterator failed: answers already paid for come first.
                pending.append(Future())
                pending[-1].set_exception(error)
                items = iter(())
            if not pending:
                return
            yield pending.popleft().result()
    finally:
        pool.abandon()


class _Pool(Generic[Item, Result]):
    """Daemon threads. With a ThreadPoolExecutor, Python would wait at exit for open requests."""

    def __init__(self, call: Callable[[Item], Result], size: int) -> None:
        self._call, self._size, self._threads = call, size, 0
        self._tasks: SimpleQueue[tuple[Item, Future[Result]] | None] = SimpleQueue()
        self._abandoned = threading.Event()

    def submit(self, item: Item) -> Future[Result]:
        result: Future[Result] = Future()
        self._tasks.put((item, result))
        if self._threads < self._size:
            self._threads += 1
            threading.Thread(target=self._work, name="decisions", daemon=True).start()
        return result

    def abandon(self) -> None:
        self._abandoned.set()
        for _ in range(self._threads):
            self._tasks.put(None)

    def _work(self) -> None:
        abandoned.set(self._abandoned)
        while (task := self._tasks.get()) and not self._abandoned.is_set():
            item, result = task
            try:
                result.set_result(self._call(item))
            except BaseException as error:
                result.set_exception(error)
