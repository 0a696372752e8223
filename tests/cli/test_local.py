"""`decisions local`, called through the real boto3."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import boto3
import psutil
import pytest

from decision_cli.main import main
from decision_cli.serving.background import listen
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Bias
from tests.support.servers import ENGINES, Caller, decision, model


@contextmanager
def serving(*flags, engines=1):
    command = [sys.executable, "-m", "decision_client", "local", "--port", "0", "--model"]
    path = f"{ENGINES['packaged']().parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        [*command, model("smollm").path, *flags],
        env=os.environ | {"PATH": path, "SEMIF_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            assert process.wait(60) == 0
            assert len(children) == 1 + engines
            assert not [child for child in children if child.is_running()]


@pytest.fixture(scope="module")
def url():
    with serving() as address:
        yield address


@pytest.fixture
def sagemaker(url):
    client = boto3.client("sagemaker-runtime", endpoint_url=url)
    yield client
    client.close()


def request(body):
    return {"EndpointName": "any", "ContentType": "application/json", "Body": json.dumps(body)}


def test_invoke_endpoint_and_plain_http_give_the_same_decision(url, sagemaker):
    response = sagemaker.invoke_endpoint(**request({"decision": decision()}))
    direct = Caller(url).decide(decision())["probabilities"]
    assert response["ContentType"].startswith("application/json")
    assert json.load(response["Body"])["result"]["probabilities"] == pytest.approx(direct, abs=1e-3)


def test_a_refusal_arrives_as_sagemakers_model_error(sagemaker):
    with pytest.raises(sagemaker.exceptions.ModelError) as raised:
        sagemaker.invoke_endpoint(**request({"decision": decision(question="")}))
    response = raised.value.response
    assert response["ResponseMetadata"]["HTTPStatusCode"] == 424
    assert response["OriginalStatusCode"] == 400
    assert "decision.question" in json.loads(response["OriginalMessage"])["error"]


def test_a_chat_streams_through_boto3(sagemaker):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4, "stream": True}
    response = sagemaker.invoke_endpoint_with_response_stream(**request(chat))
    text = b"".join(event["PayloadPart"]["Bytes"] for event in response["Body"])
    assert text.startswith(b"data: {")
    assert text.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize("header", [{"Host": "shop.example"}, {"Origin": "https://shop.example"}])
def test_web_pages_cannot_use_it(url, header):
    assert Caller(url).send("GET", "/ping", headers=header).status == 403


def test_an_unknown_model_lists_the_known_ones(capsys):
    assert main(["local", "--port", "0", "--model", "missing.gguf"]) == 2
    assert re.search(r"'missing\.gguf' is neither .* smollm2-1\.7b", capsys.readouterr().err)


def test_a_busy_port_is_named(capsys):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        assert main(["local", "--port", str(port)]) == 2
    assert f"cannot listen on port {port}" in capsys.readouterr().err


def test_a_calibration_is_served_or_refused(url, tmp_path, capsys, monkeypatch):
    plain, file = Caller(url).decide(decision()), tmp_path / "calibration.json"
    least = min(plain["probabilities"])
    method = Bias(1, [30 * (p == least) for p in plain["probabilities"]])
    rules = [Rule(questions=[plain["question_hash"]], method=method)]
    fitted = Calibration(scoring=Scoring(**plain["scoring"]), rules=rules)
    file.write_text(json.dumps(fitted.to_json()), encoding="utf-16")
    with serving("--calibration", file) as address:
        served = Caller(address).decide(decision())
    assert served["probabilities"][plain["probabilities"].index(least)] > 0.99

    other = replace(fitted, scoring=replace(fitted.scoring, model_sha256="0" * 64))
    monkeypatch.setenv("PATH", str(ENGINES["packaged"]().parent), prepend=os.pathsep)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    flags = ["--port=0", f"--model={model('hybrid').path}", f"--calibration={file}"]
    for content, message in (
        ("{", "calibration.json is not JSON"),
        (json.dumps(other.to_json()), "does not apply here: it was fitted with model_sha256 0000"),
    ):
        file.write_text(content)
        assert main(["local", *flags]) != 0
        assert message in capsys.readouterr().err
