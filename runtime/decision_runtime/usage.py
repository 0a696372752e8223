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
    top_probabilities: list[float] = field(default_factory=list)
    """One for each decision made."""
    warnings: list[str] = field(default_factory=list)
    release_turn: Callable[[], object] = field(default=lambda: None)
    """Called when the request has only the engine left to wait for."""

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
