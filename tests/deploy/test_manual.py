"""The code in the README and the getting-started walk runs as it is written, on the emulator.

Only the model differs: a small one stands in for each default.
"""

import json
import random
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from itertools import pairwise

import pytest
from aws_cdk import aws_iam as iam

from decision_client import DecisionClient, load_questions
from tests.cdk.synth import ENDPOINT, FEATURE_FLAGS, ROOT, Synthesized, new_stack
from tests.cli.stand_ins.json_services import json_services
from tests.cli.stand_ins.quotas import QuotasAndEndpoints
from tests.deploy.account import deployed_state, inventory, log_groups, outputs
from tests.support.trained_models import tickets, write_table
from tools.hybrid_model import hybrid_model

WALK_URL = "http://127.0.0.1:8080"
QUOTAS = {
    "ml.c6i.8xlarge for endpoint usage": 4,
    "Concurrently running builds for Linux/Small environment": 1,
    "Concurrently running builds for Linux/Medium environment": 1,
}


class Edit(tuple):
    """The lines of a diff of cdk.json."""


def blocks(page, section=""):
    """Each Python block, each JSON block, each diff, and each command of a shell block."""
    text = (ROOT / page).read_text()
    for language, code in re.findall(
        r"^```(\w+)\n(.*?)^```", text[text.index(section) :], re.M | re.S
    ):
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from (shlex.split(line, comments=True) for line in lines)
        elif language == "diff":
            yield Edit(code.splitlines())
        else:
            yield json.loads(code) if language == "json" else code


class Reader:
    """Does what a page says, in a folder that stands for a clone."""

    def __init__(self, folder, environment, context):
        self.folder, self.environment, self.url = folder, environment, WALK_URL
        self.model, self.running = hybrid_model(quantize=True), ExitStack()
        for name in (".venv", "node_modules", "app.py", "stacks", "tools"):
            (folder / name).symlink_to(ROOT / name)
        self.context = context
        self.start_over()

    def start_over(self, **context):
        settings = json.loads((ROOT / "cdk.json").read_text())
        settings["context"] = self.context | context | FEATURE_FLAGS
        text = json.dumps(settings | {"requireApproval": "never"}, indent=2)
        (self.folder / "cdk.json").write_text(text)

    def edit(self, diff):
        """As a person would, line by line."""
        lines = (self.folder / "cdk.json").read_text().splitlines()
        for sign, line in ((each[0], each[1:]) for each in diff):
            if '"model":' in line:  # takes the place of the small model
                lines = [each for each in lines if not re.search('"model(_|": "hf:)', each)]
            if sign == "-":
                lines.remove(line)
            elif sign == "+":
                lines.insert(lines.index('  "context": {') + 1, line)
        (self.folder / "cdk.json").write_text("\n".join(lines))

    def follow(self, step):
        match step:
            case Edit():
                return self.edit(step)
            case dict():
                return (self.folder / "questions.json").write_text(json.dumps(step))
            case str():
                return self.run([".venv/bin/python", "-c", step])
            case ["make", "demo"]:  # `make test-all` has installed what these need
                return self.run([".venv/bin/python", "-m", "tools.demo", f"--model={self.model}"])
            case ["make", target]:
                return self.run(["make", "--dry-run", "--directory", ROOT, target])
            case [_, "local"]:
                return self.start([*step, "--port=0", f"--model={self.model}"])
            case [_, "doctor"]:
                return self.check_quotas(step)
            case ["npx", "cdk", "destroy"]:
                return self.run([*step, "--force"])
        return self.run([word.replace(WALK_URL, self.url) for word in step])

    def check_quotas(self, command):
        account = QuotasAndEndpoints()
        account.applied = QUOTAS
        with json_services(account) as url:
            return self.run(
                command, AWS_ENDPOINT_URL_SAGEMAKER=url, AWS_ENDPOINT_URL_SERVICE_QUOTAS=url
            )

    def run(self, command, status=0, **variables):
        """Returns the command's output, and its messages too if it is to fail."""
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout + (result.stderr if status else "")

    def start(self, command):
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.running.enter_context(process)
        self.running.callback(process.terminate)
        self.url = next(
            found[0] for line in process.stdout if (found := re.search(r"http\S+", line))
        )
        return self.url


@pytest.fixture
def reader(tmp_path, cloud, real_containers, shell_environment, real_model):
    before = inventory(cloud)
    context = real_model() | {"bake_minutes": 0}
    reader = Reader(tmp_path, shell_environment | {"npm_config_offline": "true"}, context)
    with reader.running:
        yield reader
    assert inventory(cloud) == before


def test_the_walk(reader):
    shown = [(step, reader.follow(step)) for step in blocks("docs/getting-started.md")]

    answers = [text for step, text in shown if "invoke" in step and "App()" not in step]
    answers += [text for step, text in shown if "client.decide(" in step]
    assert len(answers) == 3
    assert all("billing" in text and "shipping" in text for text in answers)


def write_tickets(reader, cloud):
    """The small model knows nothing, so the tickets that it ranks at either end get the labels."""
    texts = [f"Ticket {number} is about order {number * 7919}." for number in range(300)]
    team = load_questions(reader.folder / "questions.json")["team"]
    with DecisionClient("my-endpoint", endpoint_url=cloud.stand_ins_url) as client:
        leanings = [answer.probabilities["billing"] for answer in client.decide_many(texts, team)]
    ranked = [text for _, text in sorted(zip(leanings, texts, strict=True))]
    labelled = {"shipping": ranked[:80], "billing": ranked[-80:]}
    rows = [{"text": text, "label": label} for label, some in labelled.items() for text in some]
    write_table(reader.folder / "tickets.csv", rows)


def write_learnable_tickets(folder, closing=" Regards, Sam", label=lambda ticket: ticket["team"]):
    """A classifier can keep no promise about the labels of a model that knows nothing."""
    rows = [
        {"text": each["text"] + ending, "label": label(each)}
        for each in tickets()
        for ending in ("", closing)
        if each["team"] != "account"
    ]
    write_table(folder / "tickets.csv", rows)


def is_deploy(step):
    return isinstance(step, list) and step[:3] == ["npx", "cdk", "deploy"]


def set_up(cloud, stack):
    """What the README's deploys have set up so far."""
    shown = outputs(cloud, stack)
    environment = cloud.endpoints.container_of("my-endpoint")["Environment"]
    found = {
        "name": shown["EndpointName"],
        "model": shown["ModelSource"],
        "calibration": environment.get("SEMIF_CALIBRATION"),
        "candidate": shown.get("CandidateTraffic"),
        "url": shown.get("ApiUrl"),
    }
    if prefix := shown.get("ApiKeySecrets"):
        secret = cloud.client("secretsmanager").get_secret_value(SecretId=f"{prefix}default")
        found["key"] = secret["SecretString"]
    return {name: value for name, value in found.items() if value}


def changes(states):
    return [
        sorted(name for name in old | new if old.get(name) != new.get(name))
        for old, new in pairwise([{}, *states])
    ]


#: Each deploy changes what its paragraph is about, and nothing else.
CHANGES = [
    ["model", "name"],
    ["key", "url"],
    ["calibration"],
    ["candidate"],
    ["calibration", "candidate", "model"],
    ["model"],
]


def forget_bucket(cloud, uri):
    """The reader's own bucket stays, and so does a candidate's until its objects expire."""
    s3, bucket = cloud.client("s3"), uri.split("/")[2]
    for each in s3.list_objects_v2(Bucket=bucket).get("Contents", []):
        s3.delete_object(Bucket=bucket, Key=each["Key"])
    s3.delete_bucket(Bucket=bucket)


def retrain_and_revert(reader, cloud, steps):
    """After the README's last deploy: a bad model is stopped, and a good one is taken back."""
    call, train, publish = (
        next(step for step in steps if word in step)
        for word in ("client.decide(", "train", "publish")
    )
    plan, deploy = [".venv/bin/decisions", "plan"], ["npx", "cdk", "deploy"]
    ask, git = call + "print(answer.probabilities)", ["git", "-c", "user.name=Sam"]
    git += ["-c", "user.email=sam@example.com", "-c", "commit.gpgsign=false"]
    first, earlier = reader.follow(ask), deployed_state(cloud, "DecisionCpu")
    reader.run([*git, "init"])
    reader.run([*git, "add", "cdk.json", "questions.json", "team.model.json"])
    reader.run([*git, "commit", "--message=Deploy the first model"])
    (reader.folder / "team.gguf").unlink()

    coin = random.Random(0)
    write_learnable_tickets(reader.folder, label=lambda _: coin.choice(["billing", "shipping"]))
    reader.run([*train, "--overwrite"], status=1)  # it cannot prove the promise, and says so
    reader.run(publish)
    shown = reader.run([*plan, "-c", "min_accuracy=none"], status=1)
    assert "[stop] DecisionCpu/Endpoint: `team` falls, from accuracy 100.0%" in shown
    assert "min_accuracy (0.9)" in reader.run(deploy, status=1)
    assert deployed_state(cloud, "DecisionCpu") == earlier

    (reader.folder / "team.gguf").unlink()
    write_learnable_tickets(reader.folder, closing=" Yours, Kim")
    reader.run([*train, "--overwrite"])
    reader.run(publish)
    reader.run([*git, "commit", "--all", "--message=Retrain"])
    assert "a new fleet starts" in reader.run(plan)
    reader.run(deploy)
    assert reader.follow(ask) != first

    (reader.folder / "team.gguf").unlink()
    shutil.rmtree(reader.folder / "cdk.out")  # which has a copy from before it was published
    reader.run([*git, "revert", "--no-edit", "HEAD"])
    reader.run(deploy)
    assert outputs(cloud, "DecisionCpu")["ModelSource"] == earlier["outputs"]["ModelSource"]
    assert reader.follow(ask) == first
    assert "billing" in first.splitlines()[0]

    # The same commands on a GPU start from the file again.
    [weights] = cloud.files_at(earlier["outputs"]["ModelSource"].partition(",")[0]).values()
    (reader.folder / "team.gguf").write_bytes(weights)


def follow_on_a_cpu(reader, cloud, steps):
    (reader.folder / "inbox.csv").write_text("text\nWhere is my parcel?\n")
    [call] = (step for step in steps if "client.decide(" in step)
    [predict] = (step for step in steps if "predict" in step)
    states, shown_by = [], []

    for step in steps:
        if "evaluate" in step:
            write_tickets(reader, cloud)
        if "train" in step:
            write_learnable_tickets(reader.folder)
        if step == steps[-1]:
            retrain_and_revert(reader, cloud, steps)
        shown = reader.follow(step)
        if "train" in step:
            assert shown.splitlines()[-1].endswith("decisions publish team.gguf s3://BUCKET/models")
        if "plan" in step:
            assert shown.startswith("Found no reason to stop.")
        if "status" in step:
            assert re.search(r"my-endpoint +InService +s3://my-bucket/models/\.{3}/team", shown)
        if "logs" in step:
            assert " ready " not in shown
            assert " ready " in reader.follow(step[:-1])
        if step == call:
            assert shown.startswith("a person")
        if step == predict:
            assert "No promise backs" in shown
        if not is_deploy(step):
            continue
        states.append(set_up(cloud, "DecisionCpu"))
        shown_by.append(outputs(cloud, "DecisionCpu"))
        if changes(states)[-1] == ["calibration"]:
            facts = "print(answer.calibrated, answer.actionable, answer.top)"
            queue, shown = reader.follow(call + facts).splitlines()
            calibrated, actionable, top = shown.split()
            assert calibrated == "True"
            assert queue == (top if actionable == "True" else f"a person (perhaps {top})")
            assert "No promise backs" not in reader.follow(predict)
        if "team.gguf" in states[-1]["model"]:
            assert reader.follow(call + "print(*answer.promises)").endswith("\naccuracy\n")
            assert shown_by[-1]["HourlyCost"].startswith("0.10 ")

    assert changes(states) == CHANGES
    assert (reader.folder / "runs/team/report.html").is_file()
    assert not cloud.endpoints.items
    forget_bucket(cloud, shown_by[3]["Captures"])


def follow_on_a_gpu(reader, cloud, steps, forget_kept):
    """The deploys alone, with the files from the CPU's run, and then the move to a release."""
    assert '`"stacks": "DecisionGpu",`' in (ROOT / "README.md").read_text()
    reader.start_over(stacks="DecisionGpu")
    deploys = [step for step in steps if isinstance(step, Edit) or is_deploy(step)]
    states, shown_by = [], []

    for step in [*deploys, *blocks("docs/updating.md", "### Moving an endpoint")]:
        if isinstance(step, list):
            step = [word.replace("DecisionCpu", "DecisionGpu") for word in step]
        reader.follow(step)
        if is_deploy(step):
            states.append(set_up(cloud, "DecisionGpu"))
            shown_by.append(outputs(cloud, "DecisionGpu"))
    assert changes(states) == [*CHANGES, [], []]
    assert "Release" in shown_by[-1]
    assert cloud.endpoints.variant_of("my-endpoint")["InstanceType"] == "ml.g6e.xlarge"
    reader.follow(steps[-1])

    assert not cloud.endpoints.items
    assert log_groups(cloud)[shown_by[-1]["LogGroup"]] == 30
    cloud.client("logs").delete_log_group(logGroupName=shown_by[-1]["LogGroup"])
    forget_bucket(cloud, shown_by[3]["Captures"])
    forget_kept(shown_by[-1])


def test_the_readme_in_its_own_order(reader, cloud, forget_kept, monkeypatch):
    construct, *steps = blocks("README.md")
    stack = new_stack()
    exec(construct, {"self": stack, "handler": iam.User(stack, "Handler")})
    assert len(Synthesized(stack).ids(ENDPOINT)) == 1
    assert steps[-1] == ["npx", "cdk", "destroy"]

    cloud.client("s3").create_bucket(Bucket="my-bucket")
    follow_on_a_cpu(reader, cloud, steps)
    monkeypatch.setattr(cloud.containers, "real", False)  # this machine need not have a GPU
    follow_on_a_gpu(reader, cloud, steps, forget_kept)
    forget_bucket(cloud, "s3://my-bucket")
