"""Runs the commands of examples/plan.yml on a small repository, as GitHub would."""

import json
import os
import subprocess

import yaml

from tests.support.emulator import ROOT

WORKFLOW = yaml.safe_load((ROOT / "examples/plan.yml").read_text())
FILES = {
    ".gitignore": ".venv\nnode_modules\n",
    "Makefile": f"setup:\n\tln -sf '{ROOT}/.venv' '{ROOT}/node_modules' .\n",
    "package.json": "{}",
    "cdk.json": '{"app": ".venv/bin/python app.py"}',
    "app.py": """
from aws_cdk import App, Stack
from decision_cdk import DecisionApi, DecisionEndpoint

app = App()
stack = Stack(app, "Shop")
router = DecisionEndpoint(stack, "Router")
DecisionApi(stack, "Api", endpoint=router)
app.synth()
""",
}


def test_a_pull_request_that_removes_the_api_fails_until_it_is_labelled(tmp_path):
    origin, clone, summary = tmp_path / "origin", tmp_path / "clone", tmp_path / "summary.md"

    def git(*words, cwd=origin):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout

    origin.mkdir()
    for name, text in FILES.items():
        (origin / name).write_text(text)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "-m", "Add the app")
    git("switch", "-c", "change")
    (origin / "app.py").write_text(FILES["app.py"].replace("DecisionApi(stack", "# (stack"))
    git("commit", "-am", "Remove the API")
    git("switch", "-c", "merge", "main")
    git("merge", "--no-ff", "--no-edit", "change")
    checkout, *steps = WORKFLOW["jobs"]["plan"]["steps"]
    git("clone", f"--depth={checkout['with']['fetch-depth']}", origin.as_uri(), str(clone))

    # No credentials, and no way to ask for any.
    environment = {name: it for name, it in os.environ.items() if "ACCESS_KEY" not in name} | {
        "GITHUB_SHA": git("rev-parse", "HEAD").strip(),
        "GITHUB_STEP_SUMMARY": str(summary),
        "RUNNER_TEMP": str(tmp_path),
        "CDK_HOME": str(tmp_path),
        "CDK_VALIDATION": "false",
    }

    def run(step, *labels):
        shell = [WORKFLOW["defaults"]["run"]["shell"], "-eo", "pipefail", "-c", step["run"]]
        own = dict.fromkeys(step.get("env", ()), json.dumps(labels, indent=2))
        return subprocess.run(shell, cwd=clone, env=environment | own, check=False).returncode

    base, compare = (step for step in steps if "run" in step)
    assert run(base) == 0
    assert run(compare, "accept-data", "never accept-callers") == 1
    assert "- **Stop:** `Shop/Api/Gateway`: the API is deleted" in summary.read_text()
    assert run(compare, "accept-data", "accept-callers") == 0
    assert "- **Accepted:** `Shop/Api/Gateway`: the API is deleted" in summary.read_text()
