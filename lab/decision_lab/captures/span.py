"""A span of time, in UTC, as SageMaker's folders count it."""

import math
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime

HOUR, DAY = 3600, 86_400
_UNITS = {"m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}


@dataclass(frozen=True)
class Span:
    """In seconds since 1970. It includes `since`, but not `until`."""

    since: float = -math.inf
    until: float = math.inf

    def __contains__(self, seconds: float) -> bool:
        return self.since <= seconds < self.until

    def __str__(self) -> str:
        ends = (("from", self.since), ("until", self.until))
        return " ".join(f"{word} {stamp(end)}" for word, end in ends if math.isfinite(end))


def parse_time(text: str) -> float:
    """From how long ago, such as 12h, or from a date. Raises ValueError for anything else."""
    if ago := re.fullmatch(r"(\d{1,4}(?:\.\d+)?)([mhdw])", text):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    return seconds_of(text)


def seconds_of(text: str) -> float:
    """Seconds since 1970, from ISO 8601 in UTC unless it says otherwise. Raises ValueError."""
    parsed = datetime.fromisoformat(text)
    if not 1970 < parsed.year < 3000:
        raise ValueError(f"{text} is out of range")
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def stamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
