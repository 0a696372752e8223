"""The image holds, and is hashed from, only what it runs. A new hash replaces every fleet."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.packaging.test_install import ENVIRONMENT, copy, run

FOLDERS = ("cli", "client", "constructs", "core", "lab", "runtime")
APP = """\
from aws_cdk import App, Stack
from decision_cdk import DecisionEndpoint, DecisionTraining, Model

app = App()
DecisionEndpoint(Stack(app, "Instruct"), "Router")
DecisionEndpoint(Stack(app, "Native"), "Router", model=Model.JULIA_1)
DecisionTraining(Stack(app, "Training"), "Training")
app.synth()
"""
# An edit is a file, a pattern in it, and what replaces the first match.
COMMENT = (r"\Z", "# An edit.\n")
PRICE = ("core/decision_core/provisioning/prices.py", r'("c6i\.2xlarge": )[\d.]+', r"\g<1>9.99")
OTHER_MODEL = (
    "core/decision_core/provisioning/catalogue.py",
    r'(?s)(name="JULIA_1".*?revision=")\w+',
    r"\g<1>" + "a" * 40,
)
RECIPE = ("core/decision_core/provisioning/engine_recipe/compile.py", *COMMENT)
COMMAND = ("cli/decision_cli/main.py", *COMMENT)
SDK = ("client/decision_client/__init__.py", *COMMENT)
VERSION = ("client/decision_client/_version.py", r'__version__ = "', r"\g<0>9")
RUNTIME = ("runtime/decision_runtime/__main__.py", *COMMENT)
PLAYGROUND = ("cli/decision_cli/serving/playground/route.py", *COMMENT)
TRAIN_COMMAND = ("cli/decision_cli/commands/train.py", *COMMENT)
CAPTURES = ("lab/decision_lab/captures/__init__.py", *COMMENT)
PREDICTION = ("lab/decision_lab/prediction/__init__.py", *COMMENT)
TRAINING = ("lab/decision_lab/training/api.py", *COMMENT)
CORE = ("core/decision_core/calibration.py", *COMMENT)


@dataclass
class Assembly:
    folder: Path

    def resources(self, stack, kind):
        template = json.loads((self.folder / f"{stack}.template.json").read_text())
        found = {key: each for key, each in template["Resources"].items() if each["Type"] == kind}
        assert found
        return found

    @property
    def image(self):
        """They name the image's asset, and its tag follows from them."""
        [image] = self.resources("Instruct", "Custom::RuntimeImage").values()
        return image["Properties"]

    @property
    def training_image(self):
        [image] = self.resources("Training", "Custom::TrainingImage").values()
        return image["Properties"]

    @property
    def context(self):
        return self.context_of(self.image)

    def context_of(self, image):
        """The asset that the image is built from."""
        [asset_hash] = re.findall(r"(\w{64})\.zip", json.dumps(image["SourceLocation"]))
        return self.folder / f"asset.{asset_hash}"


@pytest.fixture(scope="module")
def synth_after(tmp_path_factory):
    # Copied once, so that saving a file during the run does not count as an edit.
    copy(FOLDERS, unedited := tmp_path_factory.mktemp("unedited"))

    def synth(*edits):
        source = shutil.copytree(unedited, tmp_path_factory.mktemp("source"), dirs_exist_ok=True)
        for name, pattern, replacement in edits:
            text, count = re.subn(pattern, replacement, (source / name).read_text(), count=1)
            assert count, f"{name} no longer holds {pattern}"
            (source / name).write_text(text)
        path = os.pathsep.join(str(source / folder) for folder in FOLDERS)
        environment = ENVIRONMENT | {"PYTHONPATH": path, "CDK_OUTDIR": "out"}
        run(sys.executable, "-c", APP, cwd=source, env=environment)
        return Assembly(source / "out")

    return synth


@pytest.fixture(scope="module")
def before(synth_after):
    return synth_after()


def test_prices_the_catalogue_the_recipe_the_client_and_a_version_keep_a_fleet(before, synth_after):
    after = synth_after(PRICE, OTHER_MODEL, RECIPE, COMMAND, SDK, VERSION)

    assert after.image == before.image
    for kind in ("Model", "EndpointConfig", "Endpoint"):
        name = f"AWS::SageMaker::{kind}"
        assert after.resources("Instruct", name) == before.resources("Instruct", name)
    # The edits did take effect, where they should.
    for kind in ("Custom::EngineImage", "Custom::StagedModel"):
        assert after.resources("Native", kind) != before.resources("Native", kind)


@pytest.mark.parametrize("edit", [RUNTIME, CORE], ids=["runtime", "core"])
def test_code_that_the_container_runs_gives_a_new_image(before, synth_after, edit):
    after = synth_after(edit)
    assert after.image["SourceHash"] != before.image["SourceHash"]
    assert after.context.name != before.context.name
    assert after.training_image["SourceHash"] != before.training_image["SourceHash"]


def test_the_runtime_imports_every_module_that_the_image_holds(before):
    code = (
        "import sys, decision_runtime.__main__\n"
        # The runtime imports these only once it has found an encoder.
        "import decision_runtime.engine.encoders, decision_runtime.trained.decider\n"
        # `load` adds only this to the runtime's own modules.
        "import decision_runtime.in_process\n"
        "for name, module in sys.modules.items():\n"
        "    if name.startswith('decision_'): print(module.__file__)"
    )
    imported = run(sys.executable, "-B", "-c", code, cwd=before.context).splitlines()

    held = {str(path) for path in before.context.glob("decision_*/**/*.py")}
    assert held == set(imported)


def test_what_no_job_runs_keeps_the_training_image(before, synth_after):
    after = synth_after(PLAYGROUND, COMMAND, TRAIN_COMMAND, CAPTURES, PREDICTION, PRICE)
    assert after.training_image == before.training_image


def test_training_code_gives_a_new_training_image_and_keeps_a_fleet(before, synth_after):
    after = synth_after(TRAINING)
    assert after.training_image["SourceHash"] != before.training_image["SourceHash"]
    assert after.image == before.image


def test_the_job_loads_from_what_the_dockerfile_copies_and_installs(before, tmp_path):
    context = before.context_of(before.training_image)
    dockerfile = (context / "_imager/Dockerfile.training").read_text()
    for source, target in re.findall(r"^COPY (\S+) /opt/decision/(\S+)$", dockerfile, re.M):
        copy_one = shutil.copytree if (context / source).is_dir() else shutil.copyfile
        copy_one(context / source, tmp_path / target)
    locked = re.findall(r"^([\w-]+)==", (tmp_path / "requirements.txt").read_text(), re.M)
    absent = [
        module
        for module, names in packages_distributions().items()
        if not {re.sub("[_.]", "-", name.lower()) for name in names} & set(locked)
        and not (tmp_path / "lib" / module).exists()
    ]
    [entry_point] = re.findall(r"python3 -m (\S+) train", dockerfile)
    code = (
        "import runpy, sys\n"
        f"sys.modules.update(dict.fromkeys({[*absent, 'decision_cli']}))\n"
        "sys.argv[1:] = ['prepare']\n"
        f"runpy.run_module({entry_point!r}, run_name='__main__')\n"
        "for name, module in sys.modules.items():\n"
        "    if module and name.startswith('decision_'): print(module.__file__)"
    )

    imported = run(sys.executable, "-B", "-c", code, cwd=tmp_path / "lib").splitlines()

    assert not list(context.glob("decision_cli"))
    assert all(Path(file).is_relative_to(tmp_path) for file in imported)
    folders = {Path(file).parent for file in imported}
    assert {path.parent for path in tmp_path.glob("lib/decision_lab/*/__init__.py")} <= folders
