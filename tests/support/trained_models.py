"""A small classifier that `decisions train` really makes, from made-up support tickets."""

import csv
import hashlib
import itertools
import json
import tempfile
from functools import cache
from pathlib import Path

import gguf

import decision_lab.training
import decision_runtime.trained
from decision_cli.main import main
from decision_lab.local.cache import cache_entry
from decision_lab.local.convert import add_weights, finish
from decision_lab.training.encoders import find_encoder

QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "Which team?",
        "criteria": {"billing": "charges", "shipping": "parcels", "account": "signing in"},
    },
    "urgent": {"type": "noul", "instructions": "Is it urgent?"},
    "mood": {
        "type": "score",
        "instructions": "How upset?",
        "criteria": ["calm", "annoyed", "angry"],
    },
}
_TROUBLES = {
    "billing": [
        "I was charged twice",
        "The invoice shows the wrong amount",
        "My refund has not been paid",
        "There is a fee on my card that I do not recognise",
        "The price went up without notice",
    ],
    "shipping": [
        "My parcel is late",
        "The tracking page has not changed for a week",
        "The courier left the box at the wrong house",
        "Half of my order was not delivered",
        "The package arrived crushed",
    ],
    "account": [
        "I forgot my password",
        "I cannot sign in",
        "The reset email never arrives",
        "My profile is locked",
        "The login code is rejected",
    ],
}
_MOODS = {
    "calm": ["Hello.", "Good morning, and thank you."],
    "annoyed": ["This is getting tiresome.", "Not again."],
    "angry": ["This is outrageous!", "I am furious!"],
}
_URGENCY = {
    "yes": ["I need this fixed today.", "It cannot wait."],
    "no": ["There is no hurry.", "Next week is fine."],
}


def tickets():
    """180 rows of a text and its three labels."""
    troubles, moods, urgency = (
        [(label, text) for label, texts in each.items() for text in texts]
        for each in (_TROUBLES, _MOODS, _URGENCY)
    )
    every = itertools.product(troubles, moods, urgency)
    return [
        {"text": f"{opening} {trouble}. {closing}", "team": team, "mood": mood, "urgent": urgent}
        for at, ((team, trouble), (mood, opening), (urgent, closing)) in enumerate(every)
        if (at + at // 4) % 2
    ]


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


@cache
def trained_model() -> Path:
    folders = [
        Path(each.__file__).parent for each in (decision_lab.training, decision_runtime.trained)
    ]
    sources = [Path(__file__), *sorted(path for each in folders for path in each.glob("*.py"))]
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    with cache_entry(f"trained-{version}") as folder, tempfile.TemporaryDirectory() as scratch:
        if not (model := folder / "tickets.gguf").exists():
            (questions := Path(scratch, "questions.json")).write_text(json.dumps(QUESTIONS))
            table = write_table(Path(scratch, "tickets.csv"), tickets())
            flags = [f"--questions={questions}", f"--out={model}", "--target-accuracy=0.8"]
            assert main(["train", str(table), *flags]) == 0
    return model


def quantized_encoder() -> Path:
    """The English encoder in Q8_0, which only the engine can run."""
    with cache_entry("encoder-english-q8.gguf") as target:
        if not target.exists():
            source = gguf.GGUFReader(find_encoder("english")[1].path)
            writer = gguf.GGUFWriter(unfinished := target.with_suffix(".part"), "bert")
            for name, field in source.fields.items():
                if name.startswith(("bert.", "tokenizer.")):
                    writer.add_key_value(name, field.contents(), *field.types)
            for tensor in source.tensors:
                weights = tensor.data.astype("f4")
                add_weights(writer, tensor.name, weights, quantize=tensor.name.startswith("blk."))
            finish(writer)
            unfinished.replace(target)
    return target
