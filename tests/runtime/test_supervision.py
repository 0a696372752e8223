"""Start-up, crashes, hangs and shutdown, with real signals to real processes."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from decision_core.errors import StartupError
from decision_lab.errors import LocalError
from decision_lab.local.models import LocalModel
from decision_runtime.engine.process import running_engine
from tests.support.servers import bare_engine, decision, eventually, model, server, words

pytestmark = pytest.mark.both_engines


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killing_the_engine_under_load_gives_retryable_errors_then_recovery(engine):
    asked = [decision(words(60, n), id=str(n)) for n in range(8)]
    with server(engine) as running:
        expected = {item["id"]: running.decide(item)["probabilities"] for item in asked}
        replies, stop = [], threading.Event()

        def call_until_stopped(item):
            while not stop.wait(0.01):
                replies.append((item["id"], running.post({"decision": item})))

        with ThreadPoolExecutor(8) as pool:
            callers = [pool.submit(call_until_stopped, item) for item in asked]
            try:
                eventually(lambda: len(replies) > 16)
                os.kill(running.engine_pid, signal.SIGKILL)
                eventually(lambda: len(running.events("ready")) == 2)
                eventually(lambda: all(reply.status == 200 for _, reply in replies[-16:]))
            finally:
                stop.set()
        assert [caller.result() for caller in callers] == [None] * 8
        assert running.ping() == 200

    assert {reply.status for _, reply in replies} == {200, 503}
    for name, reply in replies:
        if reply.status == 200:
            assert reply.json["result"]["probabilities"] == pytest.approx(expected[name], abs=1e-3)
        else:
            assert reply.json["retryable"] is True


def test_a_hung_engine_fails_ping_and_is_replaced(engine):
    with server(engine, SEMIF_HANG_SECONDS=3) as running, ThreadPoolExecutor(1) as pool:
        hung = running.engine_pid
        os.kill(hung, signal.SIGSTOP)
        caught = pool.submit(running.post, {"decision": decision()})
        eventually(lambda: running.ping() == 503)
        assert caught.result().json["retryable"] is True
        eventually(lambda: running.ping() == 200)
        assert has_ended(hung)
        assert running.decide(decision())["id"] == "d"
        assert running.events("engine_restart")[0]["cause"] == "llama-server stopped answering"


def test_a_stuck_work_loop_is_noticed_although_the_engine_says_it_is_healthy(engine, tmp_path):
    async def scenario():
        async with running_engine(bare_engine(engine, "--slot-save-path", tmp_path)) as process:
            # Saving a slot into a pipe that nobody reads blocks the work loop for good.
            os.mkfifo(tmp_path / "pipe")
            save = process.client.call("/slots/0?action=save", {"filename": "pipe"})
            saving = asyncio.create_task(save)
            cause = await process.wait_for_failure(2, lambda: 0)
            saving.cancel()
            return cause

    assert asyncio.run(scenario()) == "is stuck in a batch"


def test_a_stall_of_our_own_is_not_blamed_on_the_engine():
    async def scenario():
        async with running_engine(bare_engine("recent")) as process:
            call = process.client.call

            async def call_and_stall(path):
                # Longer than the watchers' patience, just as one of them has asked.
                if path == "/lora-adapters":
                    asyncio.get_running_loop().call_soon(time.sleep, 3.5)
                return await call(path)

            process.client.call = call_and_stall
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(process.wait_for_failure(1, lambda: 0), 7)

    asyncio.run(scenario())


def test_an_engine_that_keeps_dying_ends_the_container():
    with server() as running:
        for starts in range(1, 5):
            eventually(lambda: len(running.events("ready")) == starts)  # noqa: B023
            os.kill(running.engine_pid, signal.SIGKILL)
        assert running.process.wait(60) == 1
    assert "failed 4 times" in running.events("failed")[0]["error"]


def test_a_stream_ends_with_an_error_when_the_engine_dies(engine):
    chat = {"messages": [{"role": "user", "content": "Go"}], "stream": True, "ignore_eos": True}
    with server(engine, "smollm") as running, closing(running.connect()) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/invocations", json.dumps(chat), headers)
        stream = connection.getresponse()
        stream.read(5)
        os.kill(running.engine_pid, signal.SIGKILL)
        last = stream.read().decode().strip().splitlines()[-1]
    failure = json.loads(last.removeprefix("data: "))
    assert "engine stopped" in failure["error"]["message"]
    assert (failure["error"]["code"], failure["retryable"]) == ("unavailable", True)


def test_sigterm_finishes_work_in_flight_and_leaves_no_child(engine):
    with server(engine, SEMIF_MAX_IN_FLIGHT=1) as running, ThreadPoolExecutor(2) as pool:
        # While the engine is paused, one request stays in flight and the other is refused.
        os.kill(running.engine_pid, signal.SIGSTOP)
        calls = [pool.submit(running.post, {"decision": decision()}) for _ in range(2)]
        eventually(lambda: running.events("request_failed"))
        running.process.terminate()
        eventually(lambda: running.events("stopping"))
        assert running.ping() == 503
        assert "shutting down" in running.post({"decision": decision()}).json["error"]
        os.kill(running.engine_pid, signal.SIGCONT)
        assert sorted(call.result().status for call in calls) == [200, 503]
        assert running.process.wait(30) == 0
        assert has_ended(running.engine_pid)


def test_the_engine_does_not_outlive_a_killed_runtime():
    with server() as running:
        running.process.kill()
        assert eventually(lambda: has_ended(running.engine_pid))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"SEMIF_N_GPU_LAYERS": -1, "CUDA_VISIBLE_DEVICES": ""}, "asks for a GPU, but llama-"),
        ({"SM_LLAMA_CPP_NO_SUCH_FLAG": 1}, "invalid argument: --no-such-flag"),
        ({"SEMIF_THREADS": "many"}, r"SEMIF_THREADS \('many'\) must be a whole number"),
        ({"SEMIF_MAX_TOKENS": 10}, r"SEMIF_MAX_TOKENS \('10'\) must be a whole number of at least"),
        ({"SEMIF_MAX_TOKENS": 40}, r"SEMIF_MAX_TOKENS \(40\) leaves no room for a decision"),
        ({"SEMIF_MAX_REQUEST_TOKENS": 40}, r"SEMIF_MAX_REQUEST_TOKENS \(40\) leaves no room"),
        ({"SEMIF_MAX_BODY_BYTES": 10}, r"SEMIF_MAX_BODY_BYTES \('10'\) must be"),
    ],
)
def test_a_wrong_set_up_fails_at_start_with_the_cause(engine, settings, message):
    with pytest.raises(LocalError, match=message), server(engine, **settings):
        pass


def test_weights_that_were_cut_short_fail_at_start(engine, tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(model("hybrid").path.read_bytes()[:5_000_000])
    with (
        pytest.raises(LocalError, match=r"llama-server exited with status 1 while loading"),
        server(engine, LocalModel(path=cut, source="cut")),
    ):
        pass


def test_the_cause_of_a_failed_start_outlasts_a_template_that_is_full_of_errors():
    # A real engine often exits before it has printed all of this, so a script prints it instead.
    first, last = "error: the supplied chat template is not supported", "Error: not a function"
    template = [f"{{{{ raise_exception('error {number}') }}}}" for number in range(200)]
    output = "\n".join([first, *template, last, *["{% endif %}"] * 20])

    async def start():
        async with running_engine([sys.executable, "-c", f"raise SystemExit({output!r})"]):
            pass

    with pytest.raises(StartupError, match=f"while loading: {first} .* {last} ") as failure:
        asyncio.run(start())
    assert len(str(failure.value)) < 500
