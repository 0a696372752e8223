"""Work waits its turn, is refused when it cannot be in time, and is dropped when unwanted."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support.servers import decision, eventually, server, words

JSON = {"Content-Type": "application/json"}
ENDLESS_CHAT = {
    "messages": [{"role": "user", "content": "Go on."}],
    "stream": True,
    "ignore_eos": True,
    "logit_bias": [[100 + n, 100] for n in (200, 300)],
}


def test_32_callers_at_once_are_all_answered(hybrid):
    with ThreadPoolExecutor(32) as pool:
        results = list(
            pool.map(hybrid.decide, [decision(words(20, n), id=str(n)) for n in range(32)])
        )
    assert [result["id"] for result in results] == [str(n) for n in range(32)]


def test_overload_is_answered_or_refused_as_retryable():
    with server("recent", "smollm", SEMIF_DEADLINE_SECONDS=5) as running:
        bodies = [{"decision": decision(words(40, n))} for n in range(150)]
        with ThreadPoolExecutor(len(bodies)) as pool:
            replies = list(pool.map(running.post, bodies))
        refusals = [reply for reply in replies if reply.status != 200]
        assert 0 < len(refusals) < len(replies)
        assert {(reply.status, reply.json["retryable"]) for reply in refusals} == {(503, True)}
        assert any("the queue holds" in reply.json["error"] for reply in refusals)
        assert running.ping() == 200


def test_a_prompt_too_long_for_the_instance_is_not_retryable():
    with server("recent", "smollm", SEMIF_DEADLINE_SECONDS=1) as running:
        reply = running.post({"decision": decision(words(3500, 0))})
    assert reply.status == 400
    assert "decision is too long for this instance" in reply.json["error"]


def test_a_throttled_start_refuses_nothing_once_it_has_passed():
    with ThreadPoolExecutor(1) as pool:
        log = []

        def throttle():
            pid = eventually(lambda: [x["pid"] for x in log if x["event"] == "engine_loaded"])[0]
            while not any(record["event"] == "ready" for record in log):
                os.kill(pid, signal.SIGSTOP)
                time.sleep(0.4)
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.002)

        throttling = pool.submit(throttle)
        with server(log=log, SEMIF_DEADLINE_SECONDS=15) as running:
            throttling.result()
            assert running.post({"decision": decision(words(3500, 0))}).status == 200


def test_a_slow_upload_is_never_refused_for_good():
    body = json.dumps({"decision": decision(words(150, 0))}).encode()
    headers = JSON | {"Content-Length": len(body)}

    def upload(seconds):
        with closing(running.connect()) as connection:
            connection.request("POST", "/invocations", body[:9], headers)
            time.sleep(seconds)
            connection.send(body[9:])
            reply = connection.getresponse()
            return reply.status, json.load(reply).get("retryable")

    nearly_too_late, too_late = 7.9, 8.5
    with (
        server("recent", "smollm", SEMIF_DEADLINE_SECONDS=8) as running,
        ThreadPoolExecutor() as pool,
    ):
        assert list(pool.map(upload, [nearly_too_late, too_late])) == [(503, True)] * 2


def test_max_in_flight_bounds_the_queue_and_a_caller_who_leaves_frees_its_place():
    with server("recent", "smollm", SEMIF_MAX_IN_FLIGHT=1) as running:
        with closing(running.connect()) as connection:
            connection.request("POST", "/invocations", json.dumps(ENDLESS_CHAT), JSON)
            with connection.getresponse() as stream:
                assert stream.read(5) == b"data:"
                refusal = running.post({"decision": decision()})
        assert (refusal.status, refusal.json["retryable"]) == (503, True)
        eventually(lambda: running.events("caller_left"))
        assert running.decide(decision())["id"] == "d"


def test_work_whose_caller_has_gone_is_not_done():
    with server("recent", "smollm", SM_LLAMA_CPP_PARALLEL=1) as running:
        asked = decision(words(100, "gone"))
        with closing(running.connect()) as chat:
            chat.request("POST", "/invocations", json.dumps(ENDLESS_CHAT), JSON)
            with chat.getresponse() as stream, closing(running.connect()) as queued:
                stream.read(5)
                queued.request("POST", "/invocations", json.dumps({"decision": asked}), JSON)
                running.ping()
                queued.close()
                eventually(lambda: running.events("caller_left"))
        assert running.decide(asked)["evaluated_tokens"] > 100


def test_chats_leave_a_slot_for_decisions():
    with (
        server("recent", "smollm", SM_LLAMA_CPP_PARALLEL=2) as running,
        closing(running.connect()) as first,
        closing(running.connect()) as second,
    ):
        for connection in (first, second):
            connection.request("POST", "/invocations", json.dumps(ENDLESS_CHAT), JSON)
        running.ping()
        assert running.decide(decision())["id"] == "d"
