"""DecisionClient against the real runtime, by URL and through InvokeEndpoint."""

import pytest

from decision_client import (
    Choice,
    ConfigurationError,
    DecisionClient,
    InputTooLongError,
    InvalidRequestError,
    Score,
    YesNo,
)
from tests.support.servers import Caller, decision, words

TEAM = Choice("Which team?", {"shipping": "Parcels", "pay": None, "other": None})
URGENCY = Score("How urgent?", ["low", "medium", "high"])
ANGRY = YesNo("Angry?", yes="Shouting")
STATE = "My parcel is late. Größe: 大"


@pytest.fixture(params=["url", "InvokeEndpoint"])
def connect(request):
    if request.param == "url":
        return lambda url: DecisionClient(url=url)
    return lambda url: DecisionClient("router", endpoint_url=url)


@pytest.fixture
def client(connect, gateway):
    with connect(gateway) as opened:
        yield opened


def test_each_kind_of_question_gives_what_the_wire_format_gives(client, gateway):
    answers = client.ask(STATE, {"team": TEAM, "urgency": URGENCY, "angry": ANGRY})
    questions = {
        "team": {"type": "choice", "instructions": "Which team?", "criteria": TEAM.options},
        "urgency": {"type": "score", "instructions": "How urgent?", "criteria": URGENCY.levels},
        "angry": {"type": "noul", "instructions": "Angry?", "criteria": {"true": "Shouting"}},
    }
    wire = Caller(gateway).ok({"state": STATE, "questions": questions})["answers"]
    team = answers.choice("team")
    assert team.probabilities == pytest.approx(wire["team"]["probabilities"], abs=1e-4)
    assert team.choice == team.top == wire["team"]["choice"]
    assert answers.score("urgency").score == pytest.approx(wire["urgency"]["score"], abs=1e-4)
    yes = answers.yes_no("angry").probability_of_yes
    assert yes == pytest.approx(wire["angry"]["noul"], abs=1e-4)
    assert list(answers) == list(questions)
    assert all([answers.model, answers.request_id, answers.input_tokens])
    with pytest.raises(TypeError, match="ChoiceAnswer, not a ScoreAnswer"):
        answers.score("team")
    with pytest.raises(TypeError, match="threshold"):
        bool(answers["angry"])


def test_orders_reach_the_model(client):
    once, averaged = (client.decide(STATE, TEAM, orders=count) for count in (None, 3))
    assert once.probabilities != pytest.approx(averaged.probabilities, abs=1e-4)


def test_many_states_keep_their_order_and_a_failure_keeps_its_place(client):
    states = [words(5, 1), words(5000, 2), {"ticket": words(9, 3)}]
    first, failure, last = client.decide_many(iter(states), TEAM, on_error="return")
    assert isinstance(failure, InputTooLongError)
    assert first.probabilities != pytest.approx(last.probabilities, abs=1e-4)
    for state, answer in ((states[0], first), (states[2], last)):
        alone = client.decide(state, TEAM)
        assert answer.probabilities == pytest.approx(alone.probabilities, abs=1e-4)

    results = client.ask_many(states, {"team": TEAM})
    assert next(results).choice("team").choice == first.choice
    with pytest.raises(InputTooLongError):
        next(results)


@pytest.mark.parametrize(
    ("body", "kind", "status", "message"),
    [
        ({"state": "s", "questions": {}}, InvalidRequestError, 422, "^questions: "),
        ({"decision": decision(question="")}, InvalidRequestError, 400, "^decision.question"),
        ({"messages": []}, InvalidRequestError, 400, "^messages must be"),
        ({"state": "s" * 300_000, "questions": {}}, InputTooLongError, 400, "^the body is larger"),
    ],
)
def test_every_error_shape_is_unwrapped(client, body, kind, status, message):
    with pytest.raises(kind, match=message) as raised:
        client.invoke(body)
    assert (raised.value.status, raised.value.retryable) == (status, False)
    assert raised.value.request_id


def test_images_reach_a_model_that_reads_them(connect, seeing_gateway, client, picture, tmp_path):
    (file := tmp_path / "misnamed.jpg").write_bytes(picture("red"))
    with connect(seeing_gateway) as seeing:
        red, same, blue = (
            seeing.decide(STATE, TEAM, images=[image]).probabilities
            for image in (picture("red"), file, picture("blue", "jpeg"))
        )
    assert red == pytest.approx(same, abs=1e-4)
    assert red != pytest.approx(blue, abs=1e-4)
    with pytest.raises(InvalidRequestError, match="reads text only"):
        client.decide(STATE, TEAM, images=[file])


@pytest.mark.parametrize("path", ["/", "/v1", "/invocations", "/v1/systemone"])
def test_a_url_may_name_the_route(gateway, path):
    with DecisionClient(url=gateway + path) as client:
        assert client.decide(STATE, TEAM).choice in TEAM.options


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.decide("s", TEAM, images=["photo.png"]), "pathlib.Path or a data URL"),
        (lambda c: c.decide("s", TEAM, images=[b"GIF89a"]), "not a PNG or JPEG"),
        (lambda c: c.decide("s", TEAM, images=b"x"), "must be a list"),
        (lambda c: c.decide({"when": object()}, TEAM), "holds a object"),
        (lambda c: c.invoke({"orders": float("nan")}), "cannot be written as JSON"),
        (lambda c: c.decide("\ud800", TEAM), "cannot be written as JSON"),
        (lambda c: c.decide("s", "Which team?"), "must be a Choice"),
        (lambda c: c.decide_many("one ticket", TEAM), "not one string"),
        (lambda c: c.invoke({"messages": [], "stream": True}), "does not stream"),
        (lambda c: Choice("Which?", ["a", "b", "a"]), "'a' more than once"),
        (lambda c: Score("How?", "low"), "not one string"),
    ],
)
def test_mistakes_are_named_before_anything_is_sent(closed_url, call, message):
    with (
        DecisionClient(url=closed_url) as client,
        pytest.raises(InvalidRequestError, match=message),
    ):
        call(client)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either"),
        ({"url": "localhost:8080"}, "must look like"),
        ({"url": "http://localhost:port"}, "must look like"),
        ({"url": "http://localhost", "profile": "work"}, "without AWS credentials"),
        ({"endpoint": "arn:aws:sagemaker:us-east-1:1:endpoint/a"}, "not an ARN"),
        ({"endpoint": "router", "profile": "missing"}, r"profile \(missing\)"),
        ({"endpoint": "router", "timeout_seconds": 0}, "positive number"),
        ({"endpoint": "router", "asynchronous": "false"}, "must be True or False"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(ConfigurationError, match=message):
        DecisionClient(**settings)
