"""Writes the trained model: the encoder's GGUF, with the classifier among its metadata."""

import argparse
import itertools
import shutil
import struct
from pathlib import Path

from decision_cli.flags.targets import target_of
from decision_core.classifier import ENCODER_KEY, Classifier
from decision_core.errors import StartupError
from decision_core.model_file import read_model_file, seal_of_rest
from decision_lab.calibration.targets import promises_in, question_in
from decision_lab.cases.case import LabelledCases
from decision_lab.files.io import whole_file, write_json
from decision_lab.files.outputs import Output

_STRING, _HEADER = 8, "<4sIQQ"
# The tensors stay aligned if what is put before them is a multiple of any usual alignment.
_ALIGNMENT = 4096
_CLASSIFIER = "a classifier"
_QUESTION_KEYS = ("type", "instructions", "criteria")
_PROMISES = {
    "threshold": "--target-accuracy",
    "recall_thresholds": "--target-recall",
    "precision_thresholds": "--target-precision",
}


def model_output(arguments: argparse.Namespace, found: LabelledCases) -> Output:
    """From the flags of `decisions train`. A value may change, but no flag may go missing."""
    if arguments.method == "lora":
        # Its cases may each ask another question, so their files stand for what it knows.
        holds = ["a tuned model", *(f"the file {Path(name).name}" for name in arguments.files)]
    else:
        asked = {id(each.question): each.question for case in found.cases for each in case.labels}
        questions = [*(each.to_json() for each in found.questions.values()), *asked.values()]
        holds = [_CLASSIFIER, *promises_in(target_of(arguments)), *map(question_in, questions)]
    holds += [f"--{name}" for name in ("encoder", "base") if getattr(arguments, name)]
    holds += [f"--field-type {name}" for name, _ in arguments.field_type or ()]
    if arguments.other_columns:
        holds += [f"--ignore-column {name}" for name in arguments.ignore_column or ()]
    return Output(
        arguments.out, list(dict.fromkeys(holds)), arguments.overwrite, recognise=_held_by
    )


def _held_by(file: Path) -> list[str]:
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


def write_model(path: Path, encoder: Path, classifier: Classifier) -> None:
    with encoder.open("rb") as source:
        source.seek(struct.calcsize(_HEADER))
        metadata = classifier.to_metadata() | {ENCODER_KEY: seal_of_rest(source)}
    entries = [_entry(key, value) for key, value in metadata.items()]
    gap = -sum(map(len, [*entries, _entry("decisions.padding", "")])) % _ALIGNMENT
    entries.append(_entry("decisions.padding", " " * gap))
    with whole_file(path) as draft, encoder.open("rb") as source, draft.open("wb") as target:
        *start, count = struct.unpack(_HEADER, source.read(struct.calcsize(_HEADER)))
        target.writelines([struct.pack(_HEADER, *start, count + len(entries)), *entries])
        shutil.copyfileobj(source, target)


def write_questions(report: Path, classifier: Classifier) -> Path:
    """A question file. Cases that hold their own questions may give several the same name."""
    asked: dict[str, object] = {}
    for each in classifier.questions:
        names = itertools.chain([each.name], (f"{each.name}-{n}" for n in itertools.count(2)))
        asked[next(name for name in names if name not in asked)] = {
            key: each.question[key] for key in _QUESTION_KEYS if key in each.question
        }
    write_json(path := report / "trained-questions.json", asked)
    return path


def _entry(key: str, value: str) -> bytes:
    name, text = (struct.pack("<Q", len(data)) + data for data in (key.encode(), value.encode()))
    return name + struct.pack("<I", _STRING) + text
