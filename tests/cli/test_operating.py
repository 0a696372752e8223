"""`decisions status` and `decisions logs`, on stand-ins and the emulator's CloudFormation."""

import json
import re
import time
import uuid
from contextlib import closing
from types import SimpleNamespace

import boto3
import pytest
from botocore.retries.standard import ExponentialBackoff

from decision_cli.main import main
from decision_cli.operating import log
from decision_core.names import Metric
from decision_runtime.logs import log as runtime_log
from decision_runtime.metrics import Metrics
from tests.cli.stand_ins.json_services import json_services
from tests.cli.stand_ins.operations import WEIGHTS, RunningAccount
from tests.support.emulator import ROOT
from tests.support.releases import EXPORTED
from tests.support.stand_ins.docker import history_of

SHA, DIGEST = "ab" * 32, f"sha256:{'c' * 64}"
IMAGE = f"111122223333.dkr.ecr.us-east-1.amazonaws.com/runtime@{DIGEST}"
RUNTIME = {
    "SEMIF_ENDPOINT_NAME": "router",
    "SEMIF_MODEL_SOURCE": "team.gguf",
    "SEMIF_MODEL_SHA256": SHA,
    "SEMIF_FALLBACK_MODEL_SOURCE": "acme/large",
    "SEMIF_FALLBACK_MODEL_REVISION": "d" * 40,
}
GROUP = "/aws/sagemaker/Endpoints/router"
BASE = [
    {"created": "2026-10-01T00:00:00Z", "created_by": "ADD rootfs /"},
    {"created": "2026-11-05T08:00:00.5Z", "created_by": "RUN rm -rf /opt/llama.cpp/bin/*.a"},
    {"created": "2026-12-20T10:00:00Z", "created_by": "ARG BASE_IMAGE", "empty_layer": True},
]


@pytest.fixture(scope="module")
def running():
    with json_services(service := RunningAccount()) as service.url:
        yield service


@pytest.fixture
def account(running, emulator, monkeypatch, tmp_path):
    running.reset()
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator)
    for service in ("SAGEMAKER", "CLOUDWATCH", "CLOUDWATCH_LOGS", "ECR"):
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", running.url)
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    running.add("router", environment=RUNTIME, image=IMAGE, size=2)
    running.manifests[DIGEST] = json.dumps({"config": {"digest": DIGEST}})
    (tmp_path / "config").write_text(json.dumps({"history": BASE}))
    running.downloads = (tmp_path / "config").as_uri()
    return running


@pytest.fixture
def stack(account):
    """Deploys a stack with these outputs."""
    name = f"Shop{uuid.uuid4().hex[:6]}"
    with closing(boto3.client("cloudformation")) as client:

        def deploy(outputs):
            template = {
                "Resources": {"Review": {"Type": "AWS::CloudFormation::WaitConditionHandle"}},
                "Outputs": {key: {"Value": value} for key, value in outputs.items()},
            }
            client.create_stack(StackName=name, TemplateBody=json.dumps(template))
            polls = {"Delay": 0.05, "MaxAttempts": 600}
            client.get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig=polls)
            return name

        yield deploy
        client.delete_stack(StackName=name)


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main(words) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def listed(run):
    def listed(*words, status=0):
        answer = json.loads(run("status", *words, "--json", status=status).out)
        return {each["name"]: each for each in answer["endpoints"]}

    return listed


def alarm(name, state="OK", endpoint="router", **fields):
    dimensions = [{"Name": "EndpointName", "Value": endpoint}]
    return {"AlarmName": name, "StateValue": state, "Dimensions": dimensions, **fields}


def cells(text):
    return [re.split(r"\s{2,}", line) for line in text.splitlines()]


def test_the_list_has_our_endpoints_with_their_costs_and_nobody_elses(account, run):
    account.add("theirs", weights="s3://theirs/model.tar.gz")
    account.add("theirs-without-a-config")
    del account.configs["theirs-without-a-config"]
    account.add("their-components")
    del account.configs["their-components"]["ProductionVariants"][0]["ModelName"]
    account.add("unpriced", InstanceType="ml.c8g.large")
    account.add("asleep", size=0)
    warm = {"MemorySizeInMB": 2048, "MaxConcurrency": 5, "ProvisionedConcurrency": 1}
    account.add("warm", ServerlessConfig=warm)
    account.add("failed", InstanceType="ml.g6e.xlarge", InitialInstanceCount=1)
    account.endpoints["failed"] |= {"EndpointStatus": "Failed", "ProductionVariants": []}
    account.alarms = [alarm("errors", "ALARM"), alarm("latency")]

    rows = cells(run("status").out)[1:-2]

    assert [(row[0], *row[4:]) for row in rows if row[0]] == [
        ("asleep", "none now", "0", "none"),
        ("failed", "none now", "0", "none"),
        ("router", "2 ml.c6i.large", "149", "1 of 2 FIRING, notifying nobody"),
        ("unpriced", "1 ml.c8g.large", "unknown", "none"),
        ("warm", "serverless, up to 5 x 2048 MiB", "26 + requests", "none"),
    ]
    assert (rows[2][2], rows[3][1]) == ("team.gguf abababab", "fallback: acme/large dddddddd")


def test_a_stacks_outputs_give_each_endpoint_its_own_version_and_model(account, stack, listed):
    outputs = {}
    for path, name in (("Chat", "chat"), ("ChatOld", "old"), ("Moved", "moved")):
        account.add(name)
        values = {"EndpointName": name, "LogGroup": "x", "ModelData": WEIGHTS}
        values["ModelSource"] = f"acme/{name} at {'e' * 40}, SHA-256 {SHA}"
        outputs |= {f"{path}{key}1A2B3C4D": value for key, value in values.items()}
    account.models["moved"]["ModelDataUrl"] = "s3://by/hand"
    account.add("theirs", weights="s3://theirs/")
    name = stack(outputs | {"ChatLibraryVersion00FF00FF": "0.2.0", "EndpointName": "theirs"})

    found = listed()

    assert {key: (each["stack"], each["library_version"]) for key, each in found.items()} == {
        "chat": (name, "0.2.0"),
        "old": (name, None),
        "moved": (name, None),
        "router": (None, None),
    }
    assert found["chat"]["variants"][0]["models"] == [
        {"role": "model", "source": "acme/chat", "revision": "e" * 40, "sha256": SHA}
    ]
    assert found["moved"]["variants"][0]["models"][0]["source"] == "s3://by/hand"


def test_an_exported_template_is_known_by_its_outputs_without_the_right_to_read_models(
    account, stack, listed
):
    declared = json.loads(EXPORTED.read_text())["Outputs"]
    values = {
        k: o["Value"] if isinstance(o["Value"], str) else "router" for k, o in declared.items()
    }
    stack(values)
    account.denied = {"DescribeModel"}

    router = listed(status=3)["router"]

    assert (router["release"], router["instances"]) == (values["Release"], {"ml.c6i.large": 2})
    assert values["ModelSource"].startswith(router["variants"][0]["models"][0]["source"])


def test_one_endpoint_has_its_traffic_and_what_to_do_about_an_alarm(account, run):
    for period, scale in ((3600, 1), (86_400, 10)):
        sums = {"Invocations": 1000, "Invocation4XXErrors": 30, "Invocation5XXErrors": 2}
        for name, value in (sums | {"InvocationModelErrors": 37}).items():
            account.metrics[name, "Sum", period, "router", "AllTraffic"] = scale * value
        for name, value in {"Decisions": 2000 * scale, "Reviews": 250, "Fallbacks": 0}.items():
            account.metrics[name, "Sum", period, "router"] = value
    account.metrics["ModelLatency", "p95", 3600, "router", "AllTraffic"] = 4200
    account.metrics["ConcurrentRequestsPerModel", "Maximum", 86_400, "router", "AllTraffic"] = 9
    paged = {"AlarmActions": ["arn:aws:sns:us-east-1:111122223333:pager"], "ActionsEnabled": True}
    stat = {"Metric": {"Dimensions": alarm("")["Dimensions"]}, "Period": 60, "Stat": "Sum"}
    account.alarms = [
        alarm("errors", "ALARM", AlarmDescription="Run \x1b[2Jthis.", **paged),
        alarm("muted", **paged | {"ActionsEnabled": False}),
        alarm("candidate", endpoint="router/Candidate"),
        alarm("router-rollback-x", Dimensions=[], Metrics=[{"Id": "m", "MetricStat": stat}]),
        alarm("api", Dimensions=[], AlarmDescription="Run `decisions status router --region x`."),
        alarm("another", endpoint="router-2", AlarmDescription="`decisions status router-2`"),
        alarm("scale-in", "ALARM", AlarmActions=["arn:aws:autoscaling:r:1:scalingPolicy:x"]),
    ]

    shown = run("status", "router").out

    rows = {row[0]: row[1:] for row in cells(shown)}
    assert [rows[key] for key in ("Requests", "Refused (4xx)", "Failed", "Latency, p95")] == [
        ["1,000", "10,000"],
        ["30", "300"],
        ["7", "70"],
        ["4.2 ms", "-"],
    ]
    assert (rows["Review rate"], rows["Fallback's share"]) == (["12.5%", "1.2%"], ["0.0%"] * 2)
    assert (rows["Most in flight"], rows["Alarms"]) == (["-", "9"], ["1 of 5 FIRING"])
    actions = [rows[name][1] for name in ("errors", "muted", "router-rollback-x", "api")]
    assert actions == ["notifies", "nothing", "rolls back", "nothing"]
    assert "errors: Run \\x1b[2Jthis." in shown


def test_a_shadow_is_billed_and_has_its_own_figures(account, listed):
    account.add("second", environment={"SEMIF_ENDPOINT_NAME": "router/Candidate"})
    for kind in (account.endpoints, account.configs):
        [variant] = kind.pop("second")["ProductionVariants"]
        kind["router"]["ShadowProductionVariants"] = [variant | {"VariantName": "Candidate"}]
    account.metrics["Decisions", "Sum", 3600, "router/Candidate"] = 5
    account.metrics["Invocation4XXErrors", "SampleCount", 3600, "router", "Candidate"] = 4

    router = listed("router")["router"]

    hours = [each["traffic"]["last_hour"] for each in router["variants"]]
    assert [(each["requests"], each["decisions"]) for each in hours] == [(0, 0), (4, 5)]
    assert router["instances"] == {"ml.c6i.large": 3}


@pytest.mark.parametrize("files", [[], ["Dockerfile"], ["Dockerfile.engine", "Dockerfile"]])
def test_the_base_images_age_is_not_that_of_our_build(account, listed, tmp_path, files):
    folder = ROOT / "constructs/decision_cdk/artifacts/_imager"
    ours = [step for name in files for step in history_of((folder / name).read_text())]
    (tmp_path / "config").write_text(json.dumps({"history": BASE + ours}))
    [variant] = listed("router")["router"]["variants"]
    assert variant["base_image_built"] == "2026-11-05T08:00:00Z"


@pytest.mark.parametrize(
    ("operation", "lost"),
    [
        ("DescribeAlarms", "alarms"),
        ("GetMetricData", "traffic"),
        ("BatchGetImage", "base_image_built"),
        ("GetDownloadUrlForLayer", "base_image_built"),
    ],
)
def test_a_missing_permission_is_named_and_costs_only_its_part(
    account, run, listed, operation, lost
):
    account.denied = {operation}
    router = listed("router", status=3)["router"]
    parts = router | router["variants"][0]
    keys = ("alarms", "traffic", "base_image_built", "instances", "models")
    assert [key for key in keys if parts[key] is None] == [lost]
    assert operation in run("status", "router", status=3).err


def test_what_cannot_be_answered_at_all_says_why(account, run):
    account.add("theirs", weights="s3://theirs/")
    assert "us-east-1 has no endpoint named gone" in run("status", "gone", status=2).err
    assert "not deployed by this library" in run("status", "theirs", status=2).err
    assert "has no log group /aws/sagemaker/Endpoints/gone or" in run("logs", "gone", status=2).err
    assert "--since must be" in run("logs", "x", "--since", "1h", "--until", "2h", status=2).err
    account.denied = {"DescribeEndpoint"}
    assert "sagemaker:DescribeEndpoint" in run("status", status=3).err
    account.denied = {"ListEndpoints", "FilterLogEvents"}
    assert "sagemaker:ListEndpoints" in run("status", status=1).err
    assert "logs:FilterLogEvents" in run("logs", "router", status=1).err


def test_both_outlast_throttling(account, run, listed):
    account.write(GROUP, "a", int(1000 * time.time()), "here")
    account.throttled.update({"router": 8, "FilterLogEvents": 8})
    assert list(listed()) == ["router"]
    assert run("logs", "router").out.endswith("here\n")


def test_the_runtimes_own_lines_are_readable_and_its_metrics_are_left_out(account, run, capsys):
    runtime_log("engine_output", line="load_model: loading")
    runtime_log("ready", slots=4, models=["a"])
    (metrics := Metrics("router")).count(Metric.DECISIONS)
    metrics.flush()
    runtime_log("request_failed", level="warning", code="unknown_question")
    runtime_log("caller_left", seconds=60.0)
    runtime_log("failed", level="error", error="two checks failed:\n2027 forged")
    start = 1_798_761_600_000
    for at, line in enumerate(capsys.readouterr().out.splitlines()):
        account.write(GROUP, f"{'Candidate' if at % 2 else 'AllTraffic'}/i-1", start + at, line)
    account.write(GROUP, "late", start + 60_000, "at the end, which is left out")
    account.write(GROUP, "early", start - 1, "too early")
    span = ("logs", "router", "--since", "2027-01-01", "--until", "2027-01-01T00:01")

    lines = run(*span).out.splitlines()

    assert [line.removeprefix("2027-01-01T00:00:00.") for line in lines] == [
        "000Z  AllTraffic/i-1  model engine: load_model: loading",
        '001Z  Candidate/i-1  ready slots=4 models=["a"]',
        "003Z  Candidate/i-1  WARNING request_failed code=unknown_question",
        "004Z  AllTraffic/i-1  caller_left seconds=60.0",
        "005Z  Candidate/i-1  ERROR failed error=two checks failed:",
        "    2027 forged",
    ]
    failures = map(json.loads, run(*span, "--failures", "--json").out.splitlines())
    events = [each["fields"]["event"] for each in failures]
    assert events == ["request_failed", "caller_left", "failed"]


@pytest.mark.parametrize(
    ("message", "is_failure"),
    [
        ("srv  log_server_r: done request: POST /v1/chat/completions 127.0.0.1 200", False),
        ("srv  log_server_r: done request: POST /v1/chat/completions 127.0.0.1 500", True),
        ('INFO:     127.0.0.1:5000 - "POST /invocations HTTP/1.1" 422 Unprocessable', True),
        ("slot release: id 0 | task 404 | stop processing: n_tokens = 512", False),
        ("0.00.123.456 \x1b[31mE ggml_cuda_init: no device", True),
        ("torch.OutOfMemoryError: CUDA", True),
        ('{"event": "engine_output", "line": "llama_model_load: error loading"}', True),
        ('{"status": 200, "route": "/v1/models"}', False),
        ('{"status": 502, "code": "bad_gateway"}', True),
        ('{"fault": "not authorized"}', True),
        ('{"level": ["odd"], "event": 3}', False),
        ("[1, 2]", False),
    ],
)
def test_failures_are_found_in_the_lines_of_aws_containers_and_the_api(message, is_failure):
    line = log.Line(0, "stream", message)
    assert (line.is_failure, line.as_text().isprintable()) == (is_failure, True)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_no_control_character_reaches_the_terminal(account, run, flags):
    hostile, now = "a\x1b]0;title\x07\r\x08\x7f\x9b2J\u202e\ud800b", int(1000 * time.time())
    account.write("api", hostile, now, hostile)
    account.write("api", "s", now, json.dumps({"event": hostile, hostile: [hostile], "x": hostile}))
    lines = run("logs", "--group", "api", *flags).out.split("\n")
    assert (len(lines), all(map(str.isprintable, lines))) == (3, True)


def test_a_log_is_read_without_its_endpoint_and_with_the_right_to_only_one_group(account, run):
    now, component = int(1000 * time.time()), "/aws/sagemaker/InferenceComponents/gone"
    account.write(component, "s", now - 2, "first")
    account.write(component, "s", now, "third")
    account.write(plain := "/aws/sagemaker/Endpoints/gone", "s", now - 1, "second")
    assert [row[2] for row in cells(run("logs", "gone").out)] == ["first", "second", "third"]
    account.private_groups = {plain}
    assert [row[2] for row in cells(run("logs", "gone").out)] == ["first", "third"]
    assert "has no failures from" in run("logs", "gone", "--failures").err


def test_following_neither_repeats_nor_loses_a_line(account, run, monkeypatch):
    start, polls, written = time.time(), [], []

    def write(seconds_ago, stream="a"):
        written.append(f"line-{len(written)}")
        account.write(GROUP, stream, int(1000 * (now() - seconds_ago)), written[-1])

    def now():
        return start + 2 * len(polls) + 1200 * (len(polls) > 20)

    def sleep(_seconds):
        polls.append(None)
        if len(polls) == 50:
            raise KeyboardInterrupt
        if len(polls) < 30:
            write(0)
            write(0, "same millisecond")
        if len(polls) == 3:
            write(20, "a little late")
            write(300, "very late")
            write(-900, "its clock is ahead")
        if len(polls) == 20:  # the next polls fail, and twenty minutes pass
            account.throttled["FilterLogEvents"] = 25

    monkeypatch.setattr(log, "time", SimpleNamespace(time=now, sleep=sleep))
    write(60)

    shown = run("logs", "router", "--follow", status=130)

    assert sorted(row[2] for row in cells(shown.out)) == sorted(written)
    assert "Rate exceeded; trying again" in shown.err
