"""Settings, hardware, the GGUF's header and the engine's command line."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from decision_core.errors import StartupError
from decision_core.model_file import ModelFile, read_model_file
from decision_core.sizing import MIB, plan_engine
from decision_runtime.engine.command import engine_arguments, find_gpus, plan_for
from decision_runtime.engine.hardware import usable_cores, usable_memory_mib
from decision_runtime.settings import read_settings
from tests.support.servers import ENGINES, decision, model, words

pytestmark = pytest.mark.both_engines


def test_all_wrong_settings_are_named_at_once():
    wrong = {
        "SEMIF_PORT": "70000",
        "SEMIF_REPEATABLE": "ture",
        "SEMIF_LAYOUT": "sideways",
        "SEMIF_DEADLINE_SECONDS": "nan",
        "SM_LLAMA_CPP_API_KEY": "k",
    }
    with pytest.raises(StartupError) as raised:
        read_settings(wrong)
    assert [name for name in wrong if name not in str(raised.value)] == []


def test_the_samples_settings_are_accepted_and_a_misspelt_one_is_reported(capsys):
    settings = read_settings(
        {"SEMIF_TOKENIZER_REVISION": "x", "SEMIF_THREDS": "2", "SAGEMAKER_BIND_TO_PORT": "9000"}
    )
    [warning] = capsys.readouterr().out.splitlines()
    assert "SEMIF_THREDS" in warning
    assert (settings.host, settings.port) == ("0.0.0.0", 9000)


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["a/b/Model.GGUF", "a/b/._Model.GGUF", "notes.txt"], "a/b/Model.GGUF"),
        (["m-00002-of-00002.gguf", "m-00001-of-00002.gguf"], "m-00001-of-00002.gguf"),
        (["mmproj-m.gguf", "m.gguf"], "m.gguf"),
    ],
)
def test_the_model_is_found_in_its_folder(tmp_path, files, chosen):
    write(tmp_path, dict.fromkeys(files, ""))
    assert read_settings({"SEMIF_MODEL_DIR": str(tmp_path)}).model.find_gguf() == tmp_path / chosen


def test_two_models_in_the_folder_are_named(tmp_path):
    write(tmp_path, {"a.gguf": "", "b.gguf": ""})
    with pytest.raises(StartupError, match=r"holds a\.gguf, b\.gguf; name the file in SEMIF_GGUF"):
        read_settings({"SEMIF_MODEL_DIR": str(tmp_path)}).model.find_gguf()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start with the letters GGUF"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"GGUF\3\0\0\0" + b"\xff" * 40, "cut short or damaged"),
    ],
)
def test_a_file_that_is_no_gguf_is_explained(tmp_path, content, message):
    (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(StartupError, match=message):
        read_model_file(tmp_path / "m.gguf")


def test_a_missing_part_is_named(tmp_path):
    first = tmp_path / "m-00001-of-00002.gguf"
    first.symlink_to(model("hybrid").path)
    with pytest.raises(StartupError, match=r"m-00002-of-00002\.gguf is missing"):
        read_model_file(first)


@pytest.mark.parametrize("weights", ["hybrid", "smollm"])
def test_the_header_predicts_the_size_of_a_snapshot(engine, weights, request):
    asked = [decision(words(60, "size"), id=name) for name in "ab"]
    timing = request.getfixturevalue(weights).ok({"decisions": asked})["timing"]
    predicted = read_model_file(model(weights).path).sequence_bytes(timing["prefix_tokens"])
    assert predicted == pytest.approx(timing["branch_state_bytes"], rel=0.05)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("limits", "cores"),
    [
        ({"cpu.max": "max 100000"}, 4),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_threads_are_physical_cores_within_the_containers_limit(tmp_path, limits, cores):
    siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write(tmp_path, {siblings.format(n): f"{n % 4},{n % 4 + 4}\n" for n in range(8)})
    write(tmp_path / "fs/cgroup", limits)
    assert usable_cores(tmp_path, set(range(8))) == cores


def test_memory_is_within_the_containers_limit(tmp_path):
    write(tmp_path, {"fs/cgroup/memory.max": str(512 * MIB)})
    assert usable_memory_mib(tmp_path) == 512


@pytest.mark.parametrize("memory_mib", [5120, 8192, 65536])
def test_weights_slots_and_cache_fit_in_memory(memory_mib):
    plan = plan_engine(
        cores=2,
        memory_mib=memory_mib,
        gpu_memory_mib=0,
        model_bytes=3000 * MIB,
        context_tokens=4096,
        slot_bytes=800 * MIB,
    )
    assert 3000 + 800 * plan.slots + plan.cache_mib + 1024 <= memory_mib


def test_engine_settings_become_flags_as_in_awss_container():
    given = {"CTX_SIZE": "999", "MLOCK": "TRUE", "FIT": "false", "MODEL_DIR": "/x"}
    environ = {f"SM_LLAMA_CPP_{name}": value for name, value in given.items()}
    settings = read_settings(environ | {"SEMIF_N_GPU_LAYERS": "-1"}).model
    weights = read_model_file(model("hybrid").path)
    line = " ".join(engine_arguments(settings, weights, plan_for(settings, weights, {}), Path()))
    assert (line.count("--ctx-size"), "--ctx-size 999 " in line) == (1, True)
    assert "--n-gpu-layers 999" in line
    assert line.endswith("--mlock")
    assert "--fit" not in line
    assert "--model-dir" not in line


def test_gpus_are_read_from_the_engines_listing(tmp_path):
    listing = "Available devices:\n  BLAS: MKL (0 MiB, 0 MiB free)\n  CUDA0: NVIDIA L40S (45458 MiB, 45000 MiB free)"  # noqa: E501
    write(tmp_path, {"engine": f"#!/bin/sh\necho '{listing}'"})
    (tmp_path / "engine").chmod(0o755)
    assert find_gpus(str(tmp_path / "engine")) == {"CUDA0": 45458}


@pytest.mark.parametrize(("extra", "status"), [({}, 0), ({"SM_LLAMA_CPP_GONE": "true"}, 1)])
def test_the_image_builds_check_of_the_engines_flags(engine, extra, status):
    environment = os.environ | extra | {"PATH": str(ENGINES[engine]().parent)}
    command = [sys.executable, "-m", "decision_runtime", "check"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == status
    assert ("--gone" if status else "engine_accepted") in result.stdout


@pytest.mark.parametrize("flag", ["--embeddings", "--mmproj", "--image-max-tokens"])
def test_that_check_covers_the_flags_of_trained_models_and_of_images(flag, tmp_path):
    refusal = f'case " $* " in *" {flag} "*) echo "invalid argument: {flag}"; exit 1;; esac'
    (engine := tmp_path / "llama-server").write_text(f"#!/bin/sh\n{refusal}\necho 'version: 1'\n")
    engine.chmod(0o755)
    command = [sys.executable, "-m", "decision_runtime", "check"]
    environment = os.environ | {"PATH": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, f"invalid argument: {flag}" in result.stdout) == (1, True)


@pytest.mark.parametrize("host", ["a..b", "x" * 70, "203.0.113.1"])
def test_a_host_that_cannot_be_listened_on_is_named(host):
    environment = os.environ | {
        "PATH": str(ENGINES["packaged"]().parent),
        "SEMIF_HOST": host,
        "SEMIF_GGUF_PATH": str(model("hybrid").path),
    }
    command = [sys.executable, "-m", "decision_runtime", "serve"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert f"SEMIF_HOST ('{host}')" in result.stdout.splitlines()[-1]


def test_the_runtime_imports_nothing_heavy():
    code = "import sys, decision_runtime.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aws_cdk", "boto3", "numpy", "decision_client", "decision_cdk"} & set(loaded)


@pytest.mark.parametrize("family", [None, "laya"])
def test_a_native_model_is_no_ranker_whatever_its_pooling(family):
    metadata = {"general.architecture": "x", "x.pooling_type": 4, "x.decision.type": family}
    file = ModelFile(
        path=Path("x"), size_bytes=1, metadata=metadata, vocab_size=1, special_tokens={}
    )
    assert file.is_ranker == file.lacks_pooler == (family is None)
