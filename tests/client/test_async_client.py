"""AsyncDecisionClient: what it shares with DecisionClient, and what only an event loop needs."""

import asyncio
import contextvars
import inspect
import itertools
import json
import math
import subprocess
import sys
import threading
from contextlib import aclosing
from types import SimpleNamespace

import boto3
import pytest

from decision_client import (
    AccessDeniedError,
    AsyncDecisionClient,
    BusyError,
    Choice,
    ConfigurationError,
    DecisionClient,
    EndpointError,
    EndpointWarning,
    InputTooLongError,
    InvalidRequestError,
    NoCapacityError,
    Reply,
    Retry,
    Score,
    ServerError,
    YesNo,
    async_client,
    concurrency,
    retry,
)
from decision_client.connections import POOL_SIZE, waiting
from decision_client.testing import FakeEndpoint
from tests.client.scripted import BUSY, NOT_FOUND, aws_error, hang, model_error, reply
from tests.client.stand_ins.idle_endpoint import NO_CAPACITY, REQUIRED, idle_endpoint
from tests.support.servers import words

TEAM = Choice("Which team?", ["shipping", "billing"])
QUESTION = YesNo("Is it?")
AT_ZERO = aws_error(400, "ValidationError", NO_CAPACITY)
#: Only a test that is failing waits this long.
PATIENCE = 120
ONE_LONG_PAUSE = Retry(first_delay_seconds=3600, max_delay_seconds=3600, budget_seconds=7200)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def long_waits(monkeypatch):
    for name in ("FIRST_PAUSE_SECONDS", "LONGEST_PAUSE_SECONDS"):
        monkeypatch.setattr(waiting, name, 3600)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@pytest.fixture
def no_thread_works(monkeypatch):
    """Earlier tests may have left a thread in a request that hangs."""
    monkeypatch.setattr(concurrency, "_IDLE_SECONDS", 0)
    before = set(threading.enumerate())
    return lambda: all(t.name != "decisions" for t in set(threading.enumerate()) - before)


class Gate:
    """A step of a script that holds each request until it opens."""

    def __init__(self):
        self.opened = threading.Event()

    def __call__(self, _request):
        assert self.opened.wait(PATIENCE)
        return True


def test_both_clients_have_the_same_methods_and_arguments():
    def described(kind):
        methods = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
        return {
            name: [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for name, f in (methods | {"()": kind}).items()
            if callable(f)
        }

    assert described(AsyncDecisionClient) == described(DecisionClient)
    assert {"decide", "ask_many", "invoke", "close"} < set(described(AsyncDecisionClient))


@pytest.fixture(scope="module")
def idle(gateway, s3):
    with idle_endpoint(gateway, s3, "data") as endpoint:
        yield endpoint


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["url", "real-time", "component", "asynchronous"])
async def test_every_mode_gives_what_the_other_client_gets(
    mode, gateway, idle, emulator, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", emulator)
    monkeypatch.setattr(waiting, "FIRST_PAUSE_SECONDS", 0.01)
    idle.become(mode, refusals=3 * (mode == "component"))
    where = {"url": gateway} if mode == "url" else {"endpoint": "router", "endpoint_url": idle.url}
    questions = {"team": TEAM, "urgency": Score("How urgent?", ["low", "high"]), "it": QUESTION}
    with DecisionClient(url=gateway) as blocking:
        expected = blocking.ask("Late.", questions, orders=2)

    def same(answer, name):
        return answer.probabilities == pytest.approx(expected[name].probabilities, abs=1e-4)

    async with AsyncDecisionClient(**where) as client:
        answers = await client.ask("Late.", questions, orders=2)
        assert all(same(answers[name], name) for name in questions)
        assert same(await client.decide("Late.", TEAM, orders=2), "team")
        assert (await client.invoke({"list_models": True}))["data"]
        many = client.decide_many([words(5000, 1), "Late."], TEAM, orders=2, on_error="return")
        too_long, answer = [result async for result in many]
        assert isinstance(too_long, InputTooLongError)
        assert same(answer, "team")
        [answers] = [each async for each in client.ask_many(["Late."], questions, orders=2)]
        assert same(answers["urgency"], "urgency")


@pytest.mark.anyio
@pytest.mark.parametrize(
    "failure",
    [
        BUSY,
        NOT_FOUND,
        AT_ZERO,
        model_error(500, {"error": "it broke"}),
        model_error(0, "timed out"),
        aws_error(403, "AccessDeniedException", "not you"),
        reply("<html>"),
        reply({"answers": {}}),
    ],
)
async def test_a_failure_is_raised_and_retried_as_by_the_other_client(sagemaker_stand_in, failure):
    def seen(error):
        return type(error), str(error), vars(error), len(sagemaker_stand_in.bodies)

    settings = {"endpoint_url": sagemaker_stand_in.url, "wait_seconds": 0}
    settings["retry"] = Retry(attempts=3, first_delay_seconds=0)
    sagemaker_stand_in.play(failure)
    with DecisionClient("router", **settings) as blocking, pytest.raises(EndpointError) as raised:
        blocking.decide("s", QUESTION)
    expected = seen(raised.value)
    sagemaker_stand_in.play(failure)
    async with AsyncDecisionClient("router", **settings) as client:
        with pytest.raises(EndpointError) as raised:
            await client.decide("s", QUESTION)
    assert seen(raised.value) == expected


def test_the_loops_thread_opens_no_file_and_no_connection(sagemaker_stand_in, picture, tmp_path):
    """In a process of its own, since an audit hook cannot be removed."""
    (image := tmp_path / "parcel.png").write_bytes(picture("red"))
    sagemaker_stand_in.play(BUSY, AT_ZERO, reply())
    program = """
import asyncio, pathlib, sys, threading
from decision_client import AsyncDecisionClient, Retry, YesNo

def audit(event, arguments):
    if event in ("open", "os.listdir", "socket.connect", "socket.getaddrinfo"):
        seen[threading.current_thread() is threading.main_thread()].add(event)

async def main(url, image):
    sys.addaudithook(audit)
    for where in {"endpoint": "router", "endpoint_url": url}, {"url": url}:
        async with AsyncDecisionClient(**where, retry=Retry(first_delay_seconds=0)) as client:
            await client.decide("s", YesNo("Is it?"), images=[image])
    print(sorted(seen[True]), {"open", "socket.connect"} <= seen[False])

seen = {True: set(), False: set()}
asyncio.run(main(sys.argv[1], pathlib.Path(sys.argv[2])))
"""
    command = [sys.executable, "-c", program, sagemaker_stand_in.url, image]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == "[] True\n"


def test_a_program_ends_without_waiting_for_a_cancelled_request(sagemaker_stand_in):
    sagemaker_stand_in.play(hang)
    program = """
import asyncio, sys
from decision_client import AsyncDecisionClient

async def main():
    async with AsyncDecisionClient(url=sys.argv[1], timeout_seconds=3600) as client:
        call = asyncio.create_task(client.invoke({}))
        await asyncio.to_thread(input)
        call.cancel()

asyncio.run(main())
"""
    command = [sys.executable, "-c", program, sagemaker_stand_in.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            asyncio.run(until(lambda: sagemaker_stand_in.bodies))
            process.communicate(b"\n", PATIENCE)
        finally:
            process.kill()
    assert process.returncode == 0


@pytest.mark.anyio
@pytest.mark.usefixtures("long_waits")
@pytest.mark.parametrize("refusal", [BUSY, AT_ZERO], ids=["busy", "at zero"])
async def test_a_pause_holds_no_thread_and_can_be_cancelled(
    sagemaker_stand_in, refusal, no_thread_works
):
    sagemaker_stand_in.play(refusal)
    url, count = sagemaker_stand_in.url, POOL_SIZE + 6
    async with AsyncDecisionClient("router", endpoint_url=url, retry=ONE_LONG_PAUSE) as client:
        calls = [asyncio.create_task(client.decide("s", QUESTION)) for _ in range(count)]
        await until(lambda: len(sagemaker_stand_in.bodies) == count and no_thread_works())
        assert all(call.cancel() for call in calls)
        await until(lambda: all(call.cancelled() for call in calls))
        sagemaker_stand_in.play(reply())
        assert (await client.decide("s", QUESTION)).probability_of_yes == 0.75


@pytest.mark.anyio
async def test_polling_a_queue_can_be_cancelled(idle, emulator, monkeypatch, no_thread_works):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", emulator)
    idle.become("asynchronous", hold=True)
    async with AsyncDecisionClient("router", endpoint_url=idle.url) as client:
        call = asyncio.create_task(client.decide("s", TEAM))
        await until(lambda: idle.queued and no_thread_works())
        call.cancel()
        await until(call.cancelled)
    assert len(idle.queued) == 1


@pytest.mark.anyio
@pytest.mark.parametrize(
    "refusal", [BUSY, AT_ZERO, aws_error(400, "ValidationError", REQUIRED)], ids=range(3)
)
async def test_nothing_follows_a_request_that_was_cancelled_in_flight(
    sagemaker_stand_in, refusal, no_thread_works
):
    cancelled = threading.Event()

    async def refuse_later(request):
        await until(cancelled.is_set)
        return await refusal(request)

    sagemaker_stand_in.play(refuse_later)
    url, at_once = sagemaker_stand_in.url, Retry(first_delay_seconds=0)
    async with AsyncDecisionClient("router", endpoint_url=url, retry=at_once) as client:
        call = asyncio.create_task(client.decide("s", QUESTION))
        await until(lambda: sagemaker_stand_in.bodies)
        call.cancel()
        await until(call.cancelled)
        cancelled.set()
        await until(no_thread_works)
    assert len(sagemaker_stand_in.bodies) == 1


@pytest.mark.anyio
@pytest.mark.usefixtures("long_waits")
async def test_closing_the_client_ends_a_wait(sagemaker_stand_in, no_thread_works):
    sagemaker_stand_in.play(AT_ZERO)
    async with AsyncDecisionClient("router", endpoint_url=sagemaker_stand_in.url) as client:
        call = asyncio.create_task(client.decide("s", QUESTION))
        await until(lambda: sagemaker_stand_in.bodies and no_thread_works())
    with pytest.raises(NoCapacityError):
        await asyncio.wait_for(call, PATIENCE)
    assert len(sagemaker_stand_in.bodies) == 1


@pytest.mark.anyio
async def test_a_client_that_was_closed_before_it_connected_does_not_wait(sagemaker_stand_in):
    sagemaker_stand_in.play(AT_ZERO)
    client = AsyncDecisionClient("router", endpoint_url=sagemaker_stand_in.url)
    await client.close()
    with pytest.raises(NoCapacityError):
        await asyncio.wait_for(client.decide("s", QUESTION), PATIENCE)
    await client.close()


@pytest.mark.anyio
async def test_calls_beyond_the_limit_stand_in_line_and_can_leave_it():
    fake = FakeEndpoint(gate := Gate())
    async with AsyncDecisionClient(connection=fake) as client:
        calls = [asyncio.create_task(client.decide([n], QUESTION)) for n in range(POOL_SIZE + 2)]
        await until(lambda: len(fake.requests) == POOL_SIZE)
        calls[POOL_SIZE].cancel()
        await until(calls[POOL_SIZE].cancelled)
        gate.opened.set()
        await asyncio.wait(calls)
    sent = sorted(request.state[0] for request in fake.requests)
    assert sent == [*range(POOL_SIZE), POOL_SIZE + 1]


@pytest.mark.anyio
async def test_a_retry_goes_first_in_line_but_never_after_its_budget(monkeypatch):
    monkeypatch.setattr(async_client, "POOL_SIZE", 1)
    now = [0]
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: now[0]))

    async def outcome(seconds_in_line):
        fake = FakeEndpoint(BusyError, gate := Gate(), True)
        client = AsyncDecisionClient(connection=fake, retry=Retry(first_delay_seconds=0))
        # The retry comes back once the next call has taken the only thread.
        client._pauses._wait = lambda _pause: until(lambda: len(fake.requests) == 2)
        calls = [asyncio.create_task(client.decide(state, QUESTION)) for state in "abc"]
        await until(lambda: len(fake.requests) == 2 and len(client._threads._queue) == 2)
        now[0] += seconds_in_line
        gate.opened.set()
        first, *_ = await asyncio.gather(*calls, return_exceptions=True)
        return "".join(request.state for request in fake.requests), isinstance(first, BusyError)

    assert await outcome(59) == ("abac", False)
    assert await outcome(61) == ("abc", True)


@pytest.mark.anyio
@pytest.mark.parametrize("concurrency", [1, 3, POOL_SIZE + 6])
async def test_exactly_that_many_run_at_once_and_results_keep_their_order(concurrency):
    together, running, most = threading.Barrier(concurrency, timeout=PATIENCE), set(), []

    def answer(request):
        running.add(number := request.state[0])
        most.append(len(running))
        together.wait()
        running.remove(number)
        return number / 1000

    client, count = AsyncDecisionClient(connection=FakeEndpoint(answer)), 5 * concurrency
    results = client.decide_many(([n] for n in range(count)), QUESTION, concurrency=concurrency)
    assert [r.probability_of_yes async for r in results] == [n / 1000 for n in range(count)]
    assert max(most) == concurrency


@pytest.mark.anyio
async def test_a_slow_first_item_keeps_its_place_and_limits_the_reading_ahead():
    gate, numbers = Gate(), itertools.count()
    fake = FakeEndpoint(lambda request: request.state == "0" and gate(request))
    many = AsyncDecisionClient(connection=fake).decide_many(
        map(str, numbers), QUESTION, concurrency=2
    )
    assert not fake.requests
    async with aclosing(many):
        first = asyncio.create_task(anext(many))
        await until(lambda: len(fake.requests) == 2 * 4)
        assert not first.done()
        gate.opened.set()
        assert [(await first).top, (await anext(many)).top] == ["yes", "no"]
    assert next(numbers) <= 2 * 4 + 1


@pytest.mark.anyio
async def test_an_input_that_waits_holds_back_no_result_and_its_failure_comes_last():
    answered = asyncio.Event()

    async def states():
        yield "a"
        await answered.wait()
        yield "b"
        raise OSError("the queue is gone")

    many = AsyncDecisionClient(connection=FakeEndpoint(0.25, 0.5)).decide_many(states(), QUESTION)
    assert (await asyncio.wait_for(anext(many), PATIENCE)).probability_of_yes == 0.25
    answered.set()
    assert (await anext(many)).probability_of_yes == 0.5
    with pytest.raises(OSError, match="the queue is gone"):
        await anext(many)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("failure", "on_error"), [(ServerError, "raise"), (AccessDeniedError, "return")]
)
async def test_results_before_a_failure_come_first(failure, on_error):
    fake = FakeEndpoint(lambda request: failure if request.state == "b" else True)
    many = AsyncDecisionClient(connection=fake).decide_many(
        list("abc"), QUESTION, on_error=on_error
    )
    assert (await anext(many)).top == "yes"
    with pytest.raises(failure):
        await anext(many)
    assert await anext(many, None) is None


@pytest.mark.anyio
@pytest.mark.parametrize("how", ["break", "close", "cancel"])
async def test_a_caller_who_leaves_many_states_ends_their_retries(how):
    fake = FakeEndpoint(lambda request: request.state == "0" or BusyError)
    client = AsyncDecisionClient(connection=fake, retry=ONE_LONG_PAUSE)
    states, before = map(str, itertools.count()), asyncio.all_tasks()

    async def consume():
        async for _ in client.decide_many(states, QUESTION, concurrency=2):
            await until(lambda: len(fake.requests) == 3)
            if how == "break":
                break

    if how == "close":
        async with aclosing(client.decide_many(states, QUESTION, concurrency=2)) as many:
            await anext(many)
            await until(lambda: len(fake.requests) == 3)
    else:
        consumer = asyncio.create_task(consume())
        await until(lambda: len(fake.requests) == 3)
        if how == "cancel":
            consumer.cancel()
    await until(lambda: asyncio.all_tasks() <= before)
    assert len(fake.requests) == 3


def test_one_client_serves_one_event_loop_after_another(sagemaker_stand_in):
    """As in a Lambda function that calls `asyncio.run` for each event."""
    sagemaker_stand_in.play(reply())
    url, session = sagemaker_stand_in.url, boto3.Session()
    client = AsyncDecisionClient("router", endpoint_url=url, session=session)

    async def handle():
        answers = await asyncio.gather(*(client.decide("s", QUESTION) for _ in range(3)))
        return [answer.probability_of_yes for answer in answers]

    assert asyncio.run(handle()) == asyncio.run(handle()) == [0.75] * 3
    asyncio.run(client.close())


def test_a_forked_process_does_not_wait_for_its_parents_threads():
    program = """
import asyncio, os
from decision_client import AsyncDecisionClient, YesNo, concurrency
from decision_client.testing import FakeEndpoint

concurrency._IDLE_SECONDS = 3600
client = AsyncDecisionClient(connection=FakeEndpoint(True, False))
for _ in range(2):
    print(asyncio.run(asyncio.wait_for(client.decide("s", YesNo("Is it?")), 60)).top, flush=True)
    if os.fork():
        os.wait()
        break
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "yes\nno\n"


@pytest.mark.anyio
async def test_a_connection_sees_the_callers_context():
    trace = contextvars.ContextVar("trace")
    trace.set("billing")
    client = AsyncDecisionClient(connection=FakeEndpoint(lambda _request: trace.get()))
    assert (await client.decide("s", TEAM)).choice == "billing"


@pytest.mark.anyio
async def test_a_warning_is_given_once():
    body = {"answers": {"decision": {"type": "noul", "noul": 1}}, "warnings": ["not calibrated"]}
    client = AsyncDecisionClient(connection=FakeEndpoint(Reply(json.dumps(body).encode())))
    with pytest.warns(EndpointWarning, match="not calibrated") as notes:
        await asyncio.gather(*(client.decide("s", QUESTION) for _ in range(3)))
    assert len(notes) == 1


@pytest.mark.anyio
async def test_mistakes_are_named():
    class Awaited:
        async def send(self, body, content_type): ...

    with pytest.raises(ConfigurationError, match="plain method, not async"):
        AsyncDecisionClient(connection=Awaited())
    with pytest.raises(ConfigurationError, match="not an ARN"):
        AsyncDecisionClient("arn:aws:x")
    with pytest.raises(ConfigurationError, match=r"profile \(missing\)"):
        async with AsyncDecisionClient("router", profile="missing"):
            pass
    client = AsyncDecisionClient(connection=FakeEndpoint())
    with pytest.raises(InvalidRequestError, match="not one string"):
        client.decide_many("one ticket", TEAM)
    with pytest.raises(ConfigurationError, match="concurrency"):
        client.ask_many([], {"team": TEAM}, concurrency=0)
    with pytest.raises(InvalidRequestError, match="cannot be written as JSON"):
        await client.invoke({"orders": math.nan})
