"""A model from `decisions train`, on both engines and in every format."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.classifier import KEY, Field
from decision_core.long_values import pack
from decision_core.model_file import read_model_file
from decision_lab.errors import LocalError
from decision_lab.local.models import resolve_model
from decision_lab.training.embedding import embed_all
from decision_lab.training.encoders import find_encoder
from decision_lab.training.model_file import write_model
from decision_runtime.trained.fields import checksum
from decision_runtime.trained.heads import Features, Heads
from decision_runtime.trained.states import StateReader
from tests.support.servers import server
from tests.support.trained_models import QUESTIONS, trained_model

TEAM = QUESTIONS["team"]
LATE = "Hello. My parcel is late. It cannot wait."
# Between the classes, where a small error in a vector shows in a probability.
TEXTS = [LATE, "Hmm. I was charged for a parcel and cannot sign in.", "Café €5 [SEP] 請求", "ok"]


def serving(engine, path, **settings):
    return server(engine, resolve_model(str(path)), **settings)


@pytest.fixture(scope="module", params=["packaged", "recent"])
def served(request):
    with serving(request.param, trained_model()) as running:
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

    with ThreadPoolExecutor(8) as callers:  # so that they share the engine's batches
        answers = list(callers.map(lambda text: ask(served, text)["team"], texts * 4))

    assert fitted.max(axis=1).min() < 0.9
    raw = [list(answer["raw_probabilities"].values()) for answer in answers]
    assert np.abs(raw - np.tile(fitted, (4, 1))).max() < 1e-3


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
            lambda data: data.replace(b'{"version": 2', b'{"version": 3', 1),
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
        serving("recent", spoilt(tmp_path, change)),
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
    with serving("packaged", path) as plain:
        own = plain.ok({"state": LATE, "questions": {"team": TEAM}})

    def answer(threshold):
        rule = Rule(questions=[own["answers"]["team"]["question_hash"]], threshold=threshold)
        file = Calibration(scoring=Scoring(**own["scoring"]), rules=[rule]).to_json()
        with serving("packaged", path, **pack("SEMIF_CALIBRATION", file)) as running:
            return ask(running, team=TEAM)["team"]

    assert [answer(threshold)["needs_review"] for threshold in (None, 0.1)] == [True, False]
