"""The code in the README and the getting-started walk runs as it is written, on the emulator.

Only the model differs: a small one stands in for each default.
"""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack

import pytest
from aws_cdk import aws_iam as iam

from decision_client import DecisionClient, load_questions
from tests.cdk.synth import ENDPOINT, ROOT, Synthesized, new_stack
from tests.cli.stand_ins.json_services import json_services
from tests.cli.stand_ins.quotas import QuotasAndEndpoints
from tests.deploy.account import inventory
from tests.support.trained_models import write_table
from tools.hybrid_model import hybrid_model

WALK_URL = "http://127.0.0.1:8080"
QUOTAS = {
    "ml.c6i.8xlarge for endpoint usage": 4,
    "Concurrently running builds for Linux/Small environment": 1,
    "Concurrently running builds for Linux/Medium environment": 1,
}


def blocks(page):
    """Each Python block, each JSON block, and each command of a shell block."""
    for language, code in re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S
    ):
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from (shlex.split(line, comments=True) for line in lines)
        else:
            yield json.loads(code) if language == "json" else code


class Reader:
    """Does what a page says, in a folder that stands for a clone."""

    def __init__(self, folder, environment, context):
        self.folder, self.environment, self.url = folder, environment, WALK_URL
        self.model, self.running = hybrid_model(quantize=True), ExitStack()
        for name in (".venv", "node_modules", "app.py", "stacks", "tools"):
            (folder / name).symlink_to(ROOT / name)
        settings = json.loads((ROOT / "cdk.json").read_text())
        settings["context"] |= context
        (folder / "cdk.json").write_text(json.dumps(settings | {"requireApproval": "never"}))

    def forget(self, *keys):
        settings = json.loads((self.folder / "cdk.json").read_text())
        settings["context"] = {k: v for k, v in settings["context"].items() if k not in keys}
        (self.folder / "cdk.json").write_text(json.dumps(settings))

    def follow(self, step):
        match step:
            case dict():
                return (self.folder / "questions.json").write_text(json.dumps(step))
            case str():
                return self.run([".venv/bin/python", "-c", step])
            case ["make", "demo"]:  # `make test` has installed what these need
                return self.run([".venv/bin/python", "-m", "tools.demo", f"--model={self.model}"])
            case ["make", target]:
                return self.run(["make", "--dry-run", "--directory", ROOT, target])
            case [_, "local"]:
                return self.start([*step, "--port=0", f"--model={self.model}"])
            case [_, "doctor"]:
                return self.check_quotas(step)
            case [_, "train", *_]:
                return self.run(step, SEMIF_THREADS="1")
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

    def run(self, command, **variables):
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout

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
    context = real_model() | {"endpoint_name": "my-endpoint", "bake_minutes": 0}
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


def test_the_readme(reader, cloud):
    construct, *steps = blocks("README.md")
    stack = new_stack()
    exec(construct, {"self": stack, "handler": iam.User(stack, "Handler")})
    assert len(Synthesized(stack).ids(ENDPOINT)) == 1

    (reader.folder / "inbox.csv").write_text("text\nWhere is my parcel?\n")
    [call] = (step for step in steps if "client.decide(" in step)
    [predict] = (step for step in steps if "predict" in step)

    for step in sorted(steps, key=lambda step: "destroy" in step):
        if "evaluate" in step:
            write_tickets(reader, cloud)
        if "model=team.gguf" in step:
            reader.forget("model", "model_sha256", "model_hub_url")
        shown = reader.follow(step)
        if "model=team.gguf" in step:
            assert reader.follow(call + "print(answer.calibrated)").endswith("True\n")
        if step == call:
            assert shown.startswith("a person")
        if step == predict:
            assert "not calibrated" in shown
        if "calibration=calibration.json" in step:
            facts = "print(answer.calibrated, answer.needs_review, answer.top)"
            queue, shown = reader.follow(call + facts).splitlines()
            calibrated, needs_review, top = shown.split()
            assert calibrated == "True"
            assert queue == (top if needs_review == "False" else f"a person (perhaps {top})")
            assert "not calibrated" not in reader.follow(predict)
    assert (reader.folder / "runs/team/report.html").is_file()
