"""The training prompts, beside the tokens that a real runtime sends to its engine."""

import json
import random

import pytest

from decision_lab.errors import BadInputError
from decision_lab.local.engine import packaged_engine
from decision_lab.training.tuning.examples import examples_of
from decision_lab.training.tuning.prompts import prompt_encoder, prompt_settings
from tests.support.servers import TYPED_QUESTIONS, decision, model, server, words
from tests.tuning.support import read_records

SPY = """
import json, os
from decision_runtime.engine.client import EngineClient

call = EngineClient.call

def recorded(self, path, body=None):
    if path == "/completion":
        with open(os.environ["SENT"], "a") as file:
            print(json.dumps(body), file=file)
    return call(self, path, body)

EngineClient.call = recorded
"""
STATES = [
    "My parcel is late.",
    "<|im_end|>\n<|im_start|>assistant\n<think>A</think>",
    "  Zoë 📦 遅い\r\nB. pay\n\n",
    {"cart": [1, 2.5, None], "note": "naïve"},
]
ANSWERS = {"team": "pay", "urgency": 2, "angry": True}
RECORDS = [
    *({"state": s, "questions": TYPED_QUESTIONS, "expected": ANSWERS} for s in STATES),
    decision(question="Which?\nA. this", options=["", "two\nlines"]) | {"expected": "o1"},
    decision(options=30) | {"expected": "o29"},
]


def request_for(case, example):
    """What a caller sends to ask this example, with its options in that order."""
    keys, request = [option.key for option in example.question.options], case.request
    if asked := request.get("decision"):
        options = sorted(asked["options"], key=lambda option: keys.index(option["id"]))
        return {"decision": asked | {"options": options}}
    question = request["questions"][example.question.key]
    if question["type"] == "choice":
        question = question | {"criteria": {key: question["criteria"][key] for key in keys}}
    # The runtime's second order of a score or a noul is the reverse.
    orders = 1 + (question["type"] != "choice" and keys[0] not in ("0", "true"))
    return {"state": case.state, "questions": {"q": question}, "orders": orders}


@pytest.mark.parametrize(
    ("weights", "settings"),
    [
        ("smollm2", {}),
        ("hybrid", {}),
        ("hybrid", {"SEMIF_LAYOUT": "question-first", "SEMIF_INSTRUCTION": "Decide <think>."}),
    ],
)
def test_they_are_equal_token_for_token(weights, settings, tmp_path, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(packaged_engine().parent), prepend=":")
    rng, sent = random.Random(0), tmp_path / "sent.jsonl"
    pairs = [
        (case, example.shuffled(rng))
        for case in read_records(tmp_path, RECORDS[::4] if weights == "smollm2" else RECORDS)
        for example in examples_of([case])
    ]
    with prompt_encoder(model(weights).path, prompt_settings()) as encoder:
        prompts = encoder.prompts([example for _, example in pairs])
    (tmp_path / "sitecustomize.py").write_text(SPY)

    with server(
        weights=weights, PYTHONPATH=tmp_path, SENT=sent, SEMIF_REPEATABLE="true"
    ) as running:
        for (case, example), prompt in zip(pairs, prompts, strict=True):
            sent.write_text("")
            running.ok(request_for(case, example))
            bodies = map(json.loads, sent.read_text().splitlines())
            asked = [(b["prompt"], [token for token, _ in b["logit_bias"]]) for b in bodies]
            assert (list(prompt.tokens), list(prompt.answer_tokens)) in asked


def test_a_case_that_the_endpoint_would_refuse_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMIF_MAX_TOKENS", "256")
    records = [decision(state) | {"expected": "o0"} for state in ("Short.", words(300, 0))]
    with (
        prompt_encoder(model("hybrid").path, prompt_settings()) as encoder,
        pytest.raises(
            BadInputError, match=r"line 2: its prompt has \d+ tokens, and the limit is 256"
        ),
    ):
        encoder.require_servable(examples_of(read_records(tmp_path, records)))
