"""The oldest aws-cdk-lib that pyproject.toml allows makes what the locked one makes."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.packaging.test_install import PACKAGES, ROOT, run

OLDEST_PYTHON = ROOT / ".venv-oldest-cdk" / "bin" / "python"
APP = Path(__file__).with_name("every_option.py")


def floor(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [needed] = [each for each in map(Requirement, project["dependencies"]) if each.name == name]
    [lowest] = [each.version for each in needed.specifier if each.operator == ">="]
    return Version(lowest)


@pytest.mark.parametrize("name", ["aws-cdk-lib", "constructs"])
def test_the_lock_holds_the_lowest_version_that_users_may_install(name):
    lock = (ROOT / "requirements" / "oldest-cdk.txt").read_text()
    [locked] = re.findall(rf"^{name}==(\S+)", lock, re.M)
    assert Version(locked) == floor(name), "change the `oldest-cdk` group, and run `make lock`"


def resources(python, outdir, **variables):
    """Those that SageMaker hosts, and the custom ones that build, stage and scale for them."""
    environment = os.environ | {
        "CDK_CONTEXT_JSON": json.dumps(json.loads((ROOT / "cdk.json").read_text())["context"]),
        "CDK_OUTDIR": str(outdir),
        "PYTHONPATH": os.pathsep.join(str((ROOT / package).parent) for package in PACKAGES),
    }
    run(python, APP, cwd=outdir.parent, env=environment | variables)
    return {
        f"{path.name} {key}": resource
        for path in outdir.rglob("*.template.json")
        for key, resource in json.loads(path.read_text())["Resources"].items()
        if resource["Type"].startswith(("AWS::SageMaker::", "Custom::"))
    }


def test_every_mode_and_option_gives_the_same_resources(tmp_path):
    assert OLDEST_PYTHON.exists(), f"{OLDEST_PYTHON} is missing; `make test-all` installs it"
    code = "from importlib.metadata import version; print(version('aws-cdk-lib'))"
    assert Version(run(OLDEST_PYTHON, "-c", code, cwd=tmp_path)) == floor("aws-cdk-lib")

    # The oldest version's own template validator must accept them. tests/cdk runs the newest's.
    oldest = resources(OLDEST_PYTHON, tmp_path / "oldest")
    locked = resources(sys.executable, tmp_path / "locked", CDK_VALIDATION="false")

    assert "AWS::SageMaker::InferenceComponent" in {each["Type"] for each in oldest.values()}
    assert oldest == locked
