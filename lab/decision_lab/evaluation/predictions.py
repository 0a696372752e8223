"""predictions.jsonl: one line for each labelled question. Later releases must read it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, StrictBool, ValidationInfo

from decision_core.provisioning import evidence
from decision_core.questions import as_text, loosely
from decision_lab.cases.case import YES_NO, Case, Label, digest, is_off_topic, wording_of
from decision_lab.errors import BadInputError
from decision_lab.files.io import reading, write_whole
from decision_lab.files.stored import Amount, Count, can_be_written, check_version, validated

#: Version 2 added picked cases, and 3 off-topic ones. Every earlier version is still read.
VERSION = 3
#: The files in a run's folder.
PREDICTIONS, METRICS, REPORT = "predictions.jsonl", evidence.METRICS, "report.html"
#: Answers to cases that the latest run left out. They were paid for, and may be wanted again.
UNUSED = "unused.jsonl"
#: The `format` of a line that holds a ranked query, in a file of the same name.
RANKING = "decision-ranking"
NOT_DECISIONS = "holds a ranking, which cannot be calibrated or mixed with answers to questions"
STATE_CHARACTERS = 400
_LONGEST_LINE = 32 << 20


def _one_copy(value: object, info: ValidationInfo) -> object:
    """Saves memory and time on a value that most lines have in common."""
    seen: Any = info.context
    if (text := repr(value)) not in seen:
        seen[text] = can_be_written(value)
    return seen[text]


_SHARED = AfterValidator(_one_copy)


@dataclass(frozen=True, kw_only=True, slots=True)
class Prediction:
    """A model's answer to one question about one case, beside the case's label."""

    id: str
    key: str
    """The question's name in the request."""
    file: str
    row: Count
    group: str
    """Decisions that share it are not independent evidence. `clustered` joins copies too."""
    family: str | None = None
    picked: str | None = None
    state: str
    """The start of the case's state, as text."""
    state_hash: str
    request_hash: str
    question: Annotated[Mapping[str, Any], _SHARED]
    options: Annotated[Sequence[str], _SHARED]
    expected: str
    """The label."""
    probabilities: Sequence[Amount] | None = None
    """In the order of `options`. None if the request failed."""
    error: str | None = None
    error_code: str | None = None
    raw_probabilities: Sequence[Amount] | None = None
    calibrated: StrictBool | None = None
    needs_review: StrictBool | None = None
    unfamiliar: StrictBool | None = None
    """Whether a trained model flagged the state itself, which no threshold can undo."""
    question_hash: str | None = None
    calibration_hash: str | None = None
    scoring: Annotated[Mapping[str, Any], _SHARED] | None = None
    model: str | None = None
    answered_by: str | None = None
    """It is "fallback" if the endpoint's second model gave it."""
    target: str = ""
    instance_types: str | None = None
    """Of the endpoint named by `target`, if they are known."""
    seconds: Amount = 0
    """How long its request took, or 0 if it was not timed."""
    run_seconds: Amount = 0
    """Its share of the run's duration, so that these add up across interruptions."""

    @classmethod
    def unanswered(
        cls, case: Case, label: Label, request_hash: str, copy: int = 1, **more: Any
    ) -> Self:
        """A prediction with no answer yet. `copy` numbers the cases that make the same request."""
        state_hash = digest(case.state)
        return cls(
            id=case.id,
            key=label.key,
            file=Path(case.file).name,
            row=case.row,
            group=case.group or f"{state_hash}-{copy}",
            family=case.family,
            picked=case.picked,
            state=as_text(case.state)[:STATE_CHARACTERS],
            state_hash=state_hash,
            request_hash=request_hash,
            question=label.question,
            options=label.options,
            expected=label.expected,
            **more,
        )

    @property
    def failed(self) -> bool:
        return self.probabilities is None

    @property
    def confidence(self) -> float:
        return max(self.probabilities or [0])

    @property
    def predicted(self) -> str | None:
        return None if self.probabilities is None else top_option(self.options, self.probabilities)

    @property
    def correct(self) -> bool:
        return self.predicted == self.expected

    @property
    def off_topic(self) -> bool:
        return is_off_topic(self.expected, self.options)

    @property
    def is_mistake(self) -> bool:
        """No answer to an off-topic case is `correct`, so a flag is the best that it can get."""
        return not (self.needs_review if self.off_topic else self.correct)

    @property
    def question_text(self) -> str:
        return wording_of(self.question, self.key)

    @property
    def loose_wording(self) -> str:
        """What predictions are grouped by, so that letter case and spacing split no question."""
        return loosely(self.question_text)

    def to_line(self) -> str:
        own = {name: getattr(self, name) for name in _FIELDS}
        for_readers = {"predicted": self.predicted, "correct": self.correct}
        for name in ("picked", "unfamiliar", "calibration_hash", "instance_types"):
            if not own[name]:
                del own[name]
        return json.dumps({"version": VERSION, **own, **for_readers}) + "\n"


_FIELDS = [field.name for field in fields(Prediction)]


def on_topic(predictions: Iterable[Prediction]) -> list[Prediction]:
    return [prediction for prediction in predictions if not prediction.off_topic]


def top_option(options: Sequence[str], probabilities: Sequence[float]) -> str:
    if (top := max(probabilities)) == 0.5 and tuple(options) == YES_NO:
        return "false"  # an even chance is not a yes, as in JevBench's harness
    return options[probabilities.index(top)]


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    write_whole(path, (prediction.to_line() for prediction in predictions), private=True)


def report_beside(model: Path) -> Path:
    """The folder in which training leaves a model's report by default."""
    return model.with_name(f"{model.stem}-report")


def read_run(place: Path) -> list[Prediction]:
    """`place` is a predictions file or its folder."""
    path = place / PREDICTIONS if place.is_dir() else place
    if not (predictions := read_predictions(path)):
        raise BadInputError(f"{path} holds no predictions")
    return predictions


def read_predictions(path: Path) -> list[Prediction]:
    with reading(path), path.open("rb") as file:
        return list(_parse(iter(lambda: file.readline(_LONGEST_LINE + 1), b""), path))


def _parse(lines: Iterable[bytes], path: Path) -> Iterator[Prediction]:
    shared: dict[str, Any] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if len(line) > _LONGEST_LINE:
                raise ValueError(f"it is longer than {_LONGEST_LINE >> 20} MiB")
            yield parse_prediction(json.loads(line), shared, path)
        except (ValueError, RecursionError) as error:
            cut_short = isinstance(error, json.JSONDecodeError) and not line.endswith(b"\n")
            if cut_short and b'{"version"'.startswith(line[:10]):
                return  # the run was killed while it wrote this line
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise BadInputError(
                f"{path}, line {number}: it is not as `decisions evaluate` wrote it ({cause})"
            ) from error


def parse_prediction(line: object, shared: dict[str, Any], path: Path) -> Prediction:
    """Checks one line, and raises ValueError with the cause. `shared` caches common values."""
    if not isinstance(line, dict):
        raise ValueError("it must be a JSON object")
    if line.get("format") == RANKING:
        raise BadInputError(f"{path} {NOT_DECISIONS}")
    check_version(line.get("version"), VERSION, path)
    if line.get("group") is None:
        line["group"] = line.get("state_hash")
    prediction = validated(Prediction, line, shared)
    if prediction.expected not in prediction.options and not prediction.off_topic:
        raise ValueError("the expected answer is none of the options")
    for values in (prediction.probabilities, prediction.raw_probabilities):
        if values is not None and not (
            len(values) == len(prediction.options) and 0.9 < sum(values) < 1.1
        ):
            raise ValueError("the probabilities do not fit the options")
    return prediction


def option_names(asked: Label | Prediction) -> list[str]:
    """The options as a person would call them: yes and no, or a score's levels."""
    levels = asked.question.get("criteria")
    if asked.question.get("type") == "score" and isinstance(levels, list):
        return [as_text(level) or str(number) for number, level in enumerate(levels)]
    return ["yes", "no"] if asked.question.get("type") == "noul" else list(asked.options)
