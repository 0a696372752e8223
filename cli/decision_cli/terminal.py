"""Messages about the work. They go to standard error, since standard output is the result's."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from decision_lab.progress import log
from decision_lab.text import printable


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class _Sayer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def showing_progress() -> Iterator[None]:
    """Shows `decision_lab`'s messages and progress bars."""
    if any(isinstance(each, _Sayer) for each in log.handlers):
        yield
        return
    handler, level = _Sayer(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def short_source(source: str, sha256: str | None) -> str:
    """Leaves out a published model's folder, which only repeats its checksum."""
    return source.replace(f"/{sha256}/", "/.../") if sha256 else source
