"""Limits a reply as a whole, in time and in size.

The timeouts of boto3 and urllib3 are for each read, so a server could dribble a reply for ever,
and boto3 reads all of an error before we see it. The limits therefore sit below both of them.
"""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from decision_client.errors import ServerError

#: More than SageMaker passes on.
MAX_REPLY_BYTES = 32 * 1024 * 1024
_is_stream = ContextVar("is_stream", default=False)


def bound_pools(pool_classes: dict[str, Any], seconds: float) -> dict[str, Any]:
    """The same kinds of urllib3 pool, by scheme, with `seconds` for each whole reply."""
    return {scheme: _bound_pool(pool, seconds) for scheme, pool in pool_classes.items()}


def bound_client(client: Any) -> None:
    """Makes a new boto3 client's read timeout hold for each whole reply."""
    # These attributes are private. If a later boto3 moves them, calls work without the limit.
    with suppress(AttributeError):
        pool_classes = client._endpoint.http_session._pool_classes_by_scheme
        pool_classes.update(bound_pools(pool_classes, client.meta.config.read_timeout))


@contextmanager
def opening_a_stream() -> Iterator[None]:
    """Lifts both limits from a stream that is opened inside this block."""
    token = _is_stream.set(True)
    try:
        yield
    finally:
        _is_stream.reset(token)


def require_small(size: int) -> None:
    if not 0 <= size <= MAX_REPLY_BYTES:
        message = f"the response is not within the limit of {MAX_REPLY_BYTES >> 20} MiB"
        raise ServerError(message, status=502, code="invalid_response")


def _bound_pool(pool: Any, seconds: float) -> type:
    class Response(pool.ConnectionCls.response_class):  # type: ignore[misc]
        fp: io.BufferedReader

        def __init__(self, sock: Any, *arguments: Any, **keywords: Any) -> None:
            super().__init__(sock, *arguments, **keywords)
            self._source = _Source(self.fp, sock, seconds)
            self.fp = _Reader(self._source)

        def begin(self) -> None:
            super().begin()
            self._source.is_bounded = not (_is_stream.get() and self.status == 200)

    connection = type(
        pool.ConnectionCls.__name__, (pool.ConnectionCls,), {"response_class": Response}
    )
    return type(pool.__name__, (pool,), {"ConnectionCls": connection})


class _Source(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, sock: Any, seconds: float) -> None:
        self._file, self._socket, self._seconds = file, sock, seconds
        self._deadline, self._size = time.monotonic() + seconds, 0
        self.is_bounded = True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.is_bounded:
            return self._file.raw.readinto(buffer) or 0
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)
        count = self._file.raw.readinto(buffer) or 0
        self._socket.settimeout(self._seconds)  # for whatever uses the connection next
        self._size += count
        require_small(self._size)
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class _Reader(io.BufferedReader):
    def read(self, size: int | None = -1, /) -> bytes:
        """Checks the size first, since Python allocates all that a reply claims to need."""
        if size not in (None, -1):
            require_small(size or 0)
        return super().read(size)
