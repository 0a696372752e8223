"""The CDK zips an asset's files with their modes, and Lambda runs them as another user."""

import json
import os
import stat
import sys

from aws_cdk import FileSystem

from decision_cdk._deploy.packaging import gather, locate
from tests.cdk.synth import new_stack
from tests.packaging.test_install import ENVIRONMENT, copy, run

FOLDERS = ("cli", "client", "constructs", "core", "lab", "runtime")
APP = """\
import os, sys
os.umask(int(sys.argv[1], 8))
from aws_cdk import App, Stack
from decision_cdk import DecisionApi, DecisionEndpoint, DecisionTraining, Model
from examples.ticket_queue.queues import TicketQueues

app = App()
stack = Stack(app, "Shop")
router = DecisionEndpoint(stack, "Router", model=Model.JULIA_1)
DecisionApi(stack, "Api", endpoint=router)
DecisionTraining(stack, "Training")
TicketQueues(stack, "Tickets", endpoint=router)
app.synth()
"""


def zipped(source, umask):
    """The modes in each zip, by its hash, when all is installed and synthesized under `umask`."""
    source.mkdir()
    copy([*FOLDERS, "examples"], source)
    for path in source.rglob("*"):
        path.chmod((0o777 if path.is_dir() else 0o666) & ~umask)
    environment = ENVIRONMENT | {
        "PYTHONPATH": os.pathsep.join(str(source / folder) for folder in FOLDERS),
        "CDK_OUTDIR": "out",
        "CDK_VALIDATION": "false",
    }
    run(sys.executable, "-c", APP, f"{umask:o}", cwd=source, env=environment)
    assets = json.loads((source / "out/Shop.assets.json").read_text())["files"]
    return {
        name: {
            stat.S_IMODE(path.stat().st_mode)
            for path in (source / "out" / asset["source"]["path"]).rglob("*")
            if path.is_file()
        }
        for name, asset in assets.items()
        if asset["source"]["packaging"] == "zip"
    }


def test_no_zip_depends_on_the_umask(tmp_path):
    usual, strict = zipped(tmp_path / "usual", 0o022), zipped(tmp_path / "strict", 0o077)

    assert len(strict) == 9
    assert strict == usual
    assert set.union(*strict.values()) == {0o644}


def test_a_zip_of_the_same_code_with_unknown_modes_is_not_reused(tmp_path):
    package = locate("decision_cdk.callers._functions")
    (tmp_path / package.name).mkdir()
    for file in package.glob("*.py"):
        (tmp_path / package.name / file.name).write_bytes(file.read_bytes())

    gathered = gather(new_stack(), "decision_cdk.callers._functions")

    assert FileSystem.fingerprint(gathered) != FileSystem.fingerprint(str(tmp_path))
