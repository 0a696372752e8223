"""A progress bar on a terminal, and an occasional line in a log."""

import sys
import time
from datetime import timedelta

_WIDTH = 24


class Progress:
    def __init__(self, total: int, done: int) -> None:
        self._total, self._done, self._before, self._failed = total, done, done, 0
        self._started = self._shown = time.monotonic()
        self._live = sys.stderr.isatty()
        self._show()

    def advance(self, *, failed: bool) -> None:
        self._done += 1
        self._failed += failed
        if time.monotonic() - self._shown > (0.1 if self._live else 30):
            self._show()

    def close(self) -> None:
        self._show()
        if self._live:
            print(file=sys.stderr)

    def _show(self) -> None:
        self._shown = time.monotonic()
        bar = "#" * (_WIDTH * self._done // self._total)
        line = f"[{bar:<{_WIDTH}}] {self._done:,}/{self._total:,} cases, {self._failed:,} failed"
        if self._before < self._done < self._total:
            each = (self._shown - self._started) / (self._done - self._before)
            line += f", {timedelta(seconds=round(each * (self._total - self._done)))} left"
        start, end = ("\r", "") if self._live else ("", "\n")
        print(start + line.ljust(78 * self._live), end=end, file=sys.stderr, flush=True)
