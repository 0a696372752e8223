"""Waits for an endpoint that is at zero, within a budget."""

import logging
import random
import threading
import time
from collections.abc import Iterator

from decision_client.errors import ConfigurationError
from decision_client.pausing import pause

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 10.0
#: A wait that is shorter passes without a word, and a longer one is mentioned this often.
QUIET_SECONDS, NOTICE_SECONDS = 5.0, 60.0

_log = logging.getLogger("decision_client")


class Waiting:
    """One for each connection, so that its threads share their notices and stop together."""

    def __init__(self, target: str, seconds: float) -> None:
        if not seconds >= 0:
            raise ConfigurationError(f"the wait ({seconds}) must be 0 or more seconds")
        self.target, self.seconds = target, seconds
        self._stopped = threading.Event()
        self._next_notice = 0.0

    def attempts(self, reason: str, extra_seconds: float = 0) -> Iterator[None]:
        """Yields at once, then after ever longer pauses, and last as the budget ends."""
        started, longest = time.monotonic(), FIRST_PAUSE_SECONDS
        budget = self.seconds + extra_seconds
        yield
        while (waited := time.monotonic() - started) < budget:
            if waited >= QUIET_SECONDS and time.monotonic() >= self._next_notice:
                self._next_notice = time.monotonic() + NOTICE_SECONDS
                _log.warning("%s %s; waited %.0f s of %.0f", self.target, reason, waited, budget)
            if self._stopped.wait(min(random.uniform(longest / 2, longest), budget - waited)):
                return
            pause(0)  # no further attempt for a caller who has left
            longest = min(1.5 * longest, LONGEST_PAUSE_SECONDS)
            yield

    def stop(self) -> None:
        """Otherwise a waiting thread would hold up the program's exit for minutes."""
        self._stopped.set()
