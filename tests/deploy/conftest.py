import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import gguf
import pytest
from aws_cdk import App

from stacks import add_stacks
from tests.released.pin import APP, python_path
from tests.support.stand_ins.cloud import running_cloud, serving
from tools.hybrid_model import hybrid_model

ROOT = Path(__file__).parents[2]
REVISION = "a" * 40
# What the CLI adds to an app's context.
CLI_CONTEXT = {
    "aws:cdk:enable-asset-metadata": True,
    "aws:cdk:enable-path-metadata": True,
    "aws:cdk:version-reporting": True,
}


@pytest.fixture(scope="session")
def cloud():
    with running_cloud() as cloud:
        for accelerator in ("cpu", "cuda"):
            cloud.publish_base_image(f"server-sagemaker-{accelerator}-v1", accelerator)
        yield cloud


@pytest.fixture(scope="module")
def real_containers(cloud):
    """From here on a new fleet is the real runtime, so it needs real weights."""
    cloud.containers.real = True
    yield
    cloud.containers.real = False


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """Puts weights on a loopback hub, and returns the context that names them."""
    root = tmp_path_factory.mktemp("hub")
    folder = root / "acme" / "tiny" / "resolve" / REVISION
    folder.mkdir(parents=True)

    def publish(weights: bytes) -> dict[str, str]:
        sha256 = hashlib.sha256(weights).hexdigest()
        (folder / f"{sha256[:8]}.gguf").write_bytes(weights)
        return {
            "model": f"hf://acme/tiny@{REVISION}/{sha256[:8]}.gguf",
            "model_sha256": sha256,
            "model_hub_url": url,
        }

    with serving(partial(SimpleHTTPRequestHandler, directory=root)) as url:
        yield publish


@pytest.fixture(scope="session")
def real_model(hub, tmp_path_factory):
    """Publishes a small real GGUF whose logits are multiplied by `factor`."""
    path = tmp_path_factory.mktemp("weights") / "model.gguf"

    def publish(factor: float = 1) -> dict[str, str]:
        shutil.copyfile(hybrid_model(quantize=True), path)
        tensors = gguf.GGUFReader(path, "r+").tensors
        [norm] = [tensor.data for tensor in tensors if tensor.name == "output_norm.weight"]
        norm *= factor
        norm.flush()
        return hub(path.read_bytes())

    return publish


@pytest.fixture(scope="session")
def shell_environment(cloud, tmp_path_factory):
    """Of a user whose account is the emulator, which has been bootstrapped."""
    home = tmp_path_factory.mktemp("cdk")
    environment = {
        **os.environ,
        **cloud.stand_in_environment,
        "AWS_ENDPOINT_URL": cloud.url,
        "AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION": cloud.url,
        "AWS_REGION": "us-east-1",
        "CDK_HOME": str(home),
        # tests/cdk validates these templates; here it would add seconds to every command.
        "CDK_VALIDATION": "false",
        "NODE_OPTIONS": f"--require {json.dumps(str(ROOT / 'tests/support/quick_polls.cjs'))}",
        "NO_COLOR": "1",
        # As in a shell where the virtual environment was never activated.
        "PATH": os.pathsep.join(
            entry for entry in os.get_exec_path() if not Path(entry).is_relative_to(ROOT)
        ),
    }
    run_cdk(environment, "bootstrap", "aws://000000000000/us-east-1", cwd=home)
    return environment


def run_cdk(environment, *arguments, succeeds=True, cwd=ROOT, **context):
    settings = [f"--context={key}={value}" for key, value in context.items()]
    output = f"--output={environment['CDK_HOME']}/out"
    result = subprocess.run(
        [ROOT / "node_modules/.bin/cdk", *arguments, *settings, output],
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    assert (result.returncode == 0) == succeeds, result.stdout
    return result.stdout


def synthesize(environment, **context):
    """Does what app.py does, in this process, where the CDK is loaded already."""
    settings = json.loads((ROOT / "cdk.json").read_text())["context"] | CLI_CONTEXT
    app = App(
        outdir=f"{environment['CDK_HOME']}/out",
        context=settings | {key: str(value) for key, value in context.items()},
        builtin_cloud_formation_validation=False,
        stack_traces=False,
    )
    add_stacks(app)
    return app.synth().directory


def run_cdk_on_app(environment, *arguments, app=None, succeeds=True, cwd=ROOT, **context):
    """Keywords are context. Given the command of an `app`, the CLI synthesizes by running it."""
    if app is None:
        app, context = synthesize(environment, **context), {}
    return run_cdk(environment, *arguments, f"--app={app}", succeeds=succeeds, cwd=cwd, **context)


@pytest.fixture(scope="session")
def deploy(shell_environment):
    """Runs the real CDK CLI on this repository's stacks."""
    return partial(run_cdk_on_app, shell_environment, "deploy", "--require-approval=never")


@pytest.fixture(scope="session")
def destroy(shell_environment):
    return partial(run_cdk_on_app, shell_environment, "destroy", "--force")


@pytest.fixture
def deploy_released(deploy, tmp_path):
    """Deploys the app of the last release."""
    with tarfile.open(APP) as archive:
        archive.extractall(tmp_path, filter="data")
    app = shlex.join(["env", f"PYTHONPATH={python_path(tmp_path)}", sys.executable, "app.py"])
    return partial(deploy, app=app, cwd=tmp_path)


@pytest.fixture(scope="session")
def decisions(shell_environment):
    """Runs the real command. Returns its output, and its messages too if it is to fail."""

    def run(*words, status=0):
        command = [ROOT / ".venv/bin/decisions", *map(str, words)]
        done = subprocess.run(command, env=shell_environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + (done.stderr if status else "")

    return run


@pytest.fixture(scope="session")
def status(decisions):
    """What `decisions status` says of one endpoint."""
    return lambda name: json.loads(decisions("status", name, "--json"))["endpoints"][0]


@pytest.fixture(scope="session")
def forget_kept(cloud):
    """Deletes the bucket and repository that a stack with these outputs kept.

    The emulator would give their names to the next stack's.
    """

    def forget(outputs):
        s3, bucket = cloud.client("s3"), outputs["ModelData"].split("/")[2]
        objects = [{"Key": each["Key"]} for each in s3.list_objects_v2(Bucket=bucket)["Contents"]]
        s3.delete_objects(Bucket=bucket, Delete={"Objects": objects})
        s3.delete_bucket(Bucket=bucket)
        repository = outputs["Image"].partition("/")[2].partition("@")[0]
        cloud.client("ecr").delete_repository(repositoryName=repository, force=True)

    return forget
