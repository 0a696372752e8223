"""What one request cost, and the hooks through which it gives up shared resources."""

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
    """How long the request waited for its first slot."""
    engine_seconds: defaultdict[Phase, float] = field(default_factory=lambda: defaultdict(float))
    """Summed over slots, so it can exceed the request's own time."""
    reviews: int = 0
    rankings: int = 0
    fallbacks: int | None = None
    """How many answers the fallback gave. None if there is no fallback."""
    first_model_seconds: float | None = None
    """Until the first model had answered its questions. None if there is no fallback."""
    top_probabilities: list[float] = field(default_factory=list)
    """One for each decision made."""
    warnings: list[str] = field(default_factory=list)
    release_turn: Callable[[], object] = field(default=lambda: None)
    """Lets the next large body be parsed. Call it once only the engine's work is left."""
    on_fallback: list[Callable[[], object]] = field(default_factory=list)

    def warn(self, warnings: list[str]) -> None:
        self.warnings += [each for each in warnings if each not in self.warnings]

    def move_to_fallback(self) -> None:
        """Moves the request to the fallback's budgets, so that it holds up no other request.

        Raises Busy if too much is waiting for the fallback already.
        """
        for callback in self.on_fallback:
            callback()

    @contextmanager
    def part(self) -> Iterator["Usage"]:
        """A separate count for one of the two models, which is added here if that one succeeds."""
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
