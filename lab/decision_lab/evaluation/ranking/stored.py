"""A ranking's predictions.jsonl: one line for each query. Later releases must read it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from decision_lab.errors import BadInputError
from decision_lab.evaluation.predictions import PREDICTIONS, RANKING
from decision_lab.evaluation.ranking.scores import Figures, figures
from decision_lab.files.io import reading, write_whole
from decision_lab.files.stored import Amount, Count, can_be_written, check_version, validated

VERSION = 1
#: Bounds the memory that a look at some other file can take.
_LONGEST_FIRST_LINE = 512 << 20


@dataclass(frozen=True, kw_only=True)
class RankedQuery:
    """A model's scores for one query's candidates, beside their grades, in the file's order."""

    query: str
    """Its start, as text."""
    query_hash: str
    group: str | None = None
    family: str | None = None
    file: str
    rows: Sequence[Count]
    candidates: Sequence[str]
    """The start of each, as text."""
    grades: Sequence[Amount]
    scores: Sequence[Amount] | None = None
    """None if a request failed."""
    error: str | None = None
    error_code: str | None = None
    criterion: str | None = None
    model: str | None = None
    scoring: Annotated[Mapping[str, Any], AfterValidator(can_be_written)] | None = None
    answered_by: str | None = None
    target: str = ""
    instance_types: str | None = None
    seconds: Amount = 0
    """How long its requests took, together."""
    run_seconds: Amount = 0
    """Its share of the run's duration."""

    @property
    def failed(self) -> bool:
        return self.scores is None

    @property
    def evidence(self) -> str:
        """Queries that share it are not independent."""
        return f"group {self.group}" if self.group else self.query_hash

    @cached_property
    def figures(self) -> Figures:
        """A failure counts as 0, or an endpoint could gain by failing on the hard queries."""
        return Figures(0, 0, 0) if self.scores is None else figures(self.grades, self.scores)

    def best_first(self) -> list[int]:
        """The candidates' positions, to show. A tie is shown at its worst."""
        scores = self.scores or [0] * len(self.grades)
        return sorted(range(len(scores)), key=lambda at: (-scores[at], self.grades[at]))

    def to_line(self) -> str:
        line = {"format": RANKING, "version": VERSION, **asdict(self), **self.figures._asdict()}
        return json.dumps(line) + "\n"


def write_rankings(path: Path, rankings: Iterable[RankedQuery]) -> None:
    write_whole(path, (each.to_line() for each in rankings), private=True)


def holds_rankings(place: Path) -> bool:
    """`place` is a run's predictions or its folder. Its reader says what is wrong with it."""
    with (
        suppress(AttributeError, OSError, RecursionError, ValueError),
        _file(place).open("rb") as f,
    ):
        return bool(json.loads(f.readline(_LONGEST_FIRST_LINE)).get("format") == RANKING)
    return False


def read_rankings(place: Path) -> list[RankedQuery]:
    with reading(path := _file(place)), path.open("rb") as file:
        return [_parsed(line, path, number) for number, line in enumerate(file, 1) if line.strip()]


def _file(place: Path) -> Path:
    return place / PREDICTIONS if place.is_dir() else place


def _parsed(text: bytes, path: Path, number: int) -> RankedQuery:
    try:
        if not isinstance(line := json.loads(text), dict) or line.get("format") != RANKING:
            raise ValueError(f'"format" must be "{RANKING}"')
        check_version(line.get("version"), VERSION, path)
        found = validated(RankedQuery, line)
        lists = (found.rows, found.candidates, found.grades, found.scores)
        if len({len(each) for each in lists if each is not None}) > 1:
            raise ValueError("each candidate must have a row, a grade and a score")
        if len(set(found.grades)) < 2:
            raise ValueError("the grades must differ")
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"{path}, line {number}: it is not as `decisions evaluate` wrote it ({error})"
        ) from error
    return found
