"""The shipped staging script converts a cross-encoder from a loopback hub."""

import subprocess
import sys
from dataclasses import replace

import pytest

from decision_cdk import Model
from decision_core.provisioning.bert import cross_encoder, in_folder
from tests.cdk.artifacts.loopback import running_hub
from tests.cdk.artifacts.synthesis import REVISION, cause_of, sha256
from tests.support.cross_encoders import tiny_checkpoint, vocab_txt


@pytest.fixture
def hub():
    with running_hub() as running:
        yield running


def publish(hub, folder, **props):
    hub.files = {path.name: path.read_bytes() for path in folder.iterdir()}
    pins = {"revision": REVISION, "sha256": sha256(hub.files.get("model.safetensors", b""))}
    return Model.from_hugging_face(
        "acme/model", file="model.safetensors", hub_url=hub.url, **pins | props
    )


def converted(folder):
    return b"".join(cross_encoder(in_folder(folder)))


def test_it_is_converted_once_to_the_same_bytes_as_here(deployment, hub, tmp_path):
    folder = tiny_checkpoint(
        tmp_path / "m", files={"tokenizer.json": None, "vocab.txt": vocab_txt()}
    )

    assert deployment.stage(publish(hub, folder)).returncode == 0
    assert "already staged" in deployment.stage().stdout
    assert deployment.staged() == {"model.gguf": converted(folder)}
    # Without site-packages, as CodeBuild has no copy of this library.
    command = [sys.executable, "-BES", "-c", "import decision_core.provisioning.bert"]
    subprocess.run(command, cwd=deployment.synthesized.source_of("Custom::StagedModel"), check=True)


def test_another_architecture_is_refused_before_its_weights_are_fetched(deployment, hub, tmp_path):
    model = publish(hub, tiny_checkpoint(tmp_path / "m", model_type="deberta-v2"))

    assert "architecture 'deberta-v2'" in cause_of(deployment.stage(model))
    assert hub.downloads == [("config.json", 0)]


@pytest.mark.parametrize("wrong", ["model.safetensors", "the GGUF"])
def test_a_wrong_checksum_stages_nothing(deployment, hub, tmp_path, wrong):
    folder = tiny_checkpoint(tmp_path / "m")
    if wrong == "the GGUF":  # as if a mirror had another vocabulary for the catalogue's ranker
        model = publish(hub, folder)
        model = replace(model, files=(replace(model.files[0], sha256="0" * 64),))
    else:
        model = publish(hub, folder, sha256="0" * 64)

    assert "checksum mismatch" in cause_of(deployment.stage(model))
    assert deployment.staged() == {}


def test_a_remote_gguf_of_a_cross_encoder_is_refused(deployment, tmp_path):
    deployment.upload("m.gguf", content := converted(tiny_checkpoint(tmp_path / "m")))
    model = Model.from_s3(deployment.source, "m.gguf", sha256=sha256(content))

    assert "name its original model.safetensors" in cause_of(deployment.stage(model))
