"""System One on a plain instruct model, and averaging over option orders."""

from pathlib import Path

import numpy as np
import pytest

from decision_core.questions import Option, Question
from decision_runtime.api.system_one import choice_confidence, score_confidence
from tests.support.servers import TYPED_QUESTIONS, decision, server, words


def ask(running, questions, state="My parcel is late.", **extra):
    return running.ok({"model": "any", "state": state, "questions": questions, **extra})


@pytest.mark.parametrize("path", ["/invocations", "/v1/systemone"])
def test_each_type_has_typesafes_fields(hybrid, path):
    reply = hybrid.post({"model": "jev", "state": {"a": 1}, "questions": TYPED_QUESTIONS}, path)

    team, urgency, angry = reply.json["answers"].values()
    assert reply.headers["x-typesafe-request-id"]
    assert reply.json["model"] == "hybrid-256x4-f32"
    assert reply.json["usage"]["input_tokens"] > reply.json["usage"]["output_tokens"] == 0
    assert team["choice"] == max(team["probabilities"], key=team["probabilities"].get)
    assert team["confidence"] == pytest.approx((max(team["probabilities"].values()) - 1 / 3) * 1.5)
    assert urgency["legend"] == {"0": "low", "1": {"level": "medium"}, "2": "high"}
    assert urgency["score"] == pytest.approx(np.dot(range(3), [*urgency["probabilities"].values()]))
    assert 0 < angry["noul"] < 1
    assert not angry.keys() & {"probabilities", "confidence"}


def test_both_formats_give_the_same_probabilities(hybrid):
    team, _, angry = ask(hybrid, TYPED_QUESTIONS)["answers"].values()

    as_choice = decision(question="Which team?", options=["shipping: Parcels", "pay", "other"])
    expected = hybrid.decide(as_choice)["probabilities"]
    assert [*team["probabilities"].values()] == pytest.approx(expected, abs=1e-4)
    yes, _ = hybrid.decide(decision(question="Angry?", options=["Yes", "No"]))["probabilities"]
    assert angry["noul"] == pytest.approx(yes, abs=1e-4)


def test_the_state_is_evaluated_once_for_twenty_questions(hybrid):
    questions = {f"q{n}": {"type": "noul", "instructions": words(3, n)} for n in range(20)}
    usage = ask(hybrid, questions, words(500, "twenty"))["usage"]
    assert usage["input_tokens"] > 20 * 500
    assert usage["evaluated_tokens"] < 520 + 20 * 35


def test_a_single_option_is_certain_and_costs_nothing(hybrid):
    questions = {
        "a": {"type": "choice", "criteria": {"only": None}},
        "b": {"type": "score", "criteria": ["x"]},
    }
    reply = ask(hybrid, questions)
    assert [answer["confidence"] for answer in reply["answers"].values()] == [1, 1]
    assert (reply["answers"]["a"]["choice"], reply["answers"]["b"]["score"]) == ("only", 0)
    assert reply["usage"]["input_tokens"] == 0


def test_confidence_matches_values_worked_by_hand():
    assert choice_confidence([0.7, 0.1, 0.1, 0.1]) == pytest.approx(0.45 / 0.75)
    assert choice_confidence([0.5, 0.5]) == 0
    assert score_confidence([0.1, 0.1, 0.8]) == pytest.approx(1 - 0.3 / (2 / 3))
    assert score_confidence([0.5, 0.0, 0.5]) == 0


@pytest.mark.parametrize(
    ("question", "location"),
    [
        ("text", []),
        ({"type": "rank"}, ["type"]),
        ({"type": "choice"}, ["choice", "criteria"]),
        ({"type": "choice", "criteria": {}}, ["choice", "criteria"]),
        ({"type": "choice", "criteria": {"a": 1}}, ["choice", "criteria", "a"]),
        (
            {"type": "choice", "criteria": dict.fromkeys(map(str, range(256)))},
            ["choice", "criteria"],
        ),
        ({"type": "score", "criteria": ["x"] * 11}, ["score", "criteria"]),
        ({"type": "noul"}, ["noul"]),
        ({"type": "noul", "criteria": {"yes": "x"}}, ["noul", "criteria", "yes"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_invalid_question_gets_a_422_with_its_location(hybrid, question, location):
    reply = hybrid.post({"state": "x", "questions": {"q": question}})
    [problem] = reply.json["detail"]
    assert (reply.status, problem["loc"]) == (422, ["body", "questions", "q", *location])
    assert problem.keys() == {"loc", "msg", "type"}


@pytest.mark.parametrize(
    ("changes", "status", "kind"),
    [
        ({"state": words(5000, 0)}, 400, "max_tokens_exceeded"),
        ({"state": "x" * 300_000}, 413, "body_too_large"),
        ({"questions": {"q": {"type": "box"}}}, 400, "invalid_request"),
        ({"questions": dict.fromkeys(map(str, range(65)), 0)}, 400, "invalid_request"),
    ],
    ids=["long", "large", "box", "many"],
)
def test_other_refusals_have_typesafes_shape(hybrid, changes, status, kind):
    reply = hybrid.post({"state": "x", "questions": TYPED_QUESTIONS} | changes, "/v1/systemone")
    assert (reply.status, reply.json["detail"]["error_type"]) == (status, kind)


def test_the_model_is_listed_for_both_sdks_and_through_invocations(hybrid):
    listing = hybrid.send("GET", "/v1/models").json
    assert listing == hybrid.ok({"list_models": True})
    assert listing["models"][0].keys() == {"name", "description", "release_date"}
    assert listing["models"][0]["name"] == listing["data"][0]["id"] == "hybrid-256x4-f32"


def test_orders_are_the_mean_of_the_rotations_and_share_the_state(engine, hybrid):
    state, options = words(200, "orders"), ["red", "green", "blue"]
    averaged = hybrid.decide(decision(state, options=options), orders=16)

    rotations = [
        hybrid.decide(decision(state, options=options[n:] + options[:n])) for n in range(3)
    ]
    mean = np.mean([np.roll(r["probabilities"], n) for n, r in enumerate(rotations)], axis=0)
    assert averaged["orders"] == 3
    assert averaged["probabilities"] == pytest.approx(mean, abs=1e-4)
    assert averaged["evaluated_tokens"] < 220 + 3 * 40
    with server(engine, SEMIF_ORDERS=3) as averaging:
        by_default = averaging.decide(decision(state, options=options))
        assert by_default["probabilities"] == pytest.approx(mean, abs=1e-4)
        assert averaging.decide(decision(), orders=1)["orders"] == 1


@pytest.mark.parametrize(
    ("length", "message"), [(20_000, "makes a prompt of"), (3000, "orders (16)")]
)
def test_too_many_long_prompts_are_refused_before_they_are_built(hybrid, length, message):
    question = {"type": "choice", "criteria": dict.fromkeys("abcdefghijklmnop")}
    body = {"state": words(length, 0), "questions": dict.fromkeys(map(str, range(64)), question)}
    assert message in hybrid.post(body | {"orders": 16}).json["detail"]["message"]
    status = Path(f"/proc/{hybrid.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 120_000


def test_rotations_are_evenly_spaced_and_a_scale_is_only_reversed():
    def orders(kind, count, wanted):
        options = [Option(key="", description=None, text="")] * count
        return Question(field="", key="", kind=kind, instructions="", options=options).orders(
            wanted
        )

    assert orders("choice", 4, 2) == [[0, 1, 2, 3], [2, 3, 0, 1]]
    assert orders("score", 3, 4) == [[0, 1, 2], [2, 1, 0]]


def test_a_null_state_is_empty_and_a_null_level_is_its_number(hybrid):
    def answer(state, levels):
        return ask(hybrid, {"q": {"type": "score", "criteria": levels}}, state, debug=True)

    nulls, spelt = answer(None, ["low", None, "high"]), answer("", ["low", "1", "high"])
    assert nulls["answers"]["q"]["legend"] == {"0": "low", "1": None, "2": "high"}
    assert "B. 1\n" in nulls["answers"]["q"]["prompt"]
    assert nulls["answers"]["q"]["prompt"] == spelt["answers"]["q"]["prompt"]
    assert hybrid.post({"questions": TYPED_QUESTIONS}).json["detail"][0]["loc"] == ["body", "state"]


def test_debug_shows_the_prompt_that_semif_shows(hybrid):
    expected = hybrid.decide(decision(question="Angry?", options=["Yes", "No"]), debug=True)
    answers = ask(hybrid, TYPED_QUESTIONS, debug=True)["answers"]
    assert answers["angry"]["prompt"] == expected["prompt"]
    assert "prompt" not in ask(hybrid, TYPED_QUESTIONS, debug="my own field")["answers"]["angry"]
