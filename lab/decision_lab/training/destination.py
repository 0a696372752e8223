"""Where a training writes its model and its report, and what they may replace."""

import os
from dataclasses import dataclass
from pathlib import Path

from decision_client import ConfigurationError
from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_lab.calibration.targets import promises_in, question_in
from decision_lab.cases.case import LabelledCases
from decision_lab.evaluation.predictions import PREDICTIONS, report_beside
from decision_lab.evaluation.results import check_folder
from decision_lab.files.io import write_whole
from decision_lab.files.outputs import Output
from decision_lab.tables.options import Data, TableOptions
from decision_lab.training.settings import TrainingSettings

_CLASSIFIER = "a classifier"
#: Tells a training's report, which may be replaced, from an evaluation's.
_MARK = ".trained"
_PROMISES = {
    "threshold": "--target-accuracy",
    "recall_thresholds": "--target-recall",
    "precision_thresholds": "--target-precision",
}


@dataclass(frozen=True)
class Destination:
    output: Output
    report: Path
    hide_cases: bool

    def report_for(self, model: Path) -> Path:
        """A model that was written beside the output must not take the output's report."""
        if model == self.output.path:
            return self.report
        check_report(folder := report_beside(model))
        return folder


def check_out(out: Path, encoder: str | None) -> None:
    if out.suffix.lower() != ".gguf" or out.is_dir():
        raise ConfigurationError(f"--out {out} must name a file that ends in .gguf")
    if encoder and out.exists() and Path(encoder).exists() and out.samefile(encoder):
        raise ConfigurationError(f"--out {out} would overwrite the encoder")


def check_report(folder: Path) -> None:
    taken = [PREDICTIONS, "held-out", "general"]
    if any((folder / name).exists() for name in taken) and not (folder / _MARK).exists():
        raise ConfigurationError(f"{folder} holds an evaluation's answers; choose another --report")
    check_folder(folder)


def mark_report(folder: Path) -> None:
    write_whole(folder / _MARK, [])


def made_with(
    data: Data, found: LabelledCases, settings: TrainingSettings, table: TableOptions
) -> list[str]:
    """What the model's `Output` holds. A retraining may change a value, but may drop no setting."""
    asked = {id(each.question): each.question for case in found.cases for each in case.labels}
    questions = map(
        question_in, [*(q.to_json() for q in found.questions.values()), *asked.values()]
    )
    if settings.method == "lora":
        # Its cases may each ask another question, so any files stand for what it knows.
        sources = data if isinstance(data, list | tuple) else [data]
        files = [Path(each).name for each in sources if isinstance(each, str | os.PathLike)]
        holds = ["a tuned model", *([f"the file {name}" for name in files] or questions)]
    else:
        holds = [_CLASSIFIER, *promises_in(settings.target), *questions]
    holds += [f"--{name}" for name in ("encoder", "base") if getattr(settings, name)]
    holds += [f"--field-type {name}" for name in table.field_type]
    if table.other_columns:
        holds += [f"--ignore-column {name}" for name in table.ignored_columns]
    return list(dict.fromkeys(holds))


def held_by(file: Path) -> list[str]:
    """As `made_with`, for a model that has no receipt."""
    try:
        classifier = read_model_file(file).classifier
    except StartupError:
        return []
    if classifier is None:
        return []
    questions = classifier.questions
    promises = [
        flag
        for key, flag in _PROMISES.items()
        if any(q.rule.get(key) is not None for q in questions)
    ]
    return [_CLASSIFIER, *promises, *(question_in(each.question) for each in questions)]
