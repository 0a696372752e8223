"""The contract of Batch Transform: one result or one error for each line."""

import asyncio
import json
import os
import signal

import pytest

from decision_runtime.api.admission import Admission
from decision_runtime.api.lines import LineAnswerer
from decision_runtime.settings import read_settings
from decision_runtime.usage import Usage
from tests.support.servers import TYPED_QUESTIONS, decision, server, words


def send(running, lines):
    body = b"\n".join(x if isinstance(x, bytes) else json.dumps(x).encode() for x in lines) + b"\n"
    reply = running.send("POST", "/invocations", body, {"Content-Type": "application/jsonlines"})
    assert reply.status == 200
    assert not reply.content.endswith(b"\n")
    return [json.loads(line) for line in reply.content.split(b"\n")]


def test_every_line_gets_one_result_or_one_error_in_order(hybrid):
    outputs = send(
        hybrid,
        [
            b"\xef\xbb\xbf" + json.dumps(decision(id="bare") | {"expected": "o1"}).encode() + b"\r",
            b"{broken",
            b"",
            {"id": 7, "state": "Line\u2028break", "questions": TYPED_QUESTIONS},
            {"id": "wrapped", "decision": decision()},
            decision(words(5000, 0), id="long"),
            decision("x" * 300_000),
            {"messages": [{"role": "user", "content": "Hi"}]},
        ],
    )

    assert [(output.get("id"), output.get("code")) for output in outputs] == [
        ("bare", None),
        (None, "invalid_request"),
        (None, "invalid_request"),
        (7, None),
        ("wrapped", None),
        ("long", "max_tokens_exceeded"),
        ("d", "body_too_large"),
        (None, "invalid_request"),
    ]
    expected = hybrid.decide(decision())["probabilities"]
    assert outputs[0]["result"]["probabilities"] == pytest.approx(expected, abs=1e-4)
    assert outputs[3]["answers"].keys() == TYPED_QUESTIONS.keys()


def test_a_line_that_cannot_be_read_keeps_its_id(hybrid):
    outputs = send(
        hybrid,
        [
            b'{"state": NaN, "id": "nan", "question": "?"}',
            b'{"state": "a", "id": ["twice"], "state": "b"}',
            {"state": "x" * 300_000, "id": 3, "question": "?"},
            {"id": "first", "state": [0] * 200_000},
            {"state": [0] * 200_000, "id": "last"},
            b'{"id": NaN}',
        ],
    )
    assert [line.get("id") for line in outputs] == ["nan", ["twice"], 3, "first", "last", None]
    assert all("error" in line for line in outputs)


def test_a_bare_decision_keeps_what_belongs_beside_it(hybrid):
    averaged, pictured = send(hybrid, [decision() | {"orders": 3}, decision() | {"images": ["x"]}])
    assert averaged["result"]["orders"] == 3
    assert "images[0]" in pictured["error"]


def test_a_line_waits_out_a_restart():
    with server("packaged") as running:
        os.kill(running.engine_pid, signal.SIGKILL)
        assert send(running, [decision()])[0]["result"]["id"] == "d"


def test_lines_that_run_out_of_time_say_so_and_the_request_succeeds():
    with server("packaged", SEMIF_DEADLINE_SECONDS=1) as running:
        os.kill(running.engine_pid, signal.SIGSTOP)
        outputs = send(running, [decision(id=str(n)) for n in range(6)])
    assert [(line["id"], line["retryable"]) for line in outputs] == [
        (str(n), True) for n in range(6)
    ]


def test_execution_parameters_follow_the_slots(hybrid):
    assert hybrid.send("GET", "/execution-parameters").json == {
        "MaxConcurrentTransforms": hybrid.events("ready")[0]["slots"],
        "BatchStrategy": "SINGLE_RECORD",
        "MaxPayloadInMB": 6,
    }


def test_the_deadline_follows_the_mode():
    assert read_settings({}).deadline_seconds == 57
    assert read_settings({"SAGEMAKER_BATCH": "true"}).deadline_seconds == 597


def test_many_long_bodies_share_a_few_workers():
    running, most = set(), []

    async def answer(body, usage):
        running.add(id(usage))
        most.append(len(running))
        await asyncio.sleep(0)
        running.remove(id(usage))
        return {}

    answerer = LineAnswerer(
        answer=answer,
        on_answer=id,
        on_error=pytest.fail,
        is_draining=bool,
        admission=Admission(settings := read_settings({})),
        workers=2,
        fallback_workers=0,
        settings=settings,
    )

    async def send():
        return await asyncio.gather(*(answerer.answer_all(b"{}\n" * 5, Usage()) for _ in range(9)))

    assert asyncio.run(send()) == ["\n".join(["{}"] * 5)] * 9
    assert max(most) == 4
