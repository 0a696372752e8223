"""Sends a request again when, and only when, its error says that this can help."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from decision_client.errors import ConfigurationError, EndpointError
from decision_client.pausing import Pause, Steps

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Retry:
    """How often, and for how long, a failed request is sent again, with exponential backoff."""

    attempts: int = 6
    """Including the first, so 1 turns retries off."""
    budget_seconds: float = 60
    """No attempt starts later than this after the first."""
    first_delay_seconds: float = 0.5
    max_delay_seconds: float = 8

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 1 if name == "attempts" else 0
            if not value >= least:
                raise ConfigurationError(f"{name} ({value}) must be {least} or more")

    def _repeating(self, attempt: Callable[[], Steps[T]]) -> Steps[T]:
        deadline = time.monotonic() + self.budget_seconds
        longest, left = min(self.first_delay_seconds, self.max_delay_seconds), self.attempts
        while True:
            try:
                return (yield from attempt())
            except EndpointError as error:
                # Jitter, so that callers who were refused together do not retry together.
                delay, left = random.uniform(longest / 2, longest), left - 1
                delay += error._retry_after_seconds
                if not error.retryable or left < 1 or time.monotonic() + delay > deadline:
                    raise
                failure = error
            yield Pause(delay)
            if time.monotonic() > deadline:  # asyncio's client may have had to wait for a thread
                raise failure
            longest = min(2 * longest, self.max_delay_seconds)
