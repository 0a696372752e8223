import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from decision_lab.local.llama_source import llama_source
from tests.support.servers import decision, eventually, peak_mib, server, words

pytestmark = pytest.mark.both_engines

HELLO = {"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 6, "temperature": 0}
# Random weights would say anything, even half a character.
LETTERS = HELLO | {"logit_bias": [[100, 100]]}


@pytest.mark.parametrize("path", ["/invocations", "/v1/chat/completions"])
def test_a_stream_carries_the_same_answer_as_a_plain_reply(smollm, path):
    whole = smollm.ok(HELLO, path)
    streamed = smollm.post(HELLO | {"stream": True}, path)

    events = [line[6:] for line in streamed.content.decode().splitlines() if line[:6] == "data: "]
    parts = [json.loads(event)["choices"][0]["delta"].get("content") for event in events[:-1]]
    assert streamed.headers["Content-Type"] == "text/event-stream"
    assert events[-1] == "[DONE]"
    assert "Hello" in whole["choices"][0]["message"]["content"]
    assert "".join(filter(None, parts)) == whole["choices"][0]["message"]["content"]
    assert whole["model"] == "smollm2-135m-f32"


@pytest.mark.parametrize(
    "changes",
    [
        {"messages": []},
        {"messages": "hello"},
        {"messages": [{"role": "user"}]},
        {"messages": [{"content": "no role"}]},
        {"messages": [{"role": "user", "content": 5}]},
        {"messages": [{"role": "user", "content": words(5000, 0)}]},
        {"messages": [{"role": "user", "content": words(5000, 0)}], "stream": True},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
        {"tools": [{"type": "nothing"}]},
        {"n": 4},
        {"mirostat": 3},
        {"repeat_last_n": 400_000_000 - 2**32},
        {"logprobs": True, "top_logprobs": 40_000},
        {"n_probs": 100, "max_tokens": None},
        {"samplers": ["dry"] * 100},
        {"chat_template_kwargs": "think"},
        {"ignore_eos": True, "grammar": 'root ::= "a"'},
    ],
    ids=lambda changes: str(changes)[:50],
)
def test_a_bad_chat_is_the_callers_error_in_openais_shape(smollm, changes):
    reply = smollm.post(HELLO | changes)
    assert reply.status == 400
    assert reply.json["error"]["message"]
    too_long = len(str(changes)) > 5000
    assert reply.json["code"] == ("max_tokens_exceeded" if too_long else "invalid_request")


def test_a_huge_window_takes_no_memory(engine):
    with server(engine, "smollm") as running:
        running.ok(HELLO)
        before = peak_mib(running.engine_pid)
        for window in ("repeat_last_n", "dry_penalty_last_n"):
            running.ok(HELLO | {window: 400_000_000, "repeat_penalty": 1.1, "dry_multiplier": 0.5})
            assert peak_mib(running.engine_pid) < before + 100, window


def test_a_decision_after_a_stream_is_answered(hybrid):
    def alternate(caller):
        statuses = []
        for turn in range(30):
            hybrid.post(LETTERS | {"stream": True, "max_tokens": 1})
            statuses.append(hybrid.post({"decision": decision(f"{caller} {turn}")}).status)
        return statuses

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(alternate, range(3))) == [[200] * 30] * 3


def test_a_caller_who_stops_reading_loses_its_slot(engine):
    # About 10 MB, which is more than the sockets' buffers hold.
    bulky = {"stream": True, "max_tokens": 200, "logprobs": True, "top_logprobs": 500}
    body = json.dumps(LETTERS | bulky).encode()
    head = f"POST /invocations HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
    with (
        server(engine, SM_LLAMA_CPP_PARALLEL=1, SEMIF_HANG_SECONDS=3) as running,
        socket.socket() as stalled,
    ):
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)
        stalled.connect(("127.0.0.1", running.connect().port))
        stalled.sendall(f"{head}Content-Type: application/json\r\n\r\n".encode() + body)
        assert stalled.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: running.events("caller_left"), seconds=60)
        assert running.decide(decision())["id"] == "d"


@pytest.fixture(
    scope="module",
    params=[("packaged", "Qwen3.5-4B"), ("recent", "Qwen3.5-4B"), ("recent", "StepFun3.5-Flash")],
    ids="-".join,
)
def thinker(request):
    """The last template has no switch for thinking. Only a recent engine can end its thought."""
    engine, name = request.param
    template = llama_source() / "models" / "templates" / f"{name}.jinja"
    with server(engine, SM_LLAMA_CPP_CHAT_TEMPLATE_FILE=template) as running:
        yield running


def test_a_chat_does_not_think_unless_asked(thinker):
    message = thinker.ok(LETTERS)["choices"][0]["message"]
    assert message["content"].strip()
    assert not message.get("reasoning_content", "").strip()


@pytest.mark.parametrize(
    "asking", [{"chat_template_kwargs": {"enable_thinking": True}}, {"reasoning_effort": "high"}]
)
def test_a_chat_thinks_when_asked(thinker, asking):
    assert thinker.ok(LETTERS | asking)["choices"][0]["message"]["reasoning_content"]


def test_an_endpoint_can_be_set_to_think():
    template = llama_source() / "models" / "templates" / "Qwen3.5-4B.jinja"
    with server(SM_LLAMA_CPP_CHAT_TEMPLATE_FILE=template, SM_LLAMA_CPP_REASONING="on") as running:
        assert running.ok(LETTERS)["choices"][0]["message"]["reasoning_content"]
