"""A model from `decisions train`, in every format."""

import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

from decision_client import Choice, ConfigurationError
from decision_client.connections import JSON
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.classifier import KEY, Field
from decision_core.long_values import pack
from decision_core.model_file import read_model_file
from decision_lab import TableOptions, load, train
from decision_lab.errors import LocalError
from decision_lab.local.models import resolve_model
from decision_lab.training.embedding import embed_all
from decision_lab.training.encoders import find_encoder
from decision_lab.training.model_file import write_model
from decision_runtime.trained.fields import checksum
from decision_runtime.trained.heads import Features, Heads
from decision_runtime.trained.states import StateReader
from tests.support.servers import ENGINES, server, words
from tests.support.trained_models import QUESTIONS, quantized_encoder, tickets, trained_model

TEAM = QUESTIONS["team"]
LATE = "Hello. My parcel is late. It cannot wait."
# Between the classes, where a small error in a vector shows in a probability.
TEXTS = [LATE, "Hmm. I was charged for a parcel and cannot sign in.", "Café €5 [SEP] 請求", "ok"]


def serving(path, **settings):
    return server(None, resolve_model(str(path)), **settings)


@pytest.fixture(scope="module")
def served():
    with serving(trained_model(), SEMIF_THREADS=2) as running:
        yield running


def ask(served, state=LATE, **questions):
    return served.ok({"state": state, "questions": questions or QUESTIONS})["answers"]


def test_every_kind_of_question_is_answered_and_calibrated(served):
    answers = ask(served, "I am furious! Where is my delivery? I need it today.")
    assert answers["team"]["choice"] == "shipping"
    assert answers["urgent"]["noul"] > 0.9
    assert answers["mood"]["score"] > 1.8
    assert {each["calibrated"] for each in answers.values()} == {True}


def test_served_probabilities_are_the_fitted_ones(served):
    file = read_model_file(trained_model())
    classifier, texts = file.classifier, [*TEXTS, f"{LATE} " * 60]
    vectors, _ = embed_all(file, classifier.encoder, texts)
    features = Features.of(list(map(StateReader(classifier.fields).read, texts)))
    features = features.with_vectors(vectors[:, None])
    fitted = Heads.unpack(classifier.arrays, 3).heads[0].probabilities(features)

    answers = [ask(served, text)["team"] for text in texts]

    assert fitted.max(axis=1).min() < 0.9
    raw = [list(answer["raw_probabilities"].values()) for answer in answers]
    assert np.abs(raw - fitted).max() < 1e-5


def test_an_answer_is_the_same_alone_and_among_32_callers(served):
    texts = [*TEXTS, *(words(count, count) for count in range(1, 400, 7))]

    def probabilities(text):
        return list(ask(served, text)["team"]["raw_probabilities"].values())

    alone = list(map(probabilities, texts))
    with ThreadPoolExecutor(32) as callers:
        together = list(callers.map(probabilities, texts * 3))

    assert np.abs(np.tile(alone, (3, 1)) - together).max() < 1e-5


def test_memory_is_flat_over_20000_requests(served):
    def send(numbers):
        with closing(served.connect()) as connection:
            for number in numbers:
                # New words, and now and then a new length, a new question or a refusal.
                state = f"{number} {words(number % 211 if number % 100 == 0 else 1, number)}"
                question = TEAM if number % 20 else TEAM | {"instructions": f"Which {number}?"}
                body = json.dumps({"state": state, "questions": {f"q{number % 90}": question}})
                connection.request("POST", "/invocations", body, {"Content-Type": JSON})
                with connection.getresponse() as response:
                    assert (response.status, bool(response.read())) == (
                        200 if number % 20 else 400,
                        True,
                    )

    def mib_after(start, count):
        with ThreadPoolExecutor(4) as callers:
            list(callers.map(send, (range(start + at, start + count, 4) for at in range(4))))
        return psutil.Process(served.process.pid).memory_info().rss / 2**20

    before = mib_after(0, 2000)
    assert mib_after(2000, 20_000) - before < 5


def test_no_engine_is_started(served):
    assert not psutil.Process(served.process.pid).children()
    assert served.events("ready")[0]["engine_build"].startswith("onnxruntime")


@pytest.mark.both_engines
def test_an_encoder_that_cannot_run_in_process_runs_on_the_engine(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{ENGINES[engine]().parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SEMIF_THREADS", "1")
    table, team = TableOptions(label_column="team"), Choice("Which team?", TEAM["criteria"])
    trained = train(
        tickets()[::5], team, out=tmp_path / "it.gguf", encoder=quantized_encoder(), table=table
    )

    with server(engine, resolve_model(str(trained.model))) as running:
        assert ask(running, team=TEAM)["team"]["choice"] == "shipping"
        assert running.events("engine_loaded")
    with pytest.raises(ConfigurationError, match="needs llama-server"):
        load(trained.model)


def test_another_order_format_or_description_is_the_same_question(served):
    usual = ask(served, TEXTS[1])
    turned = TEAM | {
        "instructions": " which TEAM?",
        "criteria": dict.fromkeys(reversed(TEAM["criteria"])),
    }
    backwards = QUESTIONS["mood"] | {"criteria": ["angry", "annoyed", "calm"]}
    answers = ask(served, TEXTS[1], team=turned, mood=backwards)
    assert answers["team"]["probabilities"] == pytest.approx(usual["team"]["probabilities"])
    assert answers["mood"]["score"] == pytest.approx(2 - usual["mood"]["score"])

    def semif(question, ids):
        options = [{"id": each, "description": each} for each in ids]
        asked = {"id": "d", "state": TEXTS[1], "question": question, "options": options}
        return served.decide(asked)["probabilities"]

    ids = ["account", "billing", "shipping"]
    assert semif("Which team?", ids) == pytest.approx(
        [usual["team"]["probabilities"][i] for i in ids]
    )
    assert semif("Is it urgent?", ["no", "yes"])[1] == pytest.approx(usual["urgent"]["noul"])


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (
            TEAM | {"instructions": "Which desk?"},
            "trained on. It knows: 'Which team?' (choice, 3 options); 'Is",
        ),
        (
            TEAM | {"criteria": {"billing": None, "sales": None}},
            "trained: billing, shipping, account",
        ),
        (QUESTIONS["mood"] | {"criteria": ["low", "mid", "high"]}, "trained: calm, annoyed, angry"),
    ],
)
def test_an_unknown_question_is_refused_with_the_known_ones(served, question, message):
    reply = served.post({"state": LATE, "questions": {"new": question}})
    assert (reply.status, reply.json["code"]) == (400, "unknown_question")
    assert message in reply.json["detail"]["message"]


@pytest.mark.parametrize("state", ["Boil the pasta for nine minutes, then add basil.", " "])
def test_a_state_unlike_the_training_data_is_flagged(served, state):
    assert not ask(served)["team"]["needs_review"]
    assert "unfamiliar" not in ask(served)["team"]
    answer = ask(served, state)["team"]
    assert (answer["unfamiliar"], answer["needs_review"]) == (True, True)


def test_a_long_text_is_read_to_its_end_or_refused(served):
    start = "This is how it began. " * 100
    reply = served.ok({"state": start + "I forgot my password. " * 150, "questions": QUESTIONS})
    assert reply["answers"]["team"]["choice"] == "account"
    assert reply["usage"]["input_tokens"] > 1300

    refusal = served.post({"state": start * 8, "questions": QUESTIONS})
    assert (refusal.status, refusal.json["code"]) == (400, "max_tokens_exceeded")


def test_a_control_token_in_a_text_stays_text(served):
    def tokens(state):
        return served.ok({"state": state, "questions": QUESTIONS})["usage"]["input_tokens"]

    assert tokens("late [SEP] parcel") == tokens("late [ sep ] parcel") == 7


def test_an_accent_is_the_same_however_it_is_written():
    fields = [
        Field(name="note", kind="text"),
        Field(name="town", kind="category", values=[checksum("zürich")]),
    ]
    state = StateReader(fields).read({"note": "Cafe\u0301", "town": "Zu\u0308rich"})
    assert (state.texts, state.columns) == (["Caf\u00e9"], [1])


def spoilt(folder, change):
    data = change(bytearray(trained_model().read_bytes()))
    (path := folder / "spoilt.gguf").write_bytes(data)
    return path


def flip_in_the_heads(data):
    data[data.index(f"{KEY}.arrays".encode()) + 5000] ^= 1
    return data


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda data: data.replace(b'2, "fields"', b'3, "fields"', 1),
            "format version 3.*upgrade",
        ),
        (lambda data: data.replace(b"Which team?", b"Which desk?", 1), "classifier is damaged"),
        (flip_in_the_heads, "classifier is damaged"),
        (lambda data: data[:-4_000_000] + bytes(4_000_000), "is damaged: its encoder"),
        (lambda data: data[:-4_000_000], "corrupted or incomplete"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(tmp_path, change, message):
    with (
        pytest.raises(LocalError, match=message) as refusal,
        serving(spoilt(tmp_path, change)),
    ):
        pass
    assert "spoilt.gguf" in str(refusal.value)


def test_the_file_holds_no_case_text():
    file = read_model_file(trained_model())
    stored = file.metadata[KEY].encode() + b"".join(
        each.tobytes() for each in np.load(io.BytesIO(file.classifier.arrays)).values()
    )
    assert [word for word in (b"courier", b"furious", b"invoice") if word in stored] == []


def test_a_calibration_file_with_no_threshold_keeps_those_of_the_model(tmp_path):
    path, classifier = tmp_path / "strict.gguf", read_model_file(trained_model()).classifier
    strict = [replace(each, rule=each.rule | {"threshold": 2}) for each in classifier.questions]
    write_model(path, find_encoder("english")[1].path, replace(classifier, questions=strict))
    with serving(path) as plain:
        own = plain.ok({"state": LATE, "questions": {"team": TEAM}})

    def answer(threshold):
        rule = Rule(questions=[own["answers"]["team"]["question_hash"]], threshold=threshold)
        file = Calibration(scoring=Scoring(**own["scoring"]), rules=[rule]).to_json()
        with serving(path, **pack("SEMIF_CALIBRATION", file)) as running:
            return ask(running, team=TEAM)["team"]

    assert [answer(threshold)["needs_review"] for threshold in (None, 0.1)] == [True, False]
