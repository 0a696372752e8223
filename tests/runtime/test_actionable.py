"""What `needs_review`, `promises` and `actionable` say, on real engines and in every format."""

from dataclasses import replace

import pytest

from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Temperature
from decision_core.long_values import pack
from decision_core.model_file import read_model_file
from decision_lab.local.models import LocalModel
from decision_lab.training.encoders import find_encoder
from decision_lab.training.model_file import write_model
from tests.released import training
from tests.released.pin import PINNED
from tests.runtime.test_images import data_url, picture
from tests.support.fallbacks import counted
from tests.support.native_models import native_model, projector
from tests.support.servers import decision, model, server
from tests.support.trained_models import QUESTIONS, trained_model

TEAM, URGENT, MOOD = QUESTIONS.values()
LATE = "Hello. My parcel is late. It cannot wait."
LOCKED = "Hello. My profile is locked. It cannot wait."
OTHER = {"type": "choice", "instructions": "Which language?", "criteria": {"en": None, "fr": None}}
NO_PROMISE = {"threshold": None}
EMPTY = [
    "",
    " \n",
    None,
    "\ufffd" * 60,
    "\ufffd" * 600,
    "\u200b" * 100,
    "\u200b" * 1000,
    "\u0301\u00ad\x00",
    "\u3164\u2800",
    {"text": "\u200b"},
    {"text": [None, ""]},
]


def team(*options):
    return TEAM | {"criteria": dict.fromkeys(options)}


def with_rules(folder, *rules):
    """The trained model, with these changes to the rule of each question."""
    classifier = read_model_file(trained_model()).classifier
    pairs = zip(classifier.questions, rules, strict=True)
    questions = [replace(each, rule=each.rule | rule) for each, rule in pairs]
    path = folder / "tickets.gguf"
    write_model(path, find_encoder("english")[1].path, replace(classifier, questions=questions))
    return LocalModel(path=path, source="tickets")


def ask(running, question, state=LATE):
    reply = running.ok({"state": state, "questions": {"q": question}})
    return reply["answers"]["q"] | {"warnings": reply.get("warnings", [])}


def standing(answer):
    return answer["needs_review"], answer["promises"], answer["actionable"]


@pytest.fixture(scope="module")
def promising(tmp_path_factory):
    """It promises accuracy for the team, nothing for urgency, and two things for the mood."""
    by_class = NO_PROMISE | {"precision_thresholds": {"0": 0.6}, "recall_thresholds": {"2": 0.3}}
    return with_rules(tmp_path_factory.mktemp("model"), {"threshold": 0.6}, NO_PROMISE, by_class)


@pytest.fixture(scope="module")
def served(promising):
    with server(weights=promising, SEMIF_FALLBACK_GGUF_PATH=model("hybrid").path) as running:
        yield running


@pytest.fixture(scope="module")
def unpromising(tmp_path_factory):
    """It has no threshold, and the probabilities of the team are nearly even."""
    flat = NO_PROMISE | {"method": "temperature", "temperature": 100}
    weights = with_rules(tmp_path_factory.mktemp("model"), flat, NO_PROMISE, NO_PROMISE)
    with server(weights=weights, SEMIF_FALLBACK_GGUF_PATH=model("hybrid").path) as running:
        yield running


def test_every_format_says_whether_a_promise_backs_the_answer(served):
    def in_every_format(instructions, names):
        criteria, choices = dict.fromkeys(names), [{"value": name} for name in names]
        asked = {"type": "choice", "instructions": instructions}
        options = [{"id": name, "description": ""} for name in names]
        openai = served.ok({"input": LATE, "questions": [asked | {"choices": choices}]})
        answers = [
            ask(served, asked | {"criteria": criteria}),
            *openai["answers"],
            served.decide({"id": "d", "state": LATE, "question": instructions, "options": options}),
        ]
        return [standing(answer) for answer in answers]

    assert in_every_format("Which team?", TEAM["criteria"]) == [(False, ["accuracy"], True)] * 3
    assert in_every_format("Is it urgent?", ["yes", "no"]) == [(False, [], False)] * 3


def test_a_promise_about_a_class_backs_only_the_answers_whose_mistakes_it_limits(served):
    openings = ("Hello.", "Not again.", "I am furious!")
    answers = [ask(served, MOOD, f"{each} My parcel is late. It cannot wait.") for each in openings]
    assert [standing(answer) for answer in answers] == [
        (False, ["precision", "recall"], True),
        (False, ["recall"], True),
        (False, [], False),
    ]


def test_a_flagged_answer_is_not_actionable(served):
    answer = ask(served, TEAM, "Boil the pasta for nine minutes, then add basil.")
    assert (answer["needs_review"], answer["actionable"]) == (True, False)


def test_a_trained_answer_that_is_likelier_wrong_than_right_is_flagged(unpromising):
    answer = ask(unpromising, TEAM)
    assert max(answer["probabilities"].values()) < 0.5
    assert (answer["calibrated"], answer["needs_review"]) == (True, True)


def test_so_is_a_language_models_with_no_calibration(hybrid):
    results = [hybrid.decide(decision(options=count)) for count in (2, 40)]
    assert [max(each["probabilities"]) < 0.5 for each in results] == [False, True]
    assert [standing(each) for each in results] == [(False, [], False), (True, [], False)]


@pytest.mark.parametrize("changes", [{}, {"threshold": 0.0}, {"precision_thresholds": {0: 0.1}}])
def test_no_rule_lets_such_an_answer_through(changes):
    rule = Rule(questions=[], **changes)
    flags = [rule.apply(raw).needs_review for raw in ([0.49, 0.3, 0.21], [0.51, 0.3, 0.19])]
    assert flags == [True, False]


def test_a_promise_that_was_not_proved_backs_nothing():
    unproved = {"threshold": 2.0, "precision_thresholds": {0: 2.0}, "recall_thresholds": {1: 0}}
    assert Rule(questions=[], **unproved).promises(0) == []


@pytest.mark.parametrize("question", [OTHER, OTHER | {"criteria": {"en": None}}])
def test_with_any_threshold_an_answer_that_no_calibration_covers_is_flagged(
    served, unpromising, question
):
    answer = ask(served, question)
    assert answer["needs_review"]
    [warning] = answer["warnings"]
    assert "'Which language?'" in warning
    assert "is not calibrated" in warning
    assert "Which team?" not in warning

    answer = ask(unpromising, question)
    assert (*standing(answer), answer["warnings"]) == (False, [], False, [])


def test_a_second_opinion_that_no_calibration_covers_stays_flagged(promising):
    settings = {"SEMIF_FALLBACK_GGUF_PATH": model("hybrid").path}
    with server(weights=promising, SEMIF_FALLBACK_WHEN_UNSURE="true", **settings) as running:
        answer = ask(running, URGENT, "Jupiter's moons were first seen by Galileo in 1610.")
    assert (answer["answered_by"], answer["needs_review"]) == ("fallback", True)
    assert counted(running, "Reviews") == 1


@pytest.mark.parametrize(
    ("question", "meant"),
    [
        (TEAM | {"instructions": "Who should take this ticket?"}, "Which team?"),
        (team("billing", "shipping", "account", "sales"), "Which team?"),
        (team("payments", "parcels"), "Which team?"),
        (team("billing", "shipping", "sales") | {"instructions": "Route it."}, "Which team?"),
        (URGENT | {"instructions": "Is this urgent"}, "Is it urgent?"),
        (URGENT | {"instructions": "Read the whole ticket. Is it urgent?"}, "Is it urgent?"),
        (MOOD | {"criteria": ["low", "high"]}, "How upset?"),
    ],
)
def test_a_near_miss_is_flagged_and_names_the_trained_question(unpromising, question, meant):
    answer = ask(unpromising, question)
    assert (answer["answered_by"], answer["needs_review"]) == ("fallback", True)
    [warning] = answer["warnings"]
    assert f"the trained question {meant!r}" in warning


def test_another_yes_or_no_question_is_no_near_miss(unpromising):
    assert ask(unpromising, URGENT | {"instructions": "Is it spam?"})["warnings"] == []


def test_a_caller_that_lacks_a_class_gets_the_same_answer_and_is_told(served):
    whole, answer = ask(served, TEAM), ask(served, team("shipping", "billing"))
    given, kept = answer["probabilities"], 1 - whole["probabilities"]["account"]
    assert (answer["answered_by"], answer["choice"]) == ("model", "shipping")
    assert given == pytest.approx({name: whole["probabilities"][name] / kept for name in given})
    assert sum(answer["raw_probabilities"].values()) == pytest.approx(1)
    assert standing(answer) == (False, ["error_rate"], True)
    [warning] = answer["warnings"]
    assert "'Which team?'" in warning
    assert "leaves out trained options: account" in warning


@pytest.mark.parametrize("options", [("billing", "shipping"), ("billing",)])
def test_a_case_of_the_omitted_class_is_flagged(served, options):
    assert standing(ask(served, TEAM, LOCKED)) == (False, ["accuracy"], True)
    answer = ask(served, team(*options), LOCKED)
    assert (answer["answered_by"], answer["calibrated"]) == ("model", True)
    assert (answer["needs_review"], answer["actionable"]) == (True, False)


def test_a_fallback_is_not_asked_to_fit_such_a_case_into_the_other_classes(promising):
    settings = {"SEMIF_FALLBACK_GGUF_PATH": model("hybrid").path}
    with server(weights=promising, SEMIF_FALLBACK_WHEN_UNSURE="true", **settings) as running:
        answer = ask(running, team("billing", "shipping"), LOCKED)
    assert (answer["answered_by"], answer["needs_review"]) == ("model", True)


def test_promises_about_a_class_survive_a_subset(served):
    answer = ask(served, MOOD | {"criteria": ["calm", "annoyed"]})
    assert standing(answer) == (False, ["precision", "recall"], True)


def calibrated(weights, scoring, *rules):
    file = Calibration(scoring=Scoring(**scoring), rules=rules).to_json()
    return server(weights=weights, **pack("SEMIF_CALIBRATION", file))


def test_a_file_for_the_whole_question_covers_a_subset_unless_much_is_omitted(served, promising):
    reply = served.ok({"state": LATE, "questions": {"q": TEAM}})
    whole = reply["answers"]["q"]
    raw = list(whole["raw_probabilities"].values())
    # Softened until the answer is only just likelier right than wrong.
    methods = (Temperature(step / 10) for step in range(10, 1000))
    method = next(each for each in methods if max(each.apply(raw)) < 0.55)
    softened = dict(zip(TEAM["criteria"], method.apply(raw), strict=True))
    _, second, _ = sorted(softened, key=softened.get)
    rule = Rule(questions=[whole["question_hash"]], method=method, threshold=0.5)

    with calibrated(promising, reply["scoring"], rule) as running:
        assert standing(ask(running, TEAM)) == (False, ["accuracy"], True)
        answer = ask(running, team(*(name for name in softened if name != second)))
    assert answer["probabilities"]["shipping"] == pytest.approx(
        softened["shipping"] / (1 - softened[second]), abs=1e-3
    )
    assert (answer["calibrated"], answer["needs_review"]) == (True, True)


def test_a_file_for_the_subset_itself_keeps_its_promise(served, promising):
    reply = served.ok({"state": LATE, "questions": {"q": (asked := team("billing", "shipping"))}})
    rule = Rule(questions=[reply["answers"]["q"]["question_hash"]], threshold=0.5)
    with calibrated(promising, reply["scoring"], rule) as running:
        answers = [ask(running, asked, state) for state in (LATE, LOCKED)]
    assert [standing(each) for each in answers] == [
        (False, ["accuracy"], True),
        (True, ["accuracy"], False),
    ]


@pytest.mark.parametrize("state", EMPTY, ids=lambda state: ascii(state)[:20])
@pytest.mark.parametrize("question", [URGENT, OTHER], ids=["trained", "language model"])
def test_a_state_with_nothing_to_read_is_flagged(unpromising, question, state):
    answer = ask(unpromising, question, state)
    assert answer["needs_review"]
    assert answer["warnings"] == ["the state has nothing to read, so its answers need review"]


def test_so_is_a_text_with_no_tokens_among_other_fields():
    with training.serving(PINNED / "c961dd4/trained") as running:
        states = [{"text": text, "total": 50, "plan": "free"} for text in (LATE, *EMPTY[3:8])]
        flags = [ask(running, URGENT, state)["needs_review"] for state in states]
    assert flags == [False] + [True] * 5


def test_so_is_a_conversation_with_no_content(hybrid):
    messages = [{"role": role, "content": ""} for role in ("user", "assistant")]
    assert ask(hybrid, OTHER, messages)["needs_review"]


@pytest.mark.parametrize("state", [0, False, "?", "\U0001f44d", "\u200b\u8acb"], ids=ascii)
def test_a_short_state_is_not_an_empty_one(hybrid, state):
    assert not ask(hybrid, OTHER, {"role": state})["needs_review"]


def test_an_image_needs_no_text():
    request = {"state": "", "questions": {"q": OTHER}, "images": [data_url(picture("red"))]}
    with server(weights=native_model("clef"), SEMIF_MMPROJ_PATH=projector()) as running:
        assert not running.ok(request)["answers"]["q"]["needs_review"]
