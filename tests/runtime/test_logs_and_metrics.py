import json
import os
import signal

import pytest

from decision_core.names import Metric
from decision_lab.errors import LocalError
from decision_runtime.engine.crashes import crash_clues
from decision_runtime.metrics import Metrics
from tests.support.servers import decision, eventually, server, words

pytestmark = pytest.mark.both_engines

SECRET = "Zq7Secret"


def test_logs_are_json_and_hold_no_request_text_and_metrics_add_up(engine):
    with server(engine, SEMIF_ENDPOINT_NAME="router") as running:
        asked = [decision(SECRET + words(60, 0), SECRET, [SECRET, "b"], id=SECRET)] * 2
        results = [running.decide(item) for item in asked]
        running.post({SECRET: 1})
        running.post(f'{{"decision": {SECRET}'.encode())
        running.post({"messages": [{"role": SECRET, "content": {SECRET: 1}}]})
        chat = {"messages": [{"role": "user", "content": SECRET}], "max_tokens": 1}
        running.post(chat)
        running.post(chat | {"grammar": f"root ::= (\nggml_x: {SECRET}"})
        running.post({}, f"/{SECRET}")
        running.send("POST", "/invocations", b"", {"Content-Length": SECRET})

    assert SECRET not in json.dumps(running.log)
    assert all("event" in record or "_aws" in record for record in running.log)
    lines = [record for record in running.log if "_aws" in record]
    assert {line["EndpointName"] for line in lines} == {"router"}
    for metric, expected in [
        ("Decisions", 2),
        ("TokensEvaluated", sum(result["evaluated_tokens"] for result in results)),
        ("TokensReused", sum(result["reused_tokens"] for result in results)),
    ]:
        assert sum(line.get(metric, 0) for line in lines) == expected
    tops = [value for line in lines for value in line.get("TopProbability", [])]
    assert tops == [round(max(result["probabilities"]), 4) for result in results]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGABRT])
def test_request_text_that_looks_like_a_crash_stays_out_of_the_log(engine, ending):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    with server(engine) as running:
        for text in (f"std::{SECRET}", f"{SECRET}.cpp:42: x", f"CUDA error: {SECRET.lower()}"):
            running.post(chat | {"grammar": f"root ::= (\n{text}\n"})
        os.kill(running.engine_pid, ending)
        eventually(lambda: running.events("engine_restart"))
    assert "secret" not in json.dumps(running.log).lower()


def test_a_real_crash_is_placed():
    lines = ["x.cpp:42: quoted", "CUDA error: out of memory", "/src/ggml-cuda.cu:97: CUDA error"]
    assert crash_clues(lines) == ["CUDA error: out of memory", "ggml-cuda.cu:97"]


def test_a_secret_setting_stays_out_of_the_log():
    with server(SM_LLAMA_CPP_HF_TOKEN=SECRET) as running:
        assert "--hf-token" in running.events("engine_start")[0]["arguments"]
    assert SECRET not in json.dumps(running.log)
    # The engine repeats a value that it cannot use.
    with (
        pytest.raises(LocalError, match="unknown value") as raised,
        server(SM_LLAMA_CPP_HF_TOKEN=SECRET, SM_LLAMA_CPP_REASONING=SECRET),
    ):
        pass
    assert SECRET not in str(raised.value)


def test_a_scrape_of_metrics_is_answered_and_not_logged():
    with server() as running:
        assert running.send("GET", "/metrics").status == 200
    assert not running.events("request_failed")


def test_lines_are_batched_within_the_embedded_metric_formats_limits(capsys):
    metrics = Metrics("router")
    for value in range(250):
        metrics.count(Metric.DECISIONS)
        metrics.observe(Metric.QUEUE_TIME, value)
    metrics.flush()
    metrics.flush()

    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["Decisions"], len(line["QueueTime"])) for line in lines] == [
        (100, 100),
        (100, 100),
        (50, 50),
    ]
    assert lines[0]["_aws"]["CloudWatchMetrics"] == [
        {
            "Namespace": "DecisionEndpoints",
            "Dimensions": [["EndpointName"]],
            "Metrics": [
                {"Name": "Decisions", "Unit": "Count"},
                {"Name": "QueueTime", "Unit": "Milliseconds"},
            ],
        }
    ]
