"""predictions.jsonl: one line for each labelled question. Later releases must read it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from decision_cli.common.files import write_whole
from decision_cli.errors import BadInputError
from decision_cli.evaluation.cases import YES_NO, as_text

VERSION = 1
#: The files in a run's folder.
PREDICTIONS, METRICS, REPORT = "predictions.jsonl", "metrics.json", "report.html"
#: Answers to cases that the latest run left out. They were paid for, and may be wanted again.
UNUSED = "unused.jsonl"


@dataclass(frozen=True, kw_only=True, slots=True)
class Prediction:
    id: str
    key: str
    file: str
    row: int
    group: str
    """Decisions that share it are not independent evidence."""
    family: str | None = None
    state: str
    """Only its start."""
    state_hash: str
    request_hash: str
    question: Mapping[str, Any]
    options: Sequence[str]
    expected: str
    probabilities: Sequence[float] | None = None
    error: str | None = None
    error_code: str | None = None
    raw_probabilities: Sequence[float] | None = None
    calibrated: bool | None = None
    needs_review: bool | None = None
    question_hash: str | None = None
    scoring: Mapping[str, Any] | None = None
    model: str | None = None
    target: str = ""
    seconds: float = 0
    """How long its request took."""
    run_seconds: float = 0
    """Its share of the run's duration, so that these add up across interruptions."""

    @property
    def failed(self) -> bool:
        return self.probabilities is None

    @property
    def confidence(self) -> float:
        return max(self.probabilities or [0])

    @property
    def predicted(self) -> str | None:
        if self.probabilities is None:
            return None
        if self.confidence == 0.5 and tuple(self.options) == YES_NO:
            return "false"  # an even chance is not a yes, as in JevBench's harness
        return self.options[self.probabilities.index(self.confidence)]

    @property
    def correct(self) -> bool:
        return self.predicted == self.expected

    @property
    def question_text(self) -> str:
        asked = self.question.get("instructions") or self.question.get("question")
        return as_text(asked or self.key)

    def to_line(self) -> str:
        stored = {name: getattr(self, name) for name in _FIELDS}
        for_readers = {"predicted": self.predicted, "correct": self.correct}
        return json.dumps({"version": VERSION, **stored, **for_readers}) + "\n"


_FIELDS = [field.name for field in fields(Prediction)]


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    write_whole(path, (prediction.to_line() for prediction in predictions))


def read_run(place: Path) -> list[Prediction]:
    """`place` is the file or its folder."""
    path = place / PREDICTIONS if place.is_dir() else place
    if not (predictions := read_predictions(path)):
        raise BadInputError(f"{path} holds no predictions")
    return predictions


def read_predictions(path: Path) -> list[Prediction]:
    try:
        with path.open("rb") as lines:
            return list(_parse(lines, path))
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from error


def _parse(lines: Iterable[bytes], path: Path) -> Iterator[Prediction]:
    shared: dict[str, Any] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            stored = json.loads(line)
            if stored["version"] != VERSION:
                raise BadInputError(
                    f"{path} has format version {stored['version']!r}, and this release reads "
                    f"{VERSION}; upgrade the library"
                )
            for name in ("question", "options", "scoring"):  # alike on most lines: keep one copy
                stored[name] = shared.setdefault(repr(stored.get(name)), stored.get(name))
            yield _checked(Prediction(**{name: stored[name] for name in _FIELDS if name in stored}))
        except (ValueError, KeyError, TypeError) as error:
            if not line.endswith(b"\n") and b'{"version"'.startswith(line[:10]):
                return  # the run was killed while it wrote this line
            raise BadInputError(
                f"{path}, line {number}: it is not as `decisions evaluate` wrote it ({error})"
            ) from error


def _checked(prediction: Prediction) -> Prediction:
    if prediction.expected not in prediction.options:
        raise ValueError("the expected answer is none of the options")
    for values in (prediction.probabilities, prediction.raw_probabilities):
        if values is not None and not (
            len(values) == len(prediction.options) and min(values) >= 0 and 0.9 < sum(values) < 1.1
        ):
            raise ValueError("the probabilities do not fit the options")
    return prediction
