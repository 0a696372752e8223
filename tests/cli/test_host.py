"""`decisions local --host`: who gets in, what it refuses to start with, and how it stops."""

import gzip
import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil
import pytest
import urllib3
from aiohttp import web

from decision_cli.main import main
from decision_cli.serving.background import listen, serving
from decision_cli.serving.gateway import Gateway
from decision_cli.serving.health_check import is_healthy
from decision_cli.serving.host import Host, tls_context
from decision_client import (
    AccessDeniedError,
    BusyError,
    ConfigurationError,
    DecisionClient,
    EndpointError,
    Retry,
    UnavailableError,
    YesNo,
)
from tests.support.fallbacks import stopped
from tests.support.own_server import ADDRESS, key_and_certificate
from tests.support.servers import ENGINES, Caller, eventually, model

KEY = "0123456789abcdef" * 2
LOGIN = {"Authorization": f"Bearer {KEY}"}
QUESTION = YesNo("Is it late?")
ROUTES = [
    *(("POST", path) for path in ("/invocations", "/v1/systemone", "/v1/decisions", "/v2/rerank")),
    ("POST", "/v1/chat/completions"),
    ("POST", "/endpoints/a/invocations"),
    ("POST", "/endpoints/a/openai/v1/chat/completions"),
    ("POST", "/ping"),
    ("OPTIONS", "/invocations"),
    *(("GET", path) for path in ("/", "/v1/models", "/ping/", "/ping/../v1/models", "/absent")),
]


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    key = key_and_certificate(folder)
    return SimpleNamespace(key=key, cert=folder / "cert.pem", private=folder / "key.pem")


@pytest.fixture
def runtime():
    """Stands where the model is, and records all that reaches it."""
    seen = SimpleNamespace(requests=[], status=200)

    async def record(request):
        seen.requests.append((request.path_qs, dict(request.headers), await request.read()))
        return web.json_response({"error": "/secret/team.gguf"}, status=seen.status)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", record)
    with listen(0) as listener, serving(app, listener) as seen.url:
        yield seen


@contextmanager
def gateway(runtime_url, address=ADDRESS, tls=None):
    app = Gateway(runtime_url).plain_application()
    with listen(0, address) as listener, serving(app, listener, Host(address, KEY, tls)) as url:
        yield url


@pytest.fixture
def caller(runtime):
    with gateway(runtime.url) as url:
        yield Caller(url)


def test_without_the_right_key_no_request_reaches_the_model(caller, runtime):
    wrong = [KEY, f"Basic {KEY}", f"Bearer {KEY[:-1]}", f"Bearer {KEY}0", f"Bearer {KEY.upper()}"]
    logins = [{"Authorization": each} for each in (*wrong, "", "Bearer", "Bearer é")]
    for headers in ({}, {"Host": "127.0.0.1"}, *logins):
        for method, path in ROUTES:
            reply = caller.send(method, path, b"{}", headers)
            assert (reply.status, reply.json["code"]) == (401, "access_denied"), (path, headers)
            assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert runtime.requests == []

    for method, path in ROUTES:
        assert caller.send(method, path, b"{}", {"Authorization": f"bearer {KEY}"}).status == 200
    assert len(runtime.requests) == len(ROUTES)
    assert KEY not in repr(runtime.requests)


def test_each_request_of_a_connection_needs_the_key(caller, runtime):
    statuses = []
    with closing(caller.connect()) as connection:
        for headers in (LOGIN, {}):
            connection.request("POST", "/invocations", b"{}", headers)
            with connection.getresponse() as response:
                response.read()
                statuses.append(response.status)
    assert (statuses, len(runtime.requests)) == ([200, 401], 1)


def test_the_refusal_comes_before_the_body(caller):
    with closing(caller.connect()) as connection:
        connection.putrequest("POST", "/invocations")
        connection.putheader("Content-Length", "1000000")
        connection.endheaders()
        with connection.getresponse() as response:
            assert response.status == 401


def test_a_compressed_body_is_left_to_the_runtime(caller, runtime):
    caller.send("POST", "/invocations", gzip.compress(b"{}"), LOGIN | {"Content-Encoding": "gzip"})
    [(_, headers, body)] = runtime.requests
    assert (headers["Content-Encoding"], body) == ("gzip", b"{}")


@pytest.mark.parametrize(("status", "text"), [(200, "ok"), (503, "unavailable")])
def test_health_needs_no_key_and_tells_only_the_status(caller, runtime, status, text):
    runtime.status = status
    reply = caller.send("GET", "/ping?mine", b"mine", {"X-Mine": "mine"})
    assert (reply.status, reply.json) == (status, {"status": text})
    assert not re.search("python|aiohttp", str(reply.headers), re.I)
    assert "mine" not in repr(runtime.requests)


def test_a_runtime_that_has_gone_is_unhealthy(closed_url):
    with gateway(closed_url) as url:
        assert Caller(url).ping() == 503


@pytest.mark.parametrize("encrypted", [False, True])
def test_the_containers_health_check_follows_the_runtime(runtime, secrets, encrypted):
    tls = tls_context(secrets.cert, secrets.private) if encrypted else None
    with gateway(runtime.url, "127.0.0.1", tls) as url:
        assert is_healthy(port := int(url.rpartition(":")[2]))
        runtime.status = 503
        assert not is_healthy(port)


def test_a_malformed_request_puts_no_key_in_the_log(caller, caplog):
    with socket.create_connection((ADDRESS, caller.connect().port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {KEY}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert KEY not in caplog.text


@pytest.mark.parametrize(
    ("key", "flags", "message"),
    [
        ("", "--host=127.0.0.2", "DECISIONS_KEY is not set"),
        ("", "--host=127.0.0.1 --no-tls", "DECISIONS_KEY is not set"),
        (KEY[1:], "--host=127.0.0.2", "could be guessed"),
        ("1234" * 16, "--host=127.0.0.2", "could be guessed"),
        (f"Bearer {KEY}", "--host=127.0.0.2", "the key alone"),
        (KEY, "--host=0.0.0.0", "would cross the network unencrypted"),
        (KEY, "--host=", "would cross the network unencrypted"),
        (KEY, "--tls-cert={cert}", "need a --host"),
        (KEY, "--host=127.0.0.2 --tls-key={private}", "--tls-key needs a --tls-cert"),
        (KEY, "--host=127.0.0.2 --tls-cert={cert}", "its own private key"),
        (KEY, "--host=127.0.0.2 --tls-cert={cert} --tls-key=absent.pem", "cannot read absent.pem"),
    ],
)
def test_it_refuses_to_start_before_any_download(secrets, monkeypatch, capsys, key, flags, message):
    monkeypatch.setenv("DECISIONS_KEY", key)
    monkeypatch.delattr("decision_cli.commands.local.local_endpoint")
    assert main(["local", *flags.format(**vars(secrets)).split()]) == 2
    shown = capsys.readouterr().err
    assert message in shown
    assert not key or key not in shown


@pytest.mark.parametrize("name", ["absent.pem", "key.pem"])
def test_a_ca_bundle_must_hold_certificates(secrets, name):
    with pytest.raises(ConfigurationError, match=rf"{name}\) must be a file of PEM certificates"):
        DecisionClient(url="https://127.0.0.2", ca_bundle=secrets.cert.with_name(name))


@pytest.fixture(scope="module")
def served(secrets):
    command = [sys.executable, "-m", "decision_client", "local", "--port=0", f"--host={ADDRESS}"]
    command += [f"--tls-cert={secrets.cert}", f"--tls-key={secrets.private}"]
    environment = {
        "PATH": f"{ENGINES['packaged']().parent}{os.pathsep}{os.environ['PATH']}",
        "DECISIONS_KEY": secrets.key,
        "SEMIF_MAX_IN_FLIGHT": "1",
        "SEMIF_HANG_SECONDS": "600",
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen(
            [*command, f"--model={model('hybrid').path}"],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        patch.setenv("no_proxy", ADDRESS)
        try:
            url = re.search(r"https://127\.0\.0\.2:\d+", process.stdout.readline())[0]
            settings = {"url": url, "api_key": secrets.key, "ca_bundle": secrets.cert}
            yield SimpleNamespace(process=process, url=url, settings=settings)
        finally:
            process.terminate()


def decide(served, **changes):
    with DecisionClient(**served.settings | changes, retry=Retry(attempts=1)) as client:
        return client.decide("My parcel is late.", QUESTION)


def test_a_caller_needs_both_the_key_and_the_certificate(served):
    assert 0 < decide(served).probability_of_yes < 1
    with pytest.raises(AccessDeniedError, match="the key is missing or wrong"):
        decide(served, api_key=KEY)
    with pytest.raises(EndpointError, match=r"CERTIFICATE_VERIFY_FAILED.* in ca_bundle"):
        decide(served, ca_bundle=None)


def test_the_commands_call_it(served, secrets, monkeypatch, capsys):
    monkeypatch.setenv("DECISIONS_KEY", secrets.key)
    target = [f"--url={served.url}", f"--ca-bundle={secrets.cert}"]
    assert main(["invoke", *target, "--state=Late.", "--question=Is it?", "--json"]) == 0
    assert 0 < json.loads(capsys.readouterr().out)["answers"]["answer"]["noul"] < 1


def test_after_sigterm_it_finishes_what_it_has_begun_and_exits_with_0(served, secrets):
    """This ends the server, so it is the last test."""
    family = psutil.Process(served.process.pid).children(recursive=True)
    [engine] = [each for each in family if each.name() == "llama-server"]
    with ThreadPoolExecutor(2) as pool, urllib3.PoolManager(ca_certs=secrets.cert) as https:
        with stopped(engine.pid):
            # There is room for one, so the refusal of either shows that the other is in flight.
            calls = [pool.submit(decide, served) for _ in range(2)]
            [refused], [in_flight] = wait(calls, return_when=FIRST_COMPLETED)
            assert isinstance(refused.exception(), BusyError)
            served.process.terminate()
            eventually(lambda: https.request("GET", f"{served.url}/ping").status == 503)
            served.process.terminate()
            with pytest.raises(UnavailableError, match="shutting down"):
                decide(served)
        assert 0 < in_flight.result().probability_of_yes < 1
    assert served.process.wait(60) == 0
    assert not [each for each in family if each.is_running()]
