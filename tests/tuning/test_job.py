"""`decisions train --on`: from the synthesized stack, through boto3 and S3, to the entry point."""

import hashlib
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

import boto3
import pytest
from aws_cdk import aws_s3
from botocore.client import BaseClient

from decision_cdk import Model
from decision_cli.jobs import runner
from decision_cli.main import main
from decision_client.connections.s3 import S3Path
from decision_core.model_file import read_model_file
from decision_lab import TableOptions, Target
from decision_lab.cases.reading import read_cases
from decision_lab.evaluation.predictions import read_run
from decision_lab.local.engine import recent_engine
from decision_lab.local.llama_source import llama_source
from decision_lab.training.job.spec import JobSpec, read_spec, write_input
from decision_lab.training.settings import TrainingSettings
from tests.cdk.artifacts.recording import Call, needs
from tests.cdk.synth import new_stack
from tests.cli.stand_ins.json_services import json_services
from tests.cli.stand_ins.training import Training
from tests.support.servers import TYPED_QUESTIONS, decision
from tests.tuning.support import (
    HERE,
    QUESTION,
    STEADY,
    lora_python,
    read_records,
    tiny_qwen,
    write_tickets,
)

TIMED_OUT = {"TrainingJobStatus": "Stopped", "SecondaryStatus": "MaxRuntimeExceeded"}


def entry_point(python):
    """With no network, no home folder, and of our cache only what the image holds."""

    def container(root, variables):
        source, cache = llama_source(), root.with_name("image-cache")
        cache.mkdir(exist_ok=True)
        if not (cache / source.name).exists():
            (cache / source.name).symlink_to(source)
        environment = {
            "PATH": f"{recent_engine().parent}:/usr/bin:/bin",
            "HOME": str(root.with_name("home")),
            "DECISIONS_CACHE": str(cache),
            "HF_HUB_OFFLINE": "1",
            "SAGEMAKER_BASE_DIR": str(root),
        }
        isolated = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
        command = [python, HERE / "offline.py", python, "-m", "decision_lab.training.job"]
        result = subprocess.run(
            [*isolated, *command, "train"],
            env=environment | STEADY | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return result.returncode, result.stdout

    return container


@pytest.fixture(scope="module")
def running(setups, s3, emulator):
    """The stack's parameters and buckets, with a tiny model in the place of the staged base."""
    with closing(boto3.client("ssm", endpoint_url=emulator)) as ssm:
        for setup in setups.names:
            parameter = setups.parameter(setup)
            tags = parameter["Tags"] | {"aws:cloudformation:stack-name": "Test"}
            ssm.put_parameter(
                **{name: parameter[name] for name in ("Name", "Value", "Type")},
                Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
            )
    for key in setups.deployed.ids("AWS::S3::Bucket"):
        s3.create_bucket(Bucket=setups.deployed.resolve({"Ref": key}))
    base = S3Path.parse(json.loads(setups.parameter("Gpu")["Value"])["base_uri"])
    for file in tiny_qwen().iterdir():
        (base / file.name).write(s3, file.read_bytes())
    with json_services(service := Training(s3)) as service.url:
        yield service


@pytest.fixture
def on(running, setups, emulator, monkeypatch, tmp_path):
    """Gives the command for one of the setups. Its --out is new, so no earlier test's job fits."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator)
    for service in ("SAGEMAKER", "CLOUDWATCH_LOGS"):
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", running.url)
    monkeypatch.setattr(runner, "POLL_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    write_tickets(Path("cases.csv"))
    Path("cases.csv").write_text(
        Path("cases.csv").read_text() + f"{tmp_path.name},billing,private\n"
    )

    def command(setup, *flags):
        python = lora_python() if "--method=lora" in flags else sys.executable
        running.reset(tmp_path, setups.deployed, setups.role(setup), entry_point(python))
        place = ["--on", setups.names[setup], "--out=team.gguf"]
        return ["train", "cases.csv", *QUESTION, *place, *flags]

    return command


@pytest.fixture
def calls(s3):
    made, real = [], BaseClient._make_api_call

    def recorded(client, operation, request):
        if client is not s3:  # which is the stand-in's and the test's
            made.append(Call("", client.meta.service_model.service_name, operation, request, set()))
        return real(client, operation, request)

    with mock.patch.object(BaseClient, "_make_api_call", recorded):
        yield made


def checked_by_iam(call, deployed):
    action = f"{call.service}:{call.operation}"
    match call.request:
        case {"TrainingJobName": name, **request}:
            job = deployed.arn("sagemaker", f"training-job/{name}")
            isolated = json.dumps(request.get("EnableNetworkIsolation"))
            yield action, job, {"sagemaker:NetworkIsolation": isolated}
            if "Tags" in request:
                yield "sagemaker:AddTags", job, {}
            if role := request.get("RoleArn"):
                yield "iam:PassRole", role, {"iam:PassedToService": "sagemaker.amazonaws.com"}
        case {"ResourceId": name}:
            yield action, deployed.arn("ssm", f"parameter{name}"), {}
        case _:
            yield from needs(call, deployed)


def denied(setups, calls):
    return {
        (action, resource)
        for call in calls
        for action, resource, context in checked_by_iam(call, setups.deployed)
        if not setups.deployed.allows(setups.role("User"), action, resource, context)
    }


def deployable(printed):
    [line] = re.findall(r"^Model\.from_s3\(.*", printed, re.MULTILINE)
    return eval(line, {"Model": Model, "s3": aws_s3, "self": new_stack()})


def test_qwens_architecture_is_tuned_with_no_network(on, running, setups, s3, calls, capsys):
    command = on("Cpu", "--method=lora", "--epochs=1", "--spot", "--max-hours=2")

    assert main(command) == 0, capsys.readouterr().err

    printed, content = capsys.readouterr(), Path("team.gguf").read_bytes()
    assert denied(setups, calls) == set()
    assert re.search(r"^  Interfaces: lo$", printed.err, re.MULTILINE)
    assert printed.err.count("After 1.0 epochs: held-out loss") == 1
    assert "about 1.63 USD an hour" in printed.err
    assert "about 3.26 USD at the limit of 2 hours" in printed.err
    assert "Log loss" in printed.out
    assert "Report:" not in printed.out, "the job's own paths mean nothing here"
    model = deployable(printed.out)
    assert S3Path.parse(model.source).read(s3) == content
    assert (model.sha256, model.size_bytes) == (hashlib.sha256(content).hexdigest(), len(content))
    header = read_model_file(Path("team.gguf")).metadata
    assert (header["general.architecture"], header["general.file_type"]) == ("qwen35", 15)  # Q4_K_M
    assert not any(each.failed for each in read_run(Path("team-report/held-out/tuned")))
    [request] = running.requests.values()
    assert request["EnableNetworkIsolation"]
    assert request["StoppingCondition"]["MaxRuntimeInSeconds"] == 7200
    assert len(request["VpcConfig"]["Subnets"]) == 2
    assert request["ResourceConfig"]["VolumeKmsKeyId"] == request["OutputDataConfig"]["KmsKeyId"]
    assert request["Tags"] == [{"Key": "team", "Value": "search"}]


def test_a_classifier_is_trained_there_and_the_same_command_only_fetches(on, running, s3, capsys):
    command = on("Light", "--target-recall=billing=0.99")

    assert main(command) == 1, "so few cases cannot prove that promise"

    assert deployable(capsys.readouterr().out).is_trained
    assert read_model_file(Path("team.gguf")).classifier.encoder.revision
    assert len(read_run(Path("team-report"))) == 41
    [request] = running.requests.values()
    [channel] = request["InputDataConfig"]
    sent = S3Path.parse(channel["DataSource"]["S3DataSource"]["S3Uri"]) / "cases.jsonl"
    assert b"private" not in sent.read(s3)
    Path("team.gguf").write_text("something else")
    assert (main(command), Path("team.gguf").read_text()) == (2, "something else")
    assert main(command := [*command, "--overwrite"]) == 1
    assert len(running.requests) == 1
    assert read_model_file(Path("team.gguf")).classifier

    S3Path.parse(deployable(capsys.readouterr().out).source).write(s3, b"GGUF")
    Path("team.gguf").write_text("mine")
    assert main(command) == 1
    assert "but the job wrote" in capsys.readouterr().err
    assert Path("team.gguf").read_text() == "mine"


def test_a_jobs_model_whose_promise_fails_does_not_replace_a_good_one(on):
    assert main(command := on("Light")) == 0
    good = Path("team.gguf").read_bytes()

    assert main([*command, "--target-recall=billing=0.99"]) == 1

    assert Path("team.gguf").read_bytes() == good
    assert read_model_file(Path("team.new.gguf")).classifier
    assert Path("team.new-report/predictions.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_job_that_cannot_use_its_gpu_fails_at_once_and_says_why(on, running, capsys):
    command, start = on("Gpu", "--method=lora"), running.container
    running.container = lambda root, given: start(root, given | {"CUDA_VISIBLE_DEVICES": ""})

    assert main(command) == 1

    assert (
        "failed: AlgorithmError: PyTorch cannot use this instance's GPU" in capsys.readouterr().err
    )
    assert not Path("team.gguf").exists()


def test_after_its_time_limit_the_next_job_has_the_same_checkpoints(on, running, capsys):
    command = on("Gpu", "--method=lora")
    running.ending = TIMED_OUT

    assert [main(command), main([*command, "--max-hours=12", "--spot"])] == [1, 1]
    assert main([*command, "--epochs=1"]) == 1

    first, second, other = running.requests.values()
    assert "Likely cause: it reached --max-hours" in capsys.readouterr().err
    assert second["TrainingJobName"] == first["TrainingJobName"].removesuffix("1") + "2"
    assert first["CheckpointConfig"] == second["CheckpointConfig"] != other["CheckpointConfig"]


def test_a_time_limit_over_the_accounts_quota_names_that_quota(on, running, capsys):
    command = [*on("Gpu", "--method=lora"), "--max-hours=121"]
    running.ending = TIMED_OUT

    assert main(command) == 2
    refusal = capsys.readouterr().err
    assert "'Longest run time for a training job' to be 435,600 seconds" in refusal
    assert "training job usage" not in refusal

    running.longest_seconds = 435_600
    assert (main(command), len(running.jobs)) == (1, 1)


def test_leaving_keeps_the_job_and_stop_ends_it(on, running, setups, calls, capsys):
    command = on("Gpu", "--method=lora")
    assert main([*command, "--stop"]) == 2
    with mock.patch.object(runner, "say", side_effect=KeyboardInterrupt):
        assert main(command) == 130
    [job] = running.jobs.values()
    assert job["TrainingJobStatus"] == "InProgress"
    job["SecondaryStatus"] = "Starting"

    assert main([*command, "--stop"]) == 0

    assert job["TrainingJobStatus"] == "Stopping"
    assert "add --stop to end it" in capsys.readouterr().err
    assert denied(setups, calls) == set()


def test_without_the_right_to_read_the_log_it_still_waits(on, running, capsys):
    command = on("Gpu", "--method=lora")
    running.ending, running.denied = TIMED_OUT, {"FilterLogEvents"}

    assert main(command) == 1
    assert capsys.readouterr().err.count("so only the job's status is shown") == 1


@pytest.mark.parametrize(
    ("setup", "flags", "message"),
    [
        ("Gpu", ["--method=lora", "--spot"], "'ml.g6e.xlarge for spot training job usage'"),
        ("Gpu", ["--method=lora", "--base=smollm2-135m"], "holds qwen3.5-4b, not smollm2-135m"),
        ("Gpu", ["--method=lora", "--limit=5"], "tuning needs 10 or more"),
        ("Gpu", ["--on=nowhere"], "there is no DecisionTraining nowhere in us-east-1"),
        ("Light", ["--method=lora"], "has base=None, so it trains only classifiers"),
        ("Light", ["--target-recall=biling=0.9"], "biling"),
    ],
)
def test_what_cannot_work_starts_no_job(on, running, setup, flags, message, capsys):
    command = on(setup, *flags)
    running.quota = 0

    assert main(command) == 2
    assert message in capsys.readouterr().err
    assert running.jobs == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 1}, "the job's image is of another release"),
        (
            {"settings": {"target": None, "from_the_future": 1}},
            "'from_the_future': the job's image",
        ),
    ],
)
def test_an_image_of_another_release_says_so(tmp_path, change, message):
    (given := tmp_path / "ml/input/data/input").mkdir(parents=True)
    write_input(given, JobSpec(model="m.gguf", settings=TrainingSettings()), [])
    file = given / "order.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))

    status, _ = entry_point(sys.executable)(tmp_path / "ml", {})

    assert status == 1
    assert message in (tmp_path / "ml/output/failure").read_text()


@pytest.mark.parametrize(
    "settings",
    [
        TrainingSettings(encoder="english", target=Target(recall={"a=b": 0.9}, confidence=0.8)),
        TrainingSettings(method="lora", epochs=2, learning_rate=1e-5, quantize="F32"),
    ],
)
def test_the_job_gets_the_very_settings(tmp_path, settings):
    spec = JobSpec(model="m.gguf", settings=settings, field_type={"zip": "text"}, hide_cases=True)
    write_input(tmp_path, spec, [])
    assert read_spec(tmp_path) == spec


def test_the_job_reads_the_very_cases_that_were_read_here(tmp_path):
    expected = {"team": "pay", "urgency": 2, "angry": False}
    records = [
        {
            "state": {"n": "遅\u2028い"},
            "questions": TYPED_QUESTIONS,
            "expected": expected,
            "group": 7,
        },
        decision() | {"expected": "o1", "family": "late", "picked": "flagged"},
    ]
    options = TableOptions(group_column="note")
    table = read_cases(write_tickets(tmp_path / "t.csv"), "Which team?", options)
    cases = [*read_records(tmp_path, records), *table.cases]

    write_input(tmp_path, JobSpec(model="m.gguf", settings=TrainingSettings()), cases)

    def essence(case):
        labels = [(x.key, x.question, list(x.options), x.expected) for x in case.labels]
        return case.id, case.request, labels, case.group, case.family, case.picked

    sent = read_cases(tmp_path / "cases.jsonl", None).cases
    assert list(map(essence, sent)) == list(map(essence, cases))
