"""Endpoints at zero, through a component or a queue, on every path that calls one."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import openai
import pytest
import typesafe_sdk as sdk

from decision_cli.main import main
from decision_client import (
    AccessDeniedError,
    BusyError,
    Choice,
    ConfigurationError,
    DecisionClient,
    EndpointNotFoundError,
    InputTooLongError,
    InvalidRequestError,
    NoAnswerError,
    NoCapacityError,
    OpenAIRoute,
    Retry,
    ServerError,
)
from decision_client.connections import aws, waiting
from decision_client.typesafe import SageMakerTransport
from tests.client.proxies import proxy_to
from tests.client.scripted import model_error, reply
from tests.client.stand_ins.idle_endpoint import NO_CAPACITY, WRONG_TYPE, idle_endpoint
from tests.support.servers import eventually, words

TEAM = Choice("Which team?", ["shipping", "billing"])
CHAT = {"model": "any", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
MODES = {"real-time": {}, "component": {"refusals": 3}, "asynchronous": {}}


@pytest.fixture(scope="module")
def running(gateway, s3):
    with idle_endpoint(gateway, s3, "data") as endpoint:
        yield endpoint


@pytest.fixture
def endpoint(running, emulator, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", emulator)
    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", running.url)
    monkeypatch.setattr(waiting, "FIRST_PAUSE_SECONDS", 0.01)
    return running


@pytest.fixture(scope="module")
def expected(gateway):
    with DecisionClient(url=gateway) as client:
        return pytest.approx(client.decide("Late.", TEAM).probabilities, abs=1e-4)


def test_one_client_follows_an_endpoint_through_every_change_of_mode(endpoint, expected):
    with DecisionClient("router") as client:
        for mode in (
            "component",
            "asynchronous",
            "real-time",
            "asynchronous",
            "component",
            "real-time",
        ):
            endpoint.become(mode, **MODES[mode])
            assert client.decide("Late.", TEAM).probabilities == expected
            endpoint.become(mode)
            client.decide("Late.", TEAM)
            assert len(endpoint.calls) == 1


@pytest.mark.parametrize("mode", ["component", "asynchronous"])
def test_the_transport_the_proxy_and_the_command_wait_too(endpoint, expected, mode, capsys):
    questions = {
        "team": sdk.Choice(instructions="Which team?", criteria={"shipping": None, "billing": None})
    }
    with proxy_to(endpoint.url) as proxy:
        for route in ({"transport": SageMakerTransport("router")}, {"timeout": 70}):
            endpoint.become(mode, **MODES[mode])
            retry = sdk.RetryPolicy(max_retries=0)
            with sdk.TypeSafeClient(
                api_key="unused", base_url=proxy, retry=retry, **route
            ) as client:
                assert (
                    client.system_one("Late.", questions).choices["team"].probabilities == expected
                )
    endpoint.become(mode, **MODES[mode])
    flags = [
        "--state",
        "Late.",
        "--question",
        "Which team?",
        "--option=shipping",
        "--option=billing",
    ]
    assert main(["invoke", "--endpoint", "router", "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["answers"]["answer"]["probabilities"] == expected


@pytest.mark.parametrize(
    ("mode", "flags", "call"),
    [
        ("component", ["--inference-component", "other"], "invocations"),
        ("asynchronous", ["--asynchronous"], "async-invocations"),
        ("asynchronous", ["--async-input", "s3://data/in"], "async-invocations"),
    ],
)
def test_a_flag_saves_the_refused_call(endpoint, mode, flags, call):
    endpoint.become(mode, component="other")
    assert main(["invoke", "--endpoint=router", "--state=s", "--question=Is it?", *flags]) == 0
    assert endpoint.calls == [call]


def test_a_stream_waits_for_a_component_and_is_refused_by_a_queue(endpoint):
    with proxy_to(endpoint.url) as url, openai.OpenAI(base_url=f"{url}/v1", api_key="x") as client:
        endpoint.become("component", refusals=2)
        assert (
            list(client.chat.completions.create(**CHAT, stream=True))[-1].choices[0].finish_reason
        )
        endpoint.become("asynchronous")
        with pytest.raises(openai.BadRequestError, match="asynchronous, and cannot stream"):
            client.chat.completions.create(**CHAT, stream=True)


def test_the_openai_route_wakes_its_endpoint_and_names_the_component(endpoint):
    endpoint.become("component", refusals=2)
    (route := OpenAIRoute("router")).wake()
    assert route.base_url == OpenAIRoute("router", inference_component="router").base_url
    with openai.OpenAI(base_url=route.base_url, api_key=route.token) as client:
        assert client.chat.completions.create(**CHAT).usage.completion_tokens == 2
    assert endpoint.calls[-1] == "inference-components/router/openai/v1/chat/completions"
    endpoint.become("asynchronous")
    with pytest.raises(ConfigurationError, match="no OpenAI route"):
        route.wake()


def test_the_budget_is_spent_once_with_a_notice_each_minute(endpoint, monkeypatch, caplog):
    endpoint.become("component", refusals=math.inf)
    pauses = []
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: sum(pauses)))
    with DecisionClient("router", wait_seconds=150) as client:
        monkeypatch.setattr(client._connection._waiting._stopped, "wait", pauses.append)
        with pytest.raises(NoCapacityError, match="none started within 150 s"):
            client.decide("s", TEAM)
    assert sum(pauses) == pytest.approx(150)
    assert max(pauses) <= 10
    assert caplog.text.count("router in us-east-1 is starting an instance") == 3


def test_without_a_wait_one_call_wakes_it_and_ends_a_run(endpoint):
    endpoint.become("component", refusals=math.inf)
    with DecisionClient("router", wait_seconds=0, inference_component="router") as client:
        with pytest.raises(NoCapacityError):
            list(client.decide_many(["s"], TEAM, on_error="return"))
        assert len(endpoint.calls) == 1


def test_closing_the_client_ends_a_wait(endpoint):
    endpoint.become("component", refusals=math.inf)
    with ThreadPoolExecutor() as pool:
        with DecisionClient("router") as client:
            call = pool.submit(client.decide, "s", TEAM)
            eventually(lambda: len(endpoint.calls) > 2)
        assert isinstance(call.exception(120), NoCapacityError)


def test_a_component_of_another_name_is_not_found(endpoint):
    endpoint.become("component", component="other")
    with (
        DecisionClient("router") as client,
        pytest.raises(EndpointNotFoundError, match="Component"),
    ):
        client.decide("s", TEAM)


@pytest.mark.parametrize("text", [NO_CAPACITY, WRONG_TYPE])
def test_a_container_that_quotes_sagemaker_changes_nothing(sagemaker_stand_in, text):
    sagemaker_stand_in.play(model_error(400, {"error": text}))
    with (
        DecisionClient("router", endpoint_url=sagemaker_stand_in.url) as client,
        pytest.raises(InvalidRequestError),
    ):
        client.decide("s", TEAM)
    assert len(sagemaker_stand_in.bodies) == 1


def test_code_for_a_queue_runs_against_the_local_endpoint(gateway, expected):
    with DecisionClient("router", endpoint_url=gateway, asynchronous=True) as client:
        assert client.decide("Late.", TEAM).probabilities == expected


@pytest.mark.parametrize(("size", "member"), [(128_000, "Body"), (128_001, "InputLocation")])
def test_a_large_request_goes_by_s3(endpoint, size, member):
    endpoint.become("asynchronous")
    body = {"list_models": True, "padding": ""}
    body["padding"] = "x" * (size - len(json.dumps(body)))
    with DecisionClient("router", async_input=endpoint.uploads) as client:
        assert client.invoke(body)["data"]
    [(request, _, _)] = endpoint.queued
    assert member in request
    assert request.get("InputLocation", endpoint.uploads).startswith(endpoint.uploads)


def test_a_large_request_without_a_prefix_says_what_to_give(endpoint):
    endpoint.become("asynchronous")
    with DecisionClient("router") as client, pytest.raises(InputTooLongError, match="AsyncInput"):
        client.decide("x" * 128_000, TEAM)


@pytest.mark.parametrize(
    "body",
    [
        {"state": "s", "questions": {"q": {"type": "riddle"}}},
        {"decision": {"id": "1"}},
        {"messages": []},
        {"state": words(20_000, 1), "questions": {"q": {"type": "noul", "instructions": "Is it?"}}},
    ],
)
def test_a_queue_raises_what_a_real_time_endpoint_does(endpoint, body):
    raised = []
    with DecisionClient("router", async_input=endpoint.uploads) as client:
        for mode in ("real-time", "asynchronous"):
            endpoint.become(mode)
            with pytest.raises(InvalidRequestError) as caught:
                client.invoke(body)
            raised.append((caught.type, caught.value.status, caught.value.code, str(caught.value)))
    assert raised[0] == raised[1]


@pytest.mark.parametrize(
    ("failure", "kind", "message"),
    [
        (
            b"Amazon SageMaker could not get a response from the router endpoint.",
            ServerError,
            "could not get",
        ),
        (b'{"error": "full", "code": "busy", "retryable": true}', BusyError, "^full$"),
        (b'{"error": {"code": 400, "message": "no"}}', InvalidRequestError, "^no$"),
        (
            b'Received client error (413) from primary with message "{"error": "big"}".',
            InputTooLongError,
            "^big$",
        ),
    ],
)
def test_a_failure_that_comes_later_is_typed(endpoint, failure, kind, message):
    endpoint.become("asynchronous", hold=True)
    with ThreadPoolExecutor() as pool, DecisionClient("router", retry=Retry(attempts=1)) as client:
        call = pool.submit(client.decide, "s", TEAM)
        eventually(lambda: endpoint.queued)
        endpoint.release(failure)
        with pytest.raises(kind, match=message):
            call.result(120)


def s3_error(status, code, message=""):
    return reply(f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", status)


def test_trouble_in_s3_never_queues_a_request_twice(endpoint, sagemaker_stand_in, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", sagemaker_stand_in.url)
    monkeypatch.setattr(aws, "SERVICE_ATTEMPTS", 1)
    endpoint.become("asynchronous", hold=True)
    hidden = s3_error(403, "AccessDenied", "not authorized to perform: s3:ListBucket")
    sagemaker_stand_in.play(
        s3_error(503, "SlowDown"), s3_error(500, "InternalError"), hidden, hidden, reply({"a": 1})
    )
    with DecisionClient("router") as client:
        assert client.invoke({}) == {"a": 1}
        assert len(endpoint.queued) == 1
        sagemaker_stand_in.play(s3_error(403, "AccessDenied", "may not perform: s3:GetObject"))
        with pytest.raises(AccessDeniedError, match=r"s3://data/queue/output/.*s3:GetObject"):
            client.invoke({})


def test_a_request_that_stays_queued_says_where_its_answer_will_be(endpoint, monkeypatch):
    endpoint.become("asynchronous", hold=True)
    ticks = iter(range(0, 10**6, 100))
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    with DecisionClient("router") as client, pytest.raises(NoAnswerError, match="970 s") as raised:
        client.decide("s", TEAM)
    [(_, output, _)] = endpoint.queued
    assert str(output) in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wait_seconds": math.nan}, "0 or more seconds"),
        ({"async_input": "bucket/prefix"}, "s3://BUCKET/KEY"),
        ({"inference_component": "arn:aws:x"}, "not an ARN"),
        ({"inference_component": "a", "asynchronous": True}, "has no inference component"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(ConfigurationError, match=message):
        DecisionClient("router", **settings)
