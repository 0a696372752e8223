"""Writes the trained model: the encoder's GGUF, with the classifier among its metadata."""

import shutil
import struct
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from decision_core.calibration import Rule
from decision_core.classifier import ENCODER_KEY, Classifier
from decision_core.model_file import seal_of_rest
from decision_core.provisioning.evidence import Promise
from decision_core.questions import bare, unique_names
from decision_lab.evaluation.evidence import clustered, representative
from decision_lab.evaluation.figures import measured
from decision_lab.evaluation.predictions import Prediction
from decision_lab.files.io import whole_file, write_json
from decision_lab.grouping import grouped

_STRING, _HEADER = 8, "<4sIQQ"
# The tensors stay aligned if what is put before them is a multiple of any usual alignment.
_ALIGNMENT = 4096


def with_figures(
    classifier: Classifier,
    held_out: Sequence[Prediction],
    calibration: Mapping[str, Any],
    *,
    teacher: bool,
) -> Classifier:
    """Adds the figures of the report to each question. `calibration` is as its file would be."""
    answers = grouped(clustered(representative(held_out)), lambda each: each.question_hash)
    promises = {
        r.questions[0]: Promise.proved_in(r) for r in map(Rule.from_json, calibration["rules"])
    }

    def figures(key: str) -> dict[str, Any] | None:
        if (found := measured(answers.get(key, ()), teacher=teacher)) is None:
            return None
        return {
            "evidence": asdict(found.evidence),
            "automated": found.automated,
            "promises": list(map(asdict, promises[key])),
        }

    questions = [replace(q, held_out=figures(q.rule["questions"][0])) for q in classifier.questions]
    return replace(classifier, questions=questions)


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
    """Writes the model's question file. Questions that share a name are numbered."""
    names = unique_names(each.name for each in classifier.questions)
    asked = dict(zip(names, (bare(each.question) for each in classifier.questions), strict=True))
    write_json(path := report / "trained-questions.json", asked)
    return path


def _entry(key: str, value: str) -> bytes:
    name, text = (struct.pack("<Q", len(data)) + data for data in (key.encode(), value.encode()))
    return name + struct.pack("<I", _STRING) + text
