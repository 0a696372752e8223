"""A GGUF with a classifier's header and no weights. Synthesis reads no more than that."""

import json

import gguf

from decision_cdk import Model
from decision_core.calibration import Calibration, Rule
from decision_core.classifier import Classifier, Encoder, TrainedQuestion
from decision_core.questions import Question

TEAM = {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys("abc")}


def held_out(accuracy, measure="accuracy"):
    evidence = {"measure": measure, "value": accuracy, "cases": 900, "cases_hash": "c" * 20}
    evidence |= {"interval": [accuracy - 0.02, accuracy + 0.01], "source": "held-out"}
    promise = {"measure": "accuracy", "share": 0.95, "option": None}
    return {"evidence": evidence, "automated": 0.8, "promises": [promise]}


def trained_question(name="team", question=TEAM, rule=(), accuracy=None, measure="accuracy"):
    return TrainedQuestion(
        name=name,
        question=question,
        options=Question.of(name, question).keys,
        rule={"method": "none", "questions": ["0"], "threshold": None} | dict(rule),
        held_out=accuracy and held_out(accuracy, measure),
    )


def write_trained(path, *, licence="apache-2.0", edit=lambda metadata: metadata, more=(), **first):
    """`first` describes its first question, as for `trained_question`."""
    classifier = Classifier(
        encoder=Encoder(source="acme/encoder", revision="abc", licence=licence, part_tokens=512),
        cases=900,
        fields=[],
        questions=[trained_question(**first), *more],
        arrays=b"numbers",
    )
    writer = gguf.GGUFWriter(path, "bert")
    for key, value in edit(classifier.to_metadata()).items():
        writer.add_string(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def trained(folder, **header):
    return Model.from_file(write_trained(folder / "team.gguf", **header))


def on_hub(letter="a", **props):
    return Model.from_hugging_face(
        "acme/tiny", file=f"{letter}.gguf", revision="4" * 40, sha256=letter * 64, **props
    )


def calibration_for(folder, scoring, threshold=0.8):
    rule = Rule.from_json({"method": "none", "questions": ["q"], "threshold": threshold})
    path = folder / f"{scoring.model_sha256[:8]}.json"
    path.write_text(json.dumps(Calibration(scoring=scoring, rules=[rule]).to_json()))
    return path
