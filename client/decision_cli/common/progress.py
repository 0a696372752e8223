"""A progress bar on a terminal, and an occasional line in a log."""

import shutil
import sys
import time
from datetime import timedelta

_WIDTH = 16


class Progress:
    def __init__(self, subject: str, total: int, unit: str, done: int = 0) -> None:
        self._subject, self._total, self._unit = subject, total, unit
        self._done, self._before, self._failed = done, done, 0
        self._started = self._shown = time.monotonic()
        self._live, self._closed = sys.stderr.isatty(), False
        self._show()

    def advance(self, amount: int = 1, *, failed: bool = False) -> None:
        self._done += amount
        self._failed += amount * failed
        if time.monotonic() - self._shown > (0.1 if self._live else 30):
            self._show()

    def close(self) -> None:
        if not self._closed:  # tqdm closes a bar again when it is collected
            self._closed = True
            self._show("\n")

    def _show(self, end: str = "") -> None:
        self._shown = time.monotonic()
        share = min(1, self._done / (self._total or 1))
        line = f"{self._subject}: {int(100 * share)}% [{'#' * int(_WIDTH * share):<{_WIDTH}}] "
        size = 10**6 if self._unit == "MB" else 1  # which are counted in bytes
        line += f"{self._done // size:,}/{self._total // size:,} {self._unit}"
        if self._failed:
            line += f", {self._failed:,} failed"
        if self._before < self._done < self._total:
            each = (self._shown - self._started) / (self._done - self._before)
            line += f", {timedelta(seconds=round(each * (self._total - self._done)))} left"
        if self._live:  # a line that wraps could not be drawn over
            columns = shutil.get_terminal_size().columns - 1
            line = "\r" + line[:columns].ljust(columns)
        print(line, end=end if self._live else "\n", file=sys.stderr, flush=True)
