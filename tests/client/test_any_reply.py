"""Whatever a server sends, a call ends in an answer or in one of our errors."""

import asyncio
import gzip
import json
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import chain, repeat

import pytest
from aiohttp import web

from decision_cli.serving import event_stream
from decision_client import (
    AsyncDecisionClient,
    Choice,
    DecisionClient,
    EndpointError,
    NoAnswerError,
    Retry,
    Score,
    ServerError,
    YesNo,
    relay,
)
from decision_client.connections import JSON, ConnectionOptions
from decision_client.connections.sagemaker import SageMakerConnection
from tests.client.scripted import aws_error, model_error, reply

QUESTIONS = {"y": YesNo("So?"), "c": Choice("Which?", ["a", "b"]), "s": Score("How?", ["x", "y"])}
ANSWERS = {
    "y": {"type": "noul", "noul": 0.5},
    "c": {"type": "choice", "choice": "a", "probabilities": {"a": 1, "b": 0}, "confidence": 1},
    "s": {"type": "score", "score": 1, "probabilities": {"0": 0, "1": 1}, "confidence": 1},
}
OK, MIB = b"HTTP/1.1 200 OK\r\n", 1 << 20
FAILED, CHUNKED = b"HTTP/1.1 500 Oops\r\n", b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(params=["url", "endpoint"])
def at(request):
    def where(url):
        by_name = {"endpoint": "router", "endpoint_url": url}
        return {"retry": Retry(attempts=1)} | ({"url": url} if request.param == "url" else by_name)

    return where


@contextmanager
def sending(pieces, pause=0.0):
    """A server for one request. Yields its URL, and a list that says if it got to the end."""
    finished = []

    def serve():
        with suppress(OSError), listener.accept()[0] as caller:
            request = b""
            while not request.endswith(b"}"):
                request += caller.recv(MIB) or b"}"
            for piece in pieces:
                caller.sendall(piece)
                time.sleep(pause)
            finished.append(True)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=serve, daemon=True)).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", finished
        thread.join(60)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 7, -0.5, 10**400, True, None, [1]])
def test_a_number_that_is_no_probability_is_an_error(sagemaker_stand_in, value):
    changes = [
        ("y", {"noul": value}),
        ("y", {"raw_probabilities": {"true": value, "false": 0}}),
        ("c", {"probabilities": {"a": value, "b": 0}}),
        ("c", {"confidence": value}),
        ("c", {"choice": value}),
        ("s", {"score": value}),
    ]
    with DecisionClient(url=sagemaker_stand_in.url) as client:
        for name, change in changes:
            sagemaker_stand_in.play(reply({"answers": ANSWERS | {name: ANSWERS[name] | change}}))
            with pytest.raises(ServerError) as raised:
                client.ask("s", QUESTIONS)
            assert raised.value.code == "invalid_response"


@pytest.mark.parametrize("change", [{"probabilities": {}}, {"choice": "another"}])
def test_a_choice_of_no_option_is_an_error(sagemaker_stand_in, change):
    sagemaker_stand_in.play(reply({"answers": ANSWERS | {"c": ANSWERS["c"] | change}}))
    with DecisionClient(url=sagemaker_stand_in.url) as client, pytest.raises(ServerError):
        client.ask("s", QUESTIONS)


def test_a_probability_that_rounding_took_past_one_is_one(sagemaker_stand_in):
    sagemaker_stand_in.play(reply({"answers": {"decision": {"type": "noul", "noul": 1 + 2e-16}}}))
    with DecisionClient(url=sagemaker_stand_in.url) as client:
        assert client.decide("s", YesNo("So?")).probabilities == {"yes": 1, "no": 0}


def test_an_odd_error_body_is_an_error_that_can_be_printed_and_relayed(sagemaker_stand_in, at):
    odd = [None, 7, 10**400, float("nan"), "\ud800", "x" * 100_000, [], [7], {"a": []}, True]
    bodies = [
        body
        for value in odd
        for body in (
            value,
            {"error": value, "code": value, "Message": value, "__type": value},
            {"error": {"message": value}},
            {"detail": [{"loc": value, "msg": value}]},
        )
    ]
    replies = [
        *(reply(json.dumps(body), 400) for body in bodies),
        *(model_error(400, json.dumps(body)) for body in bodies),
        *(aws_error(424, "ModelError", OriginalStatusCode=400, OriginalMessage=v) for v in odd),
        *(aws_error(424, "ModelError", OriginalStatusCode=v, OriginalMessage="m") for v in odd),
        reply("[" * 100_000, 400),
        reply("{}", 999),
    ]
    with DecisionClient(**at(sagemaker_stand_in.url)) as client:
        for each in replies:
            sagemaker_stand_in.play(each)
            with pytest.raises(EndpointError) as raised:
                client.ask("s", QUESTIONS)
            assert len(f"{raised.value} {raised.value.code}".encode()) < 10_000
            assert 300 <= relay.failed(raised.value).status < 600


@pytest.mark.parametrize(
    "queued",
    [reply("[]", 202), reply({}, 202), reply({}, 202, {"X-Amzn-SageMaker-OutputLocation": "x"})],
)
def test_a_queue_that_names_no_place_for_the_answer_is_an_error(sagemaker_stand_in, queued):
    sagemaker_stand_in.play(queued)
    client = DecisionClient("router", endpoint_url=sagemaker_stand_in.url, asynchronous=True)
    with client, pytest.raises(ServerError):
        client.ask("s", QUESTIONS)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (OK + b"X: ", b"x"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (OK + b"Content-Length: 9000\r\n\r\n", b" "),
        (FAILED + CHUNKED, b"1\r\n \r\n"),
    ],
    ids=["headers", "interim replies", "body", "error"],
)
def test_the_timeout_holds_for_a_dribbled_reply_as_a_whole(at, start, piece):
    with (
        sending([start, *[piece] * 250], pause=0.02) as (url, finished),
        DecisionClient(**at(url), timeout_seconds=0.3) as client,
        pytest.raises(EndpointError) as raised,
    ):
        client.ask("s", QUESTIONS)
    assert (type(raised.value), finished) == (NoAnswerError, [])


def test_the_timeout_holds_for_asyncio_too(at):
    async def ask(url):
        async with AsyncDecisionClient(**at(url), timeout_seconds=0.3) as client:
            await client.ask("s", QUESTIONS)

    with (
        sending([OK + b"\r\n", *[b" "] * 250], pause=0.02) as (url, finished),
        pytest.raises(NoAnswerError),
    ):
        asyncio.run(ask(url))
    assert not finished


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (OK + b"\r\n", bytes(MIB)),
        (FAILED + b"\r\n", bytes(MIB)),
        (OK + CHUNKED, b"100000\r\n" + bytes(MIB) + b"\r\n"),
        (OK + b"Content-Length: %d\r\n\r\n" % 10**15, bytes(MIB)),
        (FAILED + b"Content-Length: %d\r\n\r\n" % 10**30, bytes(MIB)),
        (OK + CHUNKED + b"fffffffffffff\r\n", bytes(MIB)),
        (OK + CHUNKED + b"-5\r\n", bytes(MIB)),
    ],
    ids=["answer", "error", "chunks", "length", "error's length", "one chunk", "negative chunk"],
)
def test_an_endless_reply_is_not_read_to_its_end(at, start, piece):
    with (
        sending(chain([start], repeat(piece, 128))) as (url, finished),
        DecisionClient(**at(url)) as client,
        pytest.raises(EndpointError) as raised,
    ):
        client.ask("s", QUESTIONS)
    assert (raised.value.retryable, finished) == (False, [])


@pytest.mark.parametrize(("padding", "is_answered"), [(100, True), (40 * MIB, False)])
def test_a_compressed_reply_counts_by_what_it_holds(padding, is_answered):
    body = gzip.compress(json.dumps({"answers": ANSWERS}).encode() + b" " * padding, 1)
    head = OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body)
    with sending([head + body]) as (url, _), DecisionClient(url=url) as client:
        [outcome] = client.ask_many(["s"], QUESTIONS, on_error="return")
    assert isinstance(outcome, ServerError) != is_answered


def test_a_stream_may_outlast_the_timeout_and_a_damaged_one_is_an_error(sagemaker_stand_in):
    async def respond(request):
        response = web.StreamResponse(headers={"Content-Type": event_stream.CONTENT_TYPE})
        await response.prepare(request)
        for _ in range(30):
            await response.write(event_stream.payload_part(b"word"))
            await asyncio.sleep(0.1)
        await response.write(b"no event of any kind" * 100)
        return response

    sagemaker_stand_in.play(respond)
    options = ConnectionOptions(endpoint_url=sagemaker_stand_in.url, timeout_seconds=2)
    with closing(SageMakerConnection("router", options)) as connection:
        chunks = connection.stream(b"{}", JSON)
        assert [next(chunks) for _ in range(30)] == [b"word"] * 30
        with pytest.raises(ServerError):
            next(chunks)


def test_a_queued_answer_has_the_same_limit(sagemaker_stand_in, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", sagemaker_stand_in.url)
    queued = reply({}, 202, {"X-Amzn-SageMaker-OutputLocation": "s3://data/out"})
    sagemaker_stand_in.play(queued, reply(json.dumps({"answers": ANSWERS}) + " " * 33 * MIB))
    client = DecisionClient("router", asynchronous=True)
    with client, pytest.raises(ServerError, match="limit of 32 MiB"):
        client.ask("s", QUESTIONS)
    assert len(sagemaker_stand_in.bodies) == 2
