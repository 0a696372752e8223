"""`decisions proxy`. The SDKs' own test files run through it as well."""

import asyncio
import gzip
import os
import re
import subprocess
import sys
import threading
from contextlib import closing

import openai
import psutil
import pytest
from aiohttp import web

from decision_cli.serving import event_stream
from decision_cli.serving.background import listen, serving
from decision_cli.serving.gateway import Gateway
from tests.client.proxies import proxy_to
from tests.client.scripted import BUSY, model_error, reply
from tests.support.servers import Caller

CHAT = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
CHUNK = b'data: {"choices": [{"index": 0, "delta": {"content": "Hello"}}]}\n\n'


@pytest.fixture(scope="module")
def proxy(sagemaker_stand_in):
    with proxy_to(sagemaker_stand_in.url) as url:
        yield Caller(url)


def test_the_command_signs_requests_and_listens_on_loopback_only(sagemaker_stand_in):
    sagemaker_stand_in.play(reply({"ok": True}))
    flags = ["--endpoint=router", "--region=eu-west-1", "--port=0"]
    with subprocess.Popen(
        [sys.executable, "-m", "decision_client", "proxy", *flags],
        env=os.environ | {"AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME": sagemaker_stand_in.url},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            caller = Caller(re.search(r"http://\S+", process.stdout.readline())[0])
            assert caller.ok({"questions": {}}) == {"ok": True}
            assert b"&quot;region&quot;: &quot;eu-west-1" in caller.send("GET", "/").content
            sockets = psutil.Process(process.pid).net_connections()
        finally:
            process.terminate()
        assert process.wait(60) == 0
    assert [item.laddr.ip for item in sockets if item.status == "LISTEN"] == ["127.0.0.1"]
    [headers] = sagemaker_stand_in.headers
    assert re.match(r"AWS4-HMAC-SHA256 .*/eu-west-1/sagemaker/", headers["Authorization"])


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "shop.example"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-origin"},
        {"Host": "shop.example", "Origin": "http://shop.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_a_web_page_spends_nothing(proxy, sagemaker_stand_in, header):
    sagemaker_stand_in.play(reply())
    assert proxy.send("POST", "/invocations", b"{}", header).status == 403
    assert proxy.send("GET", "/v1/models", headers=header).status == 403
    assert proxy.send("GET", "/", headers=header).status == 403
    assert sagemaker_stand_in.bodies == []


def test_a_refusal_has_the_containers_status_and_says_when_to_retry(proxy, sagemaker_stand_in):
    sagemaker_stand_in.play(BUSY)
    response = proxy.post({})
    assert (response.status, response.json["code"]) == (503, "busy")
    assert response.headers["Retry-After"] == "1"


def test_an_unknown_path_lists_the_known_ones(proxy):
    response = proxy.post({}, "/v1/embeddings")
    assert response.status == 404
    assert "/v1/systemone" in response.json["error"]["message"]


def test_the_openai_sdk_is_told_not_to_resend_unanswered_work(proxy, sagemaker_stand_in):
    sagemaker_stand_in.play(model_error(0, ""))
    with (
        openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="any") as client,
        pytest.raises(openai.InternalServerError),
    ):
        client.chat.completions.create(**CHAT)
    assert len(sagemaker_stand_in.bodies) == 1


def one_chunk_then(finish):
    async def respond(request):
        response = web.StreamResponse(headers={"Content-Type": event_stream.CONTENT_TYPE})
        await response.prepare(request)
        await response.write(event_stream.payload_part(CHUNK))
        await finish(request, response)
        return response

    return respond


def test_chunks_arrive_as_they_come_and_a_broken_stream_is_an_error(proxy, sagemaker_stand_in):
    seen = threading.Event()

    async def break_off(request, _response):
        await asyncio.to_thread(seen.wait, 60)
        request.transport.abort()

    sagemaker_stand_in.play(one_chunk_then(break_off))
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="any") as client:
        stream = client.chat.completions.create(**CHAT, stream=True)
        assert next(stream).choices[0].delta.content == "Hello"
        seen.set()
        with pytest.raises(openai.APIError, match="no answer from endpoint router"):
            next(stream)


def test_a_caller_who_leaves_ends_the_stream_behind(proxy, sagemaker_stand_in):
    ended = threading.Event()

    async def go_on(_request, response):
        try:
            while True:
                await response.write(event_stream.payload_part(CHUNK))
                await asyncio.sleep(0.01)
        finally:
            ended.set()

    sagemaker_stand_in.play(one_chunk_then(go_on))
    with closing(proxy.connect()) as connection:
        connection.request("POST", "/v1/chat/completions", b'{"messages": [], "stream": true}')
        assert connection.getresponse().read(len(CHUNK)) == CHUNK
    assert ended.wait(60)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "zstd"])
@pytest.mark.parametrize("body", [b"not compressed", gzip.compress(b"{}", mtime=0)[:12] * 9])
def test_a_body_that_cannot_be_decompressed_is_a_400(
    proxy, sagemaker_stand_in, caplog, encoding, body
):
    sagemaker_stand_in.play(reply())
    response = proxy.send("POST", "/invocations", body, {"Content-Encoding": encoding})
    assert (response.status, response.json["code"]) == (400, "invalid_request")
    assert "Content-Encoding" in response.json["error"]["message"]
    assert sagemaker_stand_in.bodies == []
    assert (proxy.post({}).status, caplog.text) == (200, "")


@pytest.mark.parametrize("path", ["/invocations", "/endpoints/router/invocations"])
def test_the_local_gateway_refuses_such_a_body_too(sagemaker_stand_in, path):
    app = Gateway(sagemaker_stand_in.url).application()
    with listen(0) as listener, serving(app, listener) as url:
        response = Caller(url).send("POST", path, b"not compressed", {"Content-Encoding": "gzip"})
    assert (response.status, response.json["code"]) == (400, "invalid_request")
