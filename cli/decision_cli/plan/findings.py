"""What a plan says."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from decision_lab.text import printable

_LONGEST_TEXT, _LONGEST_LIST = 200, 6


class Topic(StrEnum):
    """In order of importance."""

    DEPLOY = "deploy"
    DATA = "data"
    CALLERS = "callers"
    QUALITY = "quality"
    MODELS = "models"
    RIGHTS = "rights"
    COST = "cost"
    REST = "rest"


class Level(StrEnum):
    """In order of importance."""

    STOP = "stop"
    UNKNOWN = "could not check"
    ACCEPTED = "accepted"
    NOTE = "note"


#: A finding's detail and level.
Said = tuple[str, Level]


@dataclass(frozen=True)
class Finding:
    topic: Topic
    subject: str
    detail: str
    """Whatever comes from a template or from AWS is `quoted` in it."""
    level: Level = Level.NOTE


def quoted(text: str, longest: int = _LONGEST_TEXT) -> str:
    """A Markdown code span, the one place where GitHub makes no link or mention of a text."""
    text = printable(text if len(text) <= longest else f"{text[:longest]}...") or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def some(texts: Iterable[str], most: int = _LONGEST_LIST) -> str:
    """The first few, quoted, and the number of the rest."""
    unique = list(dict.fromkeys(texts))
    rest = [f"{len(unique) - most} more"] if len(unique) > most else []
    return in_words([*map(quoted, unique[:most]), *rest])


def in_words(parts: Iterable[str]) -> str:
    *first, last = list(parts) or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
