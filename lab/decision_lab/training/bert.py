"""Turns a sentence encoder's checkpoint into a GGUF with F16 weights."""

from pathlib import Path

import numpy as np

from decision_core.provisioning.bert import WEIGHTS, in_folder, sentence_encoder

FILES = ("config.json", "tokenizer.json", "1_Pooling/config.json", WEIGHTS)


def convert_bert(checkpoint: Path, target: Path) -> None:
    sentence_encoder(in_folder(checkpoint), _halve).write(target)


def _halve(data: bytes) -> bytes:
    return np.frombuffer(data, "<f4").astype("<f2").tobytes()
