"""Writes the trained model: the encoder's GGUF, with the classifier among its metadata."""

import shutil
import struct
from pathlib import Path

from decision_cli.common.files import whole_file
from decision_core.classifier import Classifier

_STRING, _HEADER = 8, "<4sIQQ"
# The tensors stay aligned if what is put before them is a multiple of any usual alignment.
_ALIGNMENT = 4096


def write_model(path: Path, encoder: Path, classifier: Classifier) -> None:
    entries = [_entry(key, value) for key, value in classifier.to_metadata().items()]
    gap = -sum(map(len, [*entries, _entry("decisions.padding", "")])) % _ALIGNMENT
    entries.append(_entry("decisions.padding", " " * gap))
    with whole_file(path) as draft, encoder.open("rb") as source, draft.open("wb") as target:
        *start, count = struct.unpack(_HEADER, source.read(struct.calcsize(_HEADER)))
        target.writelines([struct.pack(_HEADER, *start, count + len(entries)), *entries])
        shutil.copyfileobj(source, target)


def _entry(key: str, value: str) -> bytes:
    name, text = (struct.pack("<Q", len(data)) + data for data in (key.encode(), value.encode()))
    return name + struct.pack("<I", _STRING) + text
