"""`decisions local --model NAME`, with small models behind the names and a hub on loopback."""

import hashlib
import os
from dataclasses import replace

import pytest
from aiohttp import web
from huggingface_hub import constants

from decision_cli.serving.endpoint import local_endpoint
from decision_client import DecisionClient, YesNo
from decision_core.provisioning.catalogue import CATALOGUE, PinnedFile
from decision_lab.errors import LocalError
from decision_lab.local import models
from decision_lab.local.engine import engine_for, runs_native_models
from tests.client.scripted import scripted_server
from tests.support.native_models import native_model, projector
from tests.support.servers import ENGINES, model

REAL = CATALOGUE["OPENJEV"]


def pin(file, content):
    return PinnedFile(file.name, len(content), hashlib.sha256(content).hexdigest())


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves `hub.files` at OpenJev's pinned revision only."""
    weights, images = native_model("openjev").path.read_bytes(), projector().read_bytes()
    entry = replace(REAL, weights=pin(REAL.weights, weights), projector=pin(REAL.projector, images))
    folder = f"/{REAL.repository}/resolve/{REAL.revision}/"

    async def serve(request):
        if (content := server.files.get(request.path.removeprefix(folder))) is None:
            raise web.HTTPNotFound
        etag = hashlib.sha256(content).hexdigest()
        return web.Response(body=content, headers={"ETag": etag, "X-Repo-Commit": REAL.revision})

    monkeypatch.setenv("PATH", f"{ENGINES['recent']().parent}{os.pathsep}{os.environ['PATH']}")
    with scripted_server() as server:
        server.play(serve)
        server.entry, server.files = (
            entry,
            {REAL.weights.name: weights, REAL.projector.name: images},
        )
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(models, "find_entry", lambda _name: server.entry)
        monkeypatch.setenv("DECISIONS_CACHE", str(tmp_path / "cache"))
        yield server


def test_a_named_model_is_fetched_once_checked_once_and_reads_images(hub, picture, capsys):
    settings = {"SEMIF_THREADS": "1"}
    with (
        local_endpoint("openjev", settings=settings, accept_licence=REAL.licence) as endpoint,
        DecisionClient(url=endpoint.url) as client,
    ):
        answers = client.ask("s", {"q": YesNo("Red?")}, images=[picture("red")])
    assert answers.model == "OpenJev-Q4_K_M"
    progress = capsys.readouterr().err
    assert "OpenJev-Q4_K_M.gguf: 100%" in progress
    assert "Checking mmproj-OpenJev-Q8_0.gguf" in progress

    requests = len(hub.bodies)
    weights = models.resolve_model("openjev", accept_licence=REAL.licence).path
    assert (len(hub.bodies), capsys.readouterr().err) == (requests, "")
    weights.resolve().write_bytes(b"damaged since")
    with pytest.raises(LocalError, match="has SHA-256"):
        models.resolve_model("openjev", accept_licence=REAL.licence)


@pytest.mark.parametrize("wrong", [None, "yes"])
def test_a_non_commercial_model_is_not_fetched_until_accepted(hub, monkeypatch, wrong):
    with pytest.raises(LocalError, match=r"--accept-licence CC-BY-NC-4\.0"):
        models.resolve_model("openjev", accept_licence=wrong)
    assert hub.bodies == []
    monkeypatch.setenv("DECISIONS_ACCEPT_LICENCE", "cc by-nc 4.0")
    assert models.resolve_model("openjev").revision == REAL.revision


def test_another_file_under_the_pinned_name_is_refused(hub):
    hub.files[REAL.projector.name] = b"converted again"
    with pytest.raises(LocalError, match=f"not {hub.entry.projector.sha256}; delete it"):
        models.resolve_model("openjev", accept_licence=REAL.licence)


def test_a_missing_file_is_named(hub):
    hub.files.clear()
    with pytest.raises(LocalError, match=r"could not download OpenJev-Q4_K_M\.gguf"):
        models.resolve_model("openjev", accept_licence=REAL.licence)


def test_a_model_too_large_for_the_disk_is_refused_at_once(hub):
    hub.entry = replace(REAL, weights=replace(REAL.weights, size_bytes=10**18))
    with pytest.raises(LocalError, match="GB free; make room"):
        models.resolve_model("openjev", accept_licence=REAL.licence)
    assert hub.bodies == []


def test_an_old_engine_on_path_is_passed_over_only_for_a_native_model(monkeypatch):
    old, recent = ENGINES["packaged"](), ENGINES["recent"]()
    monkeypatch.setenv("PATH", str(old.parent))
    assert engine_for(model("hybrid").path) == old
    assert engine_for(native_model("laya").path) == recent


@pytest.mark.parametrize(
    ("version", "recent"),
    [
        ("version: 9222 (3c585b3)", False),
        ("version: 0.6.0 (build 11361, commit abcdef0)", False),
        ("version: 1.1.1 (build 11418, commit abcdef0)", True),
    ],
)
def test_a_release_is_judged_by_its_build_number(tmp_path, version, recent):
    (engine := tmp_path / "llama-server").write_text(f"#!/bin/sh\necho '{version}' >&2\n")
    engine.chmod(0o755)
    assert runs_native_models(engine) is recent


def test_a_file_that_is_no_gguf_is_refused_before_an_engine_is_sought(tmp_path):
    (file := tmp_path / "model.gguf").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(LocalError, match="Git LFS pointer"):
        engine_for(file)
