"""Waits, up to a limit, for an endpoint that has scaled to zero to start an instance."""

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from decision_client.errors import ConfigurationError, NoCapacityError
from decision_client.pausing import Pause, Steps

T = TypeVar("T")

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 10.0
#: A wait is first logged after this long, and then this often.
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

    def for_capacity(self, call: Callable[[], Steps[T]]) -> Steps[T]:
        # The refused calls are what starts an instance: the scaling alarm counts them.
        wait = self.begin("is starting an instance")
        while True:
            try:
                return (yield from call())
            except NoCapacityError as error:
                refusal = error
            if not (yield from wait()):
                raise NoCapacityError(
                    f"{self.target} is at zero instances or containers, and none started within "
                    f"{self.seconds:.0f} s; that takes minutes, so call again or wait longer. "
                    "If none ever starts, check the quota with `decisions doctor`",
                    request_id=refusal.request_id,
                ) from refusal

    def begin(self, reason: str, extra_seconds: float = 0) -> Callable[[], Steps[bool]]:
        """Gives a function that pauses a little longer each time, and is False once time is up."""
        started, longest = time.monotonic(), FIRST_PAUSE_SECONDS
        budget = self.seconds + extra_seconds

        def wait() -> Steps[bool]:
            nonlocal longest
            if (waited := time.monotonic() - started) >= budget:
                return False
            if waited >= QUIET_SECONDS and time.monotonic() >= self._next_notice:
                self._next_notice = time.monotonic() + NOTICE_SECONDS
                _log.warning("%s %s; waited %.0f s of %.0f", self.target, reason, waited, budget)
            yield Pause(min(random.uniform(longest / 2, longest), budget - waited), self._stopped)
            longest = min(1.5 * longest, LONGEST_PAUSE_SECONDS)
            return not self._stopped.is_set()

        return wait

    def stop(self) -> None:
        """Otherwise a waiting thread would hold up the program's exit for minutes."""
        self._stopped.set()
