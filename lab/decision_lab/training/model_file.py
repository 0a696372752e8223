"""Writes the trained model: the encoder's GGUF, with the classifier among its metadata."""

import shutil
import struct
from pathlib import Path

from decision_core.classifier import ENCODER_KEY, Classifier
from decision_core.model_file import seal_of_rest
from decision_core.questions import unique_names
from decision_lab.files.io import whole_file, write_json

_STRING, _HEADER = 8, "<4sIQQ"
# The tensors stay aligned if what is put before them is a multiple of any usual alignment.
_ALIGNMENT = 4096
_QUESTION_KEYS = ("type", "instructions", "criteria")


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
    asked = {
        name: {key: each.question[key] for key in _QUESTION_KEYS if key in each.question}
        for name, each in zip(names, classifier.questions, strict=True)
    }
    write_json(path := report / "trained-questions.json", asked)
    return path


def _entry(key: str, value: str) -> bytes:
    name, text = (struct.pack("<Q", len(data)) + data for data in (key.encode(), value.encode()))
    return name + struct.pack("<I", _STRING) + text
