"""Bodies within the limits can take neither the event loop nor the memory."""

import asyncio
import gzip
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from decision_core.sizing import BODIES_MIB
from decision_runtime.api.admission import Admission, Claim
from decision_runtime.settings import read_settings
from decision_runtime.usage import Usage
from tests.support.native_models import native_model, projector
from tests.support.servers import decision, eventually, peak_mib, server

LINES = {"Content-Type": "application/jsonlines"}


def test_pings_are_answered_between_costly_bodies():
    """Counted, not timed: `make bench` has the seconds."""
    body = json.dumps({"decision": decision([[]] * 60_000)}).encode()
    with server(SEMIF_HANG_SECONDS=2) as running, ThreadPoolExecutor(64) as pool:
        calls, most_between_pings = [pool.submit(running.post, body) for _ in range(64)], 0
        while not all(call.done() for call in calls):
            before = sum(call.done() for call in calls)
            assert running.ping() == 200
            most_between_pings = max(most_between_pings, sum(c.done() for c in calls) - before)
    assert {call.result().json["code"] for call in calls} == {"max_tokens_exceeded"}
    assert most_between_pings <= 4
    assert not running.events("engine_restart")


def test_large_bodies_take_turns_and_small_ones_do_not_wait():
    async def scenario():
        admission, started, first = Admission(read_settings({})), [], Usage()

        async def request(name, size, usage):
            with Claim(admission, usage) as claim:
                await claim.prepare_to_parse(b" " * size)
                started.append(name)
                await asyncio.Event().wait()

        sizes = {"first": (9000, first), "second": (9000, Usage()), "small": (90, Usage())}
        tasks = [asyncio.create_task(request(name, *rest)) for name, rest in sizes.items()]
        for expected in (["small", "first"], ["small", "first", "second"]):
            await asyncio.sleep(0.1)
            assert started == expected
            first.release_turn()
        for task in tasks:
            task.cancel()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("body", "headers", "callers"),
    [
        ((json.dumps(decision("x " * 1000)) + "\n") * 2800, LINES, 90),
        (
            json.dumps({"messages": [{"role": "user", "content": "Hi"}], "junk": [[]] * 60_000}),
            {},
            120,
        ),
    ],
    ids=["lines", "parsed values"],
)
def test_bodies_that_wait_are_counted_by_their_size(body, headers, callers):
    headers, body = {"Content-Type": "application/json"} | headers, body.encode()
    with server(SEMIF_HANG_SECONDS=600) as running, ThreadPoolExecutor(callers) as pool:
        before = peak_mib(running.process.pid)
        os.kill(running.engine_pid, signal.SIGSTOP)
        calls = [
            pool.submit(running.send, "POST", "/invocations", body, headers) for _ in range(callers)
        ]
        try:
            eventually(lambda: sum(call.done() for call in calls) >= callers * 3 // 4, seconds=40)
            refusals = [call.result() for call in calls if call.done()]
            taken = peak_mib(running.process.pid) - before
        finally:
            running.process.kill()
    assert {(reply.status, reply.json["retryable"]) for reply in refusals} == {(503, True)}
    assert taken < BODIES_MIB + 100


@pytest.fixture(scope="module")
def roomy():
    with server("recent", native_model("openjev"), SEMIF_MMPROJ_PATH=projector()) as running:
        yield running


def test_a_body_as_large_as_an_image_cannot_be_all_values_or_all_text(roomy):
    values = roomy.post({"decision": decision([[]] * 1_000_000)}).json
    assert (values["code"], "commas and opening brackets" in values["error"]) == (
        "body_too_large",
        True,
    )
    question = {"type": "noul", "instructions": "x " * 40_000}
    text = roomy.post({"state": "s", "questions": {str(n): question for n in range(64)}}).json
    assert "more than 524288 characters of text" in text["detail"]["message"]


def test_the_docs_give_each_routes_status_for_a_body_that_is_too_large(hybrid):
    body = {"state": "x" * 300_000, "questions": {}}
    assert [hybrid.post(body, path).status for path in ("/invocations", "/v1/systemone")] == [
        400,
        413,
    ]
    with open("docs/api.md", encoding="utf-8") as page:  # noqa: PTH123
        [row] = [line for line in page if line.startswith("| 400 | `body_too_large`")]
    assert "413 at `/v1/systemone`" in row


@pytest.mark.parametrize(
    "padding",
    [b"\r\n" * 200_000 + b"--b\r\n", b"--b\r\n" + b"X: %s\r\n" % (b"x" * 8000) * 100],
    ids=["before the first part", "in a part's headers"],
)
def test_all_of_a_multipart_body_counts_towards_the_limit(padding):
    request = json.dumps({"decision": decision()}).encode()
    part = b'Content-Disposition: form-data; name="request"\r\n\r\n%s\r\n--b--\r\n' % request
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Encoding": "gzip"}
    with server() as running:
        plain, padded = (
            running.send("POST", "/invocations", gzip.compress(start + part), headers)
            for start in (b"A preamble.\r\n--b\r\n", padding)
        )
    assert (plain.status, padded.json.get("code")) == (200, "body_too_large")
