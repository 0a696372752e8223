"""The real Dockerfiles: SageMaker's, built and started as AWS does, and the one for own servers.

buildah stands in for Docker. The packages come from a loopback index that wants a password.
"""

import base64
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk import BuildSettings, DecisionEndpoint, EngineSettings, Model, Serverless
from decision_lab.local.cache import cache_entry
from decision_lab.local.engine import recent_engine
from tests.cdk.artifacts.loopback import serving
from tests.cdk.artifacts.synthesis import ENV, new_stack
from tests.cdk.synth import Synthesized, synth
from tests.deploy.questions import KNOWN, known_and_new_question, who_answered
from tests.image import stand_in_base
from tests.packaging.test_install import ROOT
from tests.support.cross_encoders import tiny_checkpoint
from tests.support.own_server import ADDRESS, key_and_certificate
from tests.support.servers import decision, model
from tests.support.trained_models import trained_model

BASE, IMAGE = "localhost/base:1", "localhost/runtime:1"
USER, PASSWORD = "builder@example.com", "s3cr3t/with:odd%signs#é"
# It holds all of the runtime's lock, at the same versions.
REQUIREMENTS = ROOT / "requirements/container.txt"
# Only Docker has these. What they are for, a plain Docker manifest, is --format to buildah.
DOCKER = """#!/bin/sh
[ "$1" = build ] || exec cat >/dev/null
shift
for option do
    shift
    case $option in
        --provenance=* | --sbom=* | --output=* | --progress=*) ;;
        *) set -- "$@" "$option" ;;
    esac
done
exec {buildah} build --format=docker --isolation=chroot --pull-never "$@"
"""


class Buildah:
    """With a store of its own, and without a daemon."""

    def __init__(self, folder):
        program = shutil.which("buildah")
        if program is None:
            pytest.fail(
                "buildah is missing. On Debian or Ubuntu: apt-get install buildah. Where it does "
                "not run, as on macOS, use: make test-all ARGS=--ignore=tests/image",
                pytrace=False,
            )
        self.store = folder / "store"
        # A user other than root gets the rights to mount and to unshare in a namespace of its own.
        self.as_root = [] if os.geteuid() == 0 else [program, "unshare"]
        places = [f"--root={self.store}", f"--runroot={folder / 'run'}"]
        self.command = [program, *places, "--storage-driver=vfs"]

    def __call__(self, *arguments):
        return run(*self.command, *arguments).strip()

    def call(self, request, start, own_server=None):
        caller = [sys.executable, Path(__file__).with_name("as_sagemaker.py")]
        caller += map(json.dumps, (request, own_server))
        return json.loads(run(*self.as_root, "unshare", "--net", *caller, *start))


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def locked_wheels():
    name = f"runtime-wheels-{sys.implementation.cache_tag}"
    with cache_entry(
        f"{name}-{hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]}"
    ) as folder:
        if not (folder / ".finished").exists():
            options = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--dest", folder]
            run(sys.executable, "-m", "pip", "download", *options, "-r", REQUIREMENTS)
            (folder / ".finished").touch()
    return {wheel.name: wheel for wheel in folder.glob("*.whl")}


def package_index(wheels):
    expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode("latin-1")).decode()

    def answer(exchange):
        name = exchange.path.strip("/").rpartition("/")[2]
        if exchange.headers["Authorization"] != expected:
            exchange.reply(401)
        elif name in wheels:
            exchange.reply(200, wheels[name].read_bytes())
        else:
            own = [wheel for wheel in wheels if wheel.startswith(f"{name.replace('-', '_')}-")]
            links = "".join(f'<a href="/files/{wheel}">{wheel}</a>' for wheel in own)
            exchange.reply(200, links.encode(), Content_Type="text/html")

    return serving(answer)


def answer_as_aws(exchange):
    exchange.rfile.read(int(exchange.headers["Content-Length"]))
    token = {"authorizationToken": base64.b64encode(b"AWS:token").decode()}
    replies = {
        "GetAuthorizationToken": {"authorizationData": [token]},
        "GetSecretValue": {"SecretString": json.dumps({"username": USER, "password": PASSWORD})},
    }
    operation = exchange.headers["X-Amz-Target"].rpartition(".")[2]
    exchange.reply(200, json.dumps(replies[operation]).encode())


@dataclass
class Built:
    buildah: Buildah
    synthesized: Synthesized
    log: str

    @property
    def inspected(self):
        return json.loads(self.buildah("inspect", "--type=image", IMAGE))


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    buildah = Buildah(folder)
    stand_in_base.lay_out(folder / "base")
    buildah("build", "--format=docker", "--isolation=chroot", f"--tag={BASE}", folder / "base")
    shutil.rmtree(folder / "base")
    yield buildah
    buildah("rm", "--all")
    buildah("rmi", "--all")


@pytest.fixture(scope="module")
def built(buildah, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    docker = folder / "docker"
    docker.write_text(DOCKER.replace("{buildah}", shlex.join(buildah.command)))
    docker.chmod(0o755)

    with package_index(locked_wheels()) as index, serving(answer_as_aws) as aws:
        stack = new_stack(folder, ENV)
        secret = secretsmanager.Secret.from_secret_name_v2(stack, "Index", "index")
        DecisionEndpoint(
            stack,
            "Router",
            model=Model.from_hugging_face(
                "a/b", file="hybrid.gguf", revision="4" * 40, sha256="a" * 64
            ),
            instance_type="ml.c6i.large",
            engine=EngineSettings(threads=1),
            builds=BuildSettings(
                package_index_url=f"{index}/simple", package_index_credentials=secret
            ),
        )
        synthesized = Synthesized(stack)
        # As if unpacked under umask 077. A serverless container must read it as another user.
        run("chmod", "-R", "go=", synthesized.source_of("Custom::RuntimeImage"))
        build = synthesized.run_build(
            "Custom::RuntimeImage",
            JOB=json.dumps({"base_image": BASE, "image": IMAGE}),
            AWS_ENDPOINT_URL=aws,
            PATH=f"{folder}{os.pathsep}{os.environ['PATH']}",
        )
    assert build.returncode == 0, build.stdout
    return Built(buildah, synthesized, build.stdout)


def test_started_as_sagemaker_does_it_decides_and_stops(built, tmp_path):
    buildah, weights = built.buildah, tmp_path / "model"
    weights.mkdir()
    shutil.copy(model("hybrid").path, weights / "hybrid.gguf")
    container = built.synthesized.one("AWS::SageMaker::Model")["PrimaryContainer"]
    start = [
        *buildah.command,
        "run",
        "--isolation=chroot",
        f"--volume={weights}:/opt/ml/model:ro",
        *(f"--env={name}={value}" for name, value in container["Environment"].items()),
        buildah("from", "--pull-never", IMAGE),
        "--",
        *built.inspected["Docker"]["config"]["Entrypoint"],
        "serve",
    ]

    seen = buildah.call({"decision": decision(options=3)}, start)

    assert seen["status"] == 200, seen["body"]
    probabilities = json.loads(seen["body"])["result"]["probabilities"]
    assert len(probabilities) == 3
    assert sum(probabilities) == pytest.approx(1)
    assert seen["addresses"] == ["lo"]
    assert "ro" in seen["mounts"]["/opt/ml/model"]
    assert "0.0.0.0" in seen["listens_on"]
    assert (seen["exit_code"], seen["survivors"]) == (0, [])


@pytest.fixture(scope="module")
def root(built):
    container = built.buildah("from", "--pull-never", IMAGE)
    return run(*built.buildah.as_root, *built.buildah.command, "mount", container).strip()


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ({"state": "My parcel is late.", "questions": {"known": KNOWN}}, {"known": "model"}),
        (known_and_new_question(), {"known": "model", "new": "fallback"}),
    ],
    ids=["alone", "with a fallback"],
)
def test_started_as_a_serverless_endpoint_does_a_trained_model_decides(
    built, root, tmp_path, asked, answered
):
    (weights := tmp_path / "model").mkdir()
    models = {"model": Model.from_file(shutil.copyfile(trained_model(), weights / "team.gguf"))}
    if has_fallback := "new" in answered:
        (weights / "fallback").mkdir()
        second = shutil.copyfile(model("hybrid").path, weights / "fallback/hybrid.gguf")
        models["fallback"] = Model.from_file(second)
    config = built.inspected["Docker"]["config"]
    variables = synth(**models, serverless=Serverless()).environment
    start = [
        *("unshare", "--mount", "sh", Path(__file__).with_name("as_serverless.sh")),
        *(root, weights, "env", "-i", *config["Env"]),
        *(f"{name}={value}" for name, value in variables.items()),
        *(shutil.which("chroot", path="/usr/sbin:/usr/bin"), "--userspec=993:990", root),
        *config["Entrypoint"],
        "serve",
    ]

    seen = built.buildah.call(asked, start)

    assert seen["status"] == 200, seen["body"]
    assert who_answered(reply := json.loads(seen["body"])) == answered
    assert reply["answers"]["known"]["choice"] == "shipping"
    assert seen["engines"] == int(has_fallback)
    assert seen["user"] == 993
    assert "ro" in seen["mounts"]["/"]
    assert "/dev/shm" not in seen["mounts"]
    assert (seen["exit_code"], seen["survivors"]) == (0, [])


def test_the_image_for_own_servers_answers_only_with_the_key_and_is_not_root(buildah, tmp_path):
    (served := tmp_path / "served").mkdir()
    shutil.copyfile(trained_model(), served / "model.gguf")
    shutil.copyfile(model("hybrid").path, served / "hybrid.gguf")
    tiny_checkpoint(served / "ranker")
    (served / "json.py").write_text("raise SystemExit('a file beside the model was imported')")
    key = key_and_certificate(served)
    (served / "key.pem").chmod(0o644)
    with package_index(locked_wheels()) as index:
        login = f"//{quote(USER, safe='')}:{quote(PASSWORD, safe='')}@"
        settings = tmp_path / "pip.conf"
        settings.write_text(f"[global]\nindex-url = {index.replace('//', login)}/simple\n")
        buildah(
            *("build", "--format=docker", "--isolation=chroot", "--pull-never"),
            *("--http-proxy=false", f"--secret=id=pip,src={settings}", "--tag=own"),
            *(f"--build-arg={name}_IMAGE={BASE}" for name in ("BASE", "COMPILER")),
            *("--target=with-engine", f"--build-context=engine={recent_engine().parent}", ROOT),
        )
    config = json.loads(buildah("inspect", "--type=image", "own"))["Docker"]["config"]
    inside = [
        *(*buildah.command, "run", "--isolation=chroot", f"--volume={served}:/model:ro"),
        *(f"--env=DECISIONS_KEY={key}", "--env=SEMIF_THREADS=1"),
        *(buildah("from", "--pull-never", "own"), "--"),
    ]
    own_server = {
        "address": ADDRESS,
        "key": key,
        "certificate": str(served / "cert.pem"),
        "health_check": inside + config["Healthcheck"]["Test"][1:],
    }
    start = [*inside, *config["Entrypoint"], "--tls-cert=cert.pem", "--tls-key=key.pem"]

    seen = buildah.call(known_and_new_question(), [*start, "--fallback=hybrid.gguf"], own_server)
    ranking = {"query": "drink", "documents": ["tea", "cafe"]}
    ranked = buildah.call(ranking, [*start, "--model=ranker"], own_server)

    assert seen["status"] == 200, seen["body"]
    assert who_answered(json.loads(seen["body"])) == {"known": "model", "new": "fallback"}
    assert (len(json.loads(ranked["body"])["results"]), ranked["engines"]) == (2, 0)
    assert (seen["status_without_key"], seen["health_check"]) == (401, 0)
    assert (seen["user"], seen["addresses"]) == (65532, ["lo"])
    assert "0.0.0.0" in seen["listens_on"]
    assert not config["Cmd"]
    assert (seen["exit_code"], seen["survivors"]) == (0, [])


def test_the_image_replaces_the_bases_entry_point_and_opens_sagemakers_port(built):
    config = built.inspected["Docker"]["config"]

    assert config["Entrypoint"] + config["Cmd"] == ["python3", "-m", "decision_runtime", "serve"]
    assert list(config["ExposedPorts"]) == ["8080/tcp"]


def test_the_password_of_the_index_is_in_no_template_log_or_layer(built):
    forms = [PASSWORD, quote(PASSWORD, safe="")]
    texts = built.log + json.dumps([built.synthesized.template, built.inspected])
    search = ["grep", "-rlF", *(f"--regexp={form}" for form in forms), built.buildah.store]

    assert re.search(r"Looking in indexes: http://\S+:\*\*\*\*@127\.0\.0\.1", built.log)
    assert [form for form in forms if form in texts] == []
    found = subprocess.run([*built.buildah.as_root, *search], capture_output=True, text=True)
    assert (found.returncode, found.stdout) == (1, "")
