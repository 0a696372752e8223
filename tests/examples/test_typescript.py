"""The TypeScript app, with the real compiler and the real CDK CLI."""

import json
import os
import re
import shutil
import subprocess

from cfnlint.api import ManualArgs, lint
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.synth import ENDPOINT, ROOT
from tests.support.releases import EXPORTED, exported_template


def test_its_template_is_what_the_library_exports():
    assert json.loads(EXPORTED.read_text()) == exported_template(), (
        "If this is meant, run: python -m tests.support.releases"
    )


def test_it_compiles_and_synthesizes_with_no_python_on_its_path(tmp_path):
    app = shutil.copytree(EXPORTED.parent, tmp_path / "app", ignore=shutil.ignore_patterns("dist"))
    (app / "node_modules").symlink_to(ROOT / "node_modules")
    (tools := tmp_path / "bin").mkdir()
    (tools / "node").symlink_to(shutil.which("node"))
    path = f"{tools}{os.pathsep}{ROOT / 'node_modules' / '.bin'}"
    assert not shutil.which("python3", path=path)
    assert not shutil.which("python", path=path)

    result = subprocess.run(
        ["cdk", "synth", "--quiet"],
        cwd=app,
        env=os.environ | {"PATH": path, "CDK_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )

    assert result.returncode == 0, result.stdout + result.stderr
    text = (app / "cdk.out" / "Tickets.template.json").read_text()
    found = lint(text, config=ManualArgs(regions=["us-east-1"]))
    assert [str(match) for match in found if match.rule.severity == "error"] == []
    deployed = Deployed(json.loads(text))
    [endpoint], [function] = deployed.ids(ENDPOINT), deployed.ids("AWS::Lambda::Function")
    [target] = deployed.ids("*::ScalableTarget")
    assert deployed.properties(target)["MaxCapacity"] == 4
    assert deployed.properties(function)["Environment"]["Variables"] == {
        "ENDPOINT_NAME": "ticket-router"
    }
    role = deployed.resources[function]["Properties"]["Role"]["Fn::GetAtt"][0]
    assert deployed.allows(role, "sagemaker:InvokeEndpoint", deployed.resolve({"Ref": endpoint}))
    assert not deployed.allows(role, "sagemaker:InvokeEndpoint", "another")


def test_terraform_waits_longer_than_cloudformation_does_for_an_endpoint():
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", ENDPOINT).schema
    hours = dict(re.findall(r'(\w+) = "(\d+)h"', (ROOT / "docs/updating.md").read_text()))

    for action in ("create", "update"):
        assert 60 * int(hours[action]) > schema["handlers"][action]["timeoutInMinutes"]
