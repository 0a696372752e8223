"""OpenAI's Decisions format, asked by OpenAI's own SDK, on each kind of model."""

import json

import openai
import pytest

from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Temperature
from decision_core.long_values import pack
from decision_lab.local.models import LocalModel
from tests.runtime.test_images import data_url, picture
from tests.support import trained_models
from tests.support.fallbacks import send_lines
from tests.support.native_models import native_model, projector
from tests.support.openai_questions import OPENAI, SYSTEM_ONE, assert_same_answers, openai_client
from tests.support.servers import model, server, words

STATE = "My parcel is late."
ANGRY = OPENAI[2]


@pytest.fixture(scope="module")
def instruct():
    with server() as running:
        yield running


@pytest.fixture(scope="module")
def clef():
    """Native, reads images, and is shown the questions' names."""
    with server("recent", native_model("clef"), SEMIF_MMPROJ_PATH=projector()) as running:
        yield running


@pytest.fixture(params=["instruct", "clef"])
def each(request, instruct, clef):
    return {"instruct": instruct, "clef": clef}[request.param]


def create(running, input=STATE, questions=OPENAI, **extra):
    with openai_client(base_url=f"{running.url}/v1") as client:
        return client.decisions.create(model="any", input=input, questions=questions, **extra)


def system_one(running, state=STATE, questions=SYSTEM_ONE, **extra):
    return running.ok({"state": state, "questions": questions, **extra})["answers"]


def prompt_for(running, input=STATE, question=ANGRY):
    return create(running, input, [question], extra_body={"debug": True}).answers[0].prompt


def text(value):
    return {"type": "input_text", "text": value}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def choice(*values):
    return {"type": "choice", "instructions": "Which?", "choices": [{"value": v} for v in values]}


def test_all_three_types_get_the_answers_of_the_equal_system_one_request(each):
    decision = create(each, safety_identifier="u", prompt_cache_key="k")

    assert_same_answers(decision, system_one(each))
    assert [(p.value, p.label) for p in decision.answers[1].probabilities] == [
        (0, "low"),
        (1, "medium"),
        (2, "high"),
    ]
    assert decision.usage.total_tokens == decision.usage.input_tokens > 0
    assert decision._request_id
    assert "warnings" not in decision.model_extra


def test_orders_are_averaged_and_reused_tokens_are_reported(instruct):
    state = words(200, "cached")
    decision = create(instruct, state, extra_body={"orders": 3})
    assert_same_answers(decision, system_one(instruct, state, orders=3))
    assert decision.usage.input_tokens_details.cached_tokens > 1000


def test_booleans_stay_booleans_beside_the_texts_that_spell_them(each):
    plain, mixed = create(each, questions=[choice(False, True), choice("true", True, "x")]).answers

    assert json.dumps([p.value for p in plain.probabilities]) == "[false, true]"
    assert json.dumps([p.value for p in mixed.probabilities]) == '["true", true, "x"]'
    assert plain.choice is max(plain.probabilities, key=lambda p: p.probability).value
    equal = {"type": "choice", "instructions": "Which?", "criteria": {"false": None, "true": None}}
    assert plain.question_hash == system_one(each, questions={"q": equal})["q"]["question_hash"]


def test_names_are_optional_and_may_repeat(each):
    names = ["1", None, "same", "same"]
    questions = [
        choice(*"abcde"[: 2 + at]) | ({"name": name} if name else {})
        for at, name in enumerate(names)
    ]
    answers = create(each, questions=questions).answers
    assert [(a.name, len(a.probabilities)) for a in answers] == [
        *zip(names, range(2, 6), strict=True)
    ]


CALLS = [
    {"type": "function_call", "call_id": "1", "name": "track", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "1", "output": "lost"},
    {"type": "custom_tool_call", "call_id": "2", "name": "sql", "input": "select"},
    {"type": "custom_tool_call_output", "call_id": "2", "output": "none"},
]


@pytest.mark.parametrize(
    ("input", "state"),
    [
        ([{"role": "user", "content": STATE}], STATE),
        (user(text("One."), text("Two.")), "One.\n\nTwo."),
        (user({"type": "input_json", "data": {"é": 1}}), {"é": 1}),
        (user(text("See"), {"type": "input_json", "data": [{"a": None}]}), 'See\n\n[{"a": null}]'),
        (
            [
                {"role": "developer", "content": [text("Be fair.")], "type": "message"},
                {"role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]},
                {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
            ],
            [
                {"role": "developer", "content": "Be fair."},
                {"role": "assistant", "content": "Hello."},
                {"role": "assistant", "content": "No."},
            ],
        ),
        ([item | {"id": "x", "status": "completed"} for item in CALLS], CALLS),
    ],
    ids=["message", "parts", "json", "text and json", "conversation", "tools"],
)
def test_an_input_makes_the_prompt_of_its_state(instruct, input, state):
    expected = system_one(instruct, state, debug=True)["angry"]["prompt"]
    assert "Angry?" in expected
    assert prompt_for(instruct, input) == expected


def test_instructions_may_be_parts(instruct):
    in_parts = ANGRY | {"instructions": [text("Angry?")]}
    assert prompt_for(instruct, question=in_parts) == prompt_for(instruct)


def test_images_are_numbered_through_the_input_and_the_questions(clef, instruct):
    urls = [data_url(picture(colour)) for colour in ("red", "blue")]
    red, blue = ({"type": "input_image", "image_url": url, "detail": "low"} for url in urls)

    def ask(running, first, second):
        question = ANGRY | {"instructions": [text("Like"), second]}
        return create(running, user(text("See"), first), [question]).answers[0].probability

    equal = {"angry": {"type": "noul", "instructions": "Like\n\n[image 2]"}}
    expected = system_one(clef, "See\n\n[image 1]", equal, images=urls)["angry"]["noul"]
    assert ask(clef, red, blue) == pytest.approx(expected, abs=1e-5)
    assert ask(clef, blue, blue) != pytest.approx(expected, abs=1e-5)
    with pytest.raises(openai.BadRequestError, match="reads text only"):
        ask(instruct, red, blue)


def test_no_image_is_fetched_wherever_its_address_is_put(clef):
    url = f"{clef.url}/picture.png"
    chat = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    for part in ({"type": "input_image", "image_url": url}, {"type": "input_json", "data": chat}):
        with pytest.raises(openai.BadRequestError, match="fetches nothing"):
            create(clef, user(part))


@pytest.mark.parametrize(
    ("changes", "param"),
    [
        ({"input": None}, "input"),
        ({"input": ["text"]}, "input[0]"),
        ({"input": [{"role": "robot", "content": "x"}]}, "input[0].role"),
        ({"input": user({"type": "input_audio"})}, "input[0].content[0].type"),
        ({"input": user({"type": "input_text"})}, "input[0].content[0].text"),
        ({"questions": []}, "questions"),
        ({"questions": [ANGRY, {"type": "noul", "instructions": "x"}]}, "questions[1].type"),
        ({"questions": [ANGRY | {"instructions": ""}]}, "questions[0].instructions"),
        ({"questions": [choice("a")]}, "questions[0].choices"),
        ({"questions": [choice("a", 1)]}, "questions[0].choices[1].value"),
        ({"questions": [choice(True, "a", True)]}, "questions[0].choices[2].value"),
        ({"questions": [OPENAI[1] | {"levels": [{"label": "x"}] * 11}]}, "questions[0].levels"),
        (
            {"questions": [OPENAI[1] | {"levels": [{"label": "x", "descripton": "y"}]}]},
            "questions[0].levels[0].descripton",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_field_is_a_bad_request_that_names_it(instruct, changes, param):
    with pytest.raises(openai.BadRequestError) as raised:
        create(instruct, **changes)
    error = raised.value
    assert (error.param, error.code) == (param, "invalid_request")
    assert error.type == "invalid_request_error"


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"input": words(5000, 0)}, "max_tokens_exceeded", r"questions\[0\] makes a prompt"),
        ({"input": "x" * 300_000}, "body_too_large", "larger than the limit"),
        ({"questions": [ANGRY] * 65}, "invalid_request", "the limit is 64"),
    ],
    ids=["long", "large", "many"],
)
def test_a_request_over_a_limit_has_its_code(instruct, changes, code, message):
    with pytest.raises(openai.BadRequestError, match=message) as raised:
        create(instruct, **changes)
    assert raised.value.code == code


def test_a_misspelt_field_is_warned_of(instruct):
    decision = create(instruct, questions=[ANGRY | {"orders": 2}], extra_body={"order": 2})
    assert decision.warnings[0] == "order is ignored; did you mean orders?"
    assert decision.warnings[1].startswith("questions[0].orders is ignored")


def test_invocations_and_lines_tell_the_two_formats_apart(instruct):
    ours, theirs = {"state": STATE, "questions": SYSTEM_ONE}, {"input": STATE, "questions": OPENAI}
    assert [each["name"] for each in instruct.ok(theirs)["answers"]] == [*SYSTEM_ONE]
    assert instruct.ok(ours | {"input": "a data set's own"})["answers"].keys() == SYSTEM_ONE.keys()
    assert instruct.post(ours | {"questions": OPENAI}).status == 422
    assert instruct.post({"questions": OPENAI}).json["error"]["param"] == "input"

    first, second, third = send_lines(instruct, [theirs | {"id": 7}, ours, theirs | {"input": 1}])
    assert first["id"] == 7
    assert_same_answers(openai.types.Decision.model_validate(first), second["answers"])
    assert third["code"] == "invalid_request"


def test_a_calibration_fitted_in_system_one_applies(instruct):
    raw = instruct.ok({"state": STATE, "questions": SYSTEM_ONE})
    rules = [
        Rule(questions=[each["question_hash"]], method=Temperature(3), threshold=threshold)
        for each, threshold in zip(raw["answers"].values(), (0.1, 0.99, 0.1), strict=True)
    ]
    file = Calibration(scoring=Scoring(**raw["scoring"]), rules=rules).to_json()
    with server(**pack("SEMIF_CALIBRATION", file)) as running:
        decision, expected = create(running), system_one(running)
        reworded = create(running, questions=[ANGRY | {"instructions": "Cross?"}])

    assert_same_answers(decision, expected)
    flags = [(each.calibrated, each.needs_review) for each in decision.answers + reworded.answers]
    assert flags == [(True, False), (True, True), (True, False), (False, True)]
    yes = pytest.approx(raw["answers"]["angry"]["noul"], abs=1e-4)
    assert decision.answers[2].raw_probabilities[0] == {"value": True, "probability": yes}
    assert "'Cross?'" in reworded.warnings[0]


def test_a_trained_model_knows_its_questions_and_its_fallback_gets_the_rest():
    known = trained_models.QUESTIONS
    teams = [{"value": k, "description": v} for k, v in known["team"]["criteria"].items()]
    moods = [{"label": each} for each in known["mood"]["criteria"]]
    questions = [
        {"type": "choice", "name": "team", "instructions": "Which team?", "choices": teams},
        {"type": "predicate", "name": "urgent", "instructions": "Is it urgent?"},
        {"type": "score", "name": "mood", "instructions": "How upset?", "levels": moods},
        ANGRY,
    ]
    state = trained_models.tickets()[0]["text"]
    first = LocalModel(path=trained_models.trained_model(), source="tickets")
    with server("recent", first, SEMIF_FALLBACK_GGUF_PATH=model("hybrid").path) as running:
        decision = create(running, user(text(state)), questions)
        expected = system_one(running, state, known | {"angry": SYSTEM_ONE["angry"]})
        as_booleans = choice(False, True) | {"instructions": "Is it urgent?"}
        [urgent] = create(running, state, [as_booleans]).answers

    assert_same_answers(decision, expected)
    assert [each.answered_by for each in decision.answers] == ["model"] * 3 + ["fallback"]
    assert [each.calibrated for each in decision.answers] == [True] * 3 + [False]
    assert decision.scoring is None
    assert decision.answers[0].model != decision.answers[3].model
    assert urgent.probabilities[1].probability == pytest.approx(expected["urgent"]["noul"])
