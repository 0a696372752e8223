"""Many requests at once, with their results in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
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
    if concurrency < 1:
        raise ConfigurationError(f"concurrency ({concurrency}) must be 1 or more")
    return _results(call, iter(items), concurrency)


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
    """Python waits at exit for a ThreadPoolExecutor's threads, and so for every open request."""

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
