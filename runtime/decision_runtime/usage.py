"""What one request cost."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

Phase = Literal["encode", "prefill", "replicate", "suffix_forward"]


@dataclass
class Usage:
    started: float = field(default_factory=time.monotonic)
    input_tokens: int = 0
    evaluated_tokens: int = 0
    queue_seconds: float | None = None
    """Until the request first got a slot."""
    engine_seconds: defaultdict[Phase, float] = field(default_factory=lambda: defaultdict(float))
    """Summed over slots, so it can exceed the request's own time."""
    reviews: int = 0
    fallbacks: int | None = None
    """None where there is no fallback."""
    top_probabilities: list[float] = field(default_factory=list)
    """One for each decision made."""
    warnings: list[str] = field(default_factory=list)
    release_turn: Callable[[], object] = field(default=lambda: None)
    """Called when the request has only the engine left to wait for."""
    on_step_aside: list[Callable[[], object]] = field(default_factory=list)

    def warn(self, warnings: list[str]) -> None:
        self.warnings += [each for each in warnings if each not in self.warnings]

    def step_aside(self) -> None:
        """Before waiting for the fallback: gives up what the first model's requests compete for.

        Raises Busy if too much is waiting for the fallback already.
        """
        for callback in self.on_step_aside:
            callback()

    @contextmanager
    def part(self) -> Iterator["Usage"]:
        """For one of the two models that work on a request. Its cost is added if it succeeds."""
        yield (part := Usage(self.started))
        self.input_tokens += part.input_tokens
        self.evaluated_tokens += part.evaluated_tokens
        self.warn(part.warnings)
        if part.queue_seconds is not None:
            self.queue_seconds = max(self.queue_seconds or 0, part.queue_seconds)
        for phase, seconds in part.engine_seconds.items():
            self.engine_seconds[phase] += seconds

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def reused_tokens(self) -> int:
        return max(0, self.input_tokens - self.evaluated_tokens)

    @contextmanager
    def timed(self, phase: Phase) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.engine_seconds[phase] += time.monotonic() - start
