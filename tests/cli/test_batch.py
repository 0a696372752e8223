"""`decisions batch`, through the real boto3, S3 and runtime."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from decision_cli.batch import workspace
from decision_cli.jobs import batch_model, runner
from decision_cli.main import main
from decision_client.connections.s3 import S3Path
from decision_lab.files.lock import sole_writer
from tests.cli.stand_ins.json_services import json_services
from tests.cli.stand_ins.transform import Transform
from tests.support.servers import TYPED_QUESTIONS, Caller, decision, words

TAGS = {"decisions:instance-type": "ml.c6i.8xlarge", "decisions:data": "s3://data/batch/"}
START = ["batch", "in.jsonl", "--model", "scorer", "--out", "out.jsonl"]
DECISIONS = [decision(words(3, seed), id=f"d{seed}") for seed in range(5)]
TEXT = "".join(json.dumps(row) + "\n" for row in DECISIONS)


@pytest.fixture(scope="module")
def running(s3, gateway):
    with json_services(service := Transform(s3, gateway)) as service.url:
        yield service


@pytest.fixture
def service(running, emulator, monkeypatch, tmp_path):
    running.reset()
    running.models["scorer"] = TAGS
    monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", emulator)
    monkeypatch.setattr(runner, "POLL_SECONDS", 0)
    monkeypatch.setattr(workspace, "PART_LINES", 2)
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_text(TEXT)
    return running


def rows(name="out.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def outcomes():
    return [row.get("code") or row["result"]["id"] for row in rows()]


def test_each_line_gets_the_answer_that_an_endpoint_gives(service, gateway, capsys):
    assert main(START) == 0
    for number, (row, asked) in enumerate(zip(rows(), DECISIONS, strict=True), 1):
        assert (row["file"], row["line"], row["id"]) == ("in.jsonl", number, asked["id"])
        expected = Caller(gateway).decide(asked)["probabilities"]
        assert row["result"]["probabilities"] == pytest.approx(expected, abs=1e-4)
    printed = capsys.readouterr()
    assert printed.out == "5 lines: 5 results and 0 errors, in out.jsonl\n"
    assert re.findall(r"\w+: \d of 5", printed.err) == [
        "InProgress: 2 of 5",
        "InProgress: 4 of 5",
        "Completed: 5 of 5",
    ]


def test_a_line_may_be_a_ranking_and_keeps_its_id(service, gateway):
    asked = {"query": "late parcel", "documents": [words(3, seed) for seed in range(3)]}
    lines = [asked | {"id": "first"}, asked | {"id": 2, "top_n": 1}, {"id": 3, "documents": ["a"]}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert main(START) == 3
    whole, best, refused = rows()
    assert [row["id"] for row in rows()] == ["first", 2, 3]
    expected = [pytest.approx(each, abs=1e-4) for each in Caller(gateway).ok(asked)["results"]]
    assert (whole["results"], best["results"]) == (expected, expected[:1])
    assert (refused["code"], "query" in refused["error"]) == ("invalid_request", True)


def test_no_bad_line_costs_another_its_result(service, capsys):
    lines = [
        json.dumps(DECISIONS[0]),
        "",
        '{"id": "cut\x1b[2J',
        json.dumps({"id": "huge", "state": "x" * 7_000_000}),
        json.dumps({"id": "large", "state": "x" * 1_000_000}),
        '{"id": "twice", "state": 1, "state": 2}',
        json.dumps({"id": 7, "state": "Late.", "questions": TYPED_QUESTIONS}),
        json.dumps(DECISIONS[1]),
        "[]",
    ]
    Path("in.jsonl").write_bytes("\r\n".join(lines).encode("utf-16"))
    assert main(START) == 3
    assert [(row["line"], row.get("id"), row.get("code")) for row in rows()] == [
        (1, "d0", None),
        (3, None, "invalid_request"),
        (4, None, "body_too_large"),
        (5, "large", "body_too_large"),
        (6, "twice", "invalid_request"),
        (7, 7, None),
        (8, "d1", None),
        (9, None, "invalid_request"),
    ]
    assert set(rows()[5]["answers"]) == set(TYPED_QUESTIONS)
    assert (
        "3 invalid_request, first at in.jsonl:3: the line is not valid JSON"
        in capsys.readouterr().out
    )


def test_files_and_folders_here_and_in_s3_keep_their_order(service, s3):
    lines = [json.dumps(row).encode() for row in DECISIONS]
    stored = {
        "day/b #1.jsonl.gz": gzip.compress(lines[1]),
        "day/a/in.jsonl": lines[0],
        "day/a/": b"",
        "day/empty.jsonl": b"",
        "day/_metadata": b"PAR1",
        "day-2.jsonl": lines[2],
        "day-2.jsonl.bak": lines[2],
    }
    for key, content in stored.items():
        S3Path("data", key).write(s3, content)
    Path("here").mkdir()
    Path("here/in.jsonl").write_bytes(lines[3])
    Path("here/.DS_Store").write_bytes(b"\0")
    inputs = ["s3://data/day", "s3://data/day-2.jsonl", "here", "./here/in.jsonl"]
    assert main(["batch", *inputs, "--model=scorer", "--out=s3://data/all.jsonl"]) == 0
    written = map(json.loads, S3Path("data", "all.jsonl").read(s3).splitlines())
    assert [(row["file"], row["result"]["id"]) for row in written] == [
        ("s3://data/day/a/in.jsonl", "d0"),
        ("s3://data/day/b #1.jsonl.gz", "d1"),
        ("s3://data/day-2.jsonl", "d2"),
        ("here/in.jsonl", "d3"),
    ]


def test_a_failed_job_is_explained_and_resumed_without_scoring_a_line_twice(service, capsys):
    service.failure = lambda file: "1" in file and "AlgorithmError: failed to respond to ping"
    service.log = ['{"level": "error", "error": "out of memory\x1b[2J"}']
    assert main(START) == 1
    assert outcomes() == ["d0", "d1", *["not_scored"] * 3]
    error = capsys.readouterr().err
    assert "failed to respond to ping\nLikely cause: the model did not start" in error
    assert r"out of memory\x1b[2J" in error
    service.failure = lambda _file: None
    Path("in.jsonl").unlink()
    assert main(shlex.split(error.partition("3 lines left: decisions ")[2])) == 0
    assert outcomes() == ["d0", "d1", "d2", "d3", "d4"]
    assert len(service.records) == 5
    assert main(["batch", "--job", next(iter(service.jobs)), "--resume"]) == 0
    assert len(service.jobs) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda answers: answers[1:], "has 1 lines for 2"),
        (lambda answers: answers[::-1], "in another order"),
        (lambda answers: [answers[0], b'{"cut'], "not JSON Lines"),
    ],
)
def test_output_that_does_not_match_is_never_given_to_the_wrong_line(service, change, message):
    service.tamper = lambda file, answers: change(answers) if "1" in file else answers
    assert main(START) == 1
    assert outcomes() == ["d0", "d1", "not_scored", "not_scored", "d4"]
    assert message in rows()[2]["error"]


def test_a_job_is_collected_later_with_only_its_name(service, capsys):
    assert main(["batch", "in.jsonl", "--model=scorer", "--no-wait"]) == 0
    name = capsys.readouterr().out.strip()
    Path("in.jsonl").unlink()
    assert main(["batch", "--job", name]) == 0
    assert [row["result"]["id"] for row in rows(f"{name}.jsonl")] == ["d0", "d1", "d2", "d3", "d4"]


def test_ctrl_c_leaves_the_job_and_stop_keeps_what_it_scored(service, monkeypatch, capsys):
    def interrupt(_seconds):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(runner, "time", type("Clock", (), {"sleep": interrupt, "monotonic": int}))
        assert main(START) == 130
    [command] = re.findall(r"Return to it with `decisions (.*)`", capsys.readouterr().err)
    assert main([*shlex.split(command), "--stop"]) == 1
    assert outcomes() == ["d0", "d1", "d2", "d3", "not_scored"]
    assert "was stopped" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("instance_type", "extra"),
    [
        ("ml.c6i.8xlarge", {"VolumeKmsKeyId": "alias/ours"}),
        ("ml.g6e.xlarge", {"TransformAmiVersion": "al2-ami-sagemaker-batch-gpu-580"}),
    ],
)
def test_the_job_follows_the_model_and_has_no_idle_instance(service, instance_type, extra):
    own = {"decisions:instance-type": instance_type, "decisions:kms-key": "alias/ours"}
    service.models["scorer"] = TAGS | own | {"team": "care", "aws:cloudformation:stack-name": "s"}
    service.quota = 5
    assert main([*START, "--instances=20", "--no-wait"]) == 0
    [job] = service.jobs.values()
    assert job["TransformResources"] == {"InstanceType": instance_type, "InstanceCount": 5, **extra}
    assert job["TransformOutput"]["KmsKeyId"] == "alias/ours"
    assert job["MaxPayloadInMB"] == 1
    assert job["Tags"] == [{"Key": "team", "Value": "care"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "in.jsonl --model scorer --instance-type ml.c7g.2xlarge",
            "does not offer 'ml.c7g.2xlarge'",
        ),
        ("in.jsonl --model scorer --instance-type ml.g5.xlarge", "image is for a CPU"),
        ("in.jsonl --model scorer --instances 0", "from 1 to 100"),
        ("in.jsonl --model scorer --instances 5", "ml.c6i.8xlarge for transform job usage"),
        ("in.jsonl --model scorer --out ./in.jsonl", "one of the inputs"),
        ("in.jsonl --model scorer --out s3://data", "is a folder"),
        ("in.jsonl --model scorer --out in.jsonl/out", "cannot write"),
        ("in.jsonl --model absent", "Could not find model"),
        ("in.jsonl --model hosted", "not a DecisionBatch's"),
        ("in.jsonl table.csv --model scorer", "table.csv is not JSON Lines"),
        ("blank.jsonl --model scorer", "the input is empty"),
        ("absent.jsonl --model scorer", "no file at or under absent.jsonl"),
        ("s3://data/absent --model scorer", "no file at or under s3://data/absent"),
        ("in.jsonl", "and a --model"),
        ("--resume", "need a --job"),
        ("--job absent", "Could not find requested job"),
    ],
)
def test_a_mistake_starts_no_job(service, capsys, arguments, message):
    service.models["hosted"] = {}
    Path("table.csv").write_text("id,state\n")
    Path("blank.jsonl").write_text("\n\n")
    assert main(["batch", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not service.jobs


def test_the_construct_and_the_command_agree_on_their_names():
    from decision_cdk import batch as construct

    tags = construct._INSTANCE_TYPE_TAG, construct._DATA_TAG, construct._KEY_TAG
    assert tags == (batch_model.INSTANCE_TYPE_TAG, batch_model.DATA_TAG, batch_model.KEY_TAG)


TABLE = "Export\nid;text\n007;Late again.\n\n008;\n009;Charged twice.\n010;Thank you.\n"


@pytest.fixture
def asking(service, question_file):
    Path("in.csv").write_text(TABLE)
    return ["in.csv", "--questions=q.json", "--orders=2"]


def test_a_table_comes_back_as_from_predict_even_on_another_machine(asking, gateway, capsys):
    assert main(["predict", *asking, f"--url={gateway}", "--out=expected.jsonl"]) == 0
    assert main(["batch", *asking, "--model=scorer", "--no-wait"]) == 0
    job = capsys.readouterr().out.split()[-1]
    assert main(["batch", f"--job={job}", "--out=in.csv"]) == 2
    Path("in.csv").unlink()
    Path("q.json").unlink()
    assert main(["batch", f"--job={job}", "--out=out.jsonl"]) == 0
    assert rows() == [pytest.approx(row, abs=1e-3) for row in rows("expected.jsonl")]
    assert main(["batch", f"--job={job}"]) == 0
    assert Path(f"{job}.csv").read_text("utf-8-sig").startswith("Export\nid;text;")


def test_the_rows_that_a_job_left_are_marked_and_resumed(asking, service, capsys):
    service.failure = lambda file: "1" in file and "AlgorithmError"
    assert main(["batch", *asking, "--model=scorer", "--out=out.jsonl"]) == 1
    assert [(row.get("error") or "")[:5] for row in rows()] == ["", "", "empty", "", "not_s"]
    service.failure = lambda file: None
    resume = capsys.readouterr().err.rpartition("left: decisions ")[2]
    assert main(shlex.split(resume)) == 0
    assert rows()[-1]["error"] is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--out=out.txt"], "must end in"), (["--text-column=body"], "'body'"), (["in.jsonl"], "one")],
)
def test_a_slip_with_a_table_starts_no_job(asking, capsys, flags, message):
    assert main(["batch", *flags, *asking, "--model=scorer"]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "Started" not in error


def test_a_second_run_for_one_output_starts_no_job(service, capsys):
    with sole_writer(Path("out.jsonl")):
        assert main(START) == 2
    assert capsys.readouterr().err.startswith("decisions batch: another run is writing")


@pytest.mark.parametrize("out", ["out.jsonl", "s3://data/reviewed.jsonl"])
def test_results_are_refreshed_until_someone_edits_them(service, s3, capsys, out):
    assert [main([*START, f"--out={out}"]) for _ in range(2)] == [0, 0]
    if out == "out.jsonl":
        assert Path(out).stat().st_mode & 0o777 == 0o600
        Path(out).write_bytes(b"my labels")
    else:
        S3Path.parse(out).write(s3, b"my labels")
    capsys.readouterr()

    def content():
        return Path(out).read_bytes() if out == "out.jsonl" else S3Path.parse(out).read(s3)

    assert (main([*START, f"--out={out}"]), content()) == (2, b"my labels")
    error = capsys.readouterr().err
    assert ("--overwrite" in error, "Started" in error) == (True, False)
    assert (main([*START, f"--out={out}", "--overwrite"]), content().count(b"\n")) == (0, 5)


def test_a_role_that_may_only_write_replaces_no_object(service, s3, monkeypatch, capsys):
    out = "s3://data/write-only.jsonl"

    def call(client, operation, parameters, real=BaseClient._make_api_call):
        if operation == "HeadObject" and parameters["Key"] == S3Path.parse(out).key:
            refusal = {"Error": {"Code": "403"}, "ResponseMetadata": {"HTTPStatusCode": 403}}
            raise ClientError(refusal, operation)
        return real(client, operation, parameters)

    monkeypatch.setattr(BaseClient, "_make_api_call", call)
    assert main([*START, f"--out={out}"]) == 0
    S3Path.parse(out).write(s3, b"my labels")

    assert (main([*START, f"--out={out}"]), S3Path.parse(out).read(s3)) == (2, b"my labels")
    assert "--overwrite" in capsys.readouterr().err
