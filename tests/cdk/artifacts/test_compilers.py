"""Which compilers and headers the engine's build installs, and whether they are enough."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from decision_cdk.artifacts import Accelerator, BaseImage, EngineImage, _imager
from decision_lab.local.llama_source import llama_source
from tests.cdk.artifacts.cuda_headers import include_folders
from tests.cdk.artifacts.synthesis import new_stack
from tests.cdk.synth import Synthesized

SCRIPT = Path(_imager.__file__).with_name("compile_engine.sh")
# What `nvcc --dryrun` passes to the C++ preprocessor, once for the host and once for each GPU.
AS_NVCC = (
    "c++ -std=c++17 -x c++ -D__CUDACC__ -D__NVCC__ -D__CUDACC_EXTENDED_LAMBDA__ "
    "-D__CUDACC_VER_MAJOR__=13 -D__CUDACC_VER_MINOR__=0 -D__CUDACC_VER_BUILD__=88 "
    "-D__CUDA_ARCH_LIST__=750,860,890 -include cuda_runtime.h"
)


def run_script(folder, machine, architectures=""):
    """On a base image of scripts that only echo. Returns dnf's arguments and the compiler."""
    tools = {"uname": machine, "dnf": "$*", "python3": "CXX=$CXX", "tar": "", "gzip": ""}
    for name, output in tools.items():
        (folder / name).write_text(f'#!/bin/sh\necho "{output}"\n')
        (folder / name).chmod(0o755)
    for name in ("cut", "dirname", "readlink", "tr"):
        (folder / name).symlink_to(shutil.which(name))
    environment = {"PATH": str(folder), "CUDA_VERSION": "13.0.2"}
    command = ["/bin/sh", SCRIPT, "/opt/engine", architectures]
    return subprocess.check_output(command, env=environment, text=True).splitlines()


@pytest.mark.parametrize(
    ("machine", "packages", "compiler"),
    [("x86_64", "gcc gcc-c++", ""), ("aarch64", "gcc14 gcc14-c++", "gcc14-g++")],
)
def test_graviton_gets_a_compiler_that_knows_armv9(tmp_path, machine, packages, compiler):
    installed, compiled = run_script(tmp_path, machine)
    assert installed.endswith(f"=False {packages}")
    assert compiled == f"CXX={compiler}"


@pytest.fixture(scope="module")
def cuda_packages(tmp_path_factory):
    installed, _ = run_script(tmp_path_factory.mktemp("base"), "x86_64", "89")
    return [word.removesuffix("-13-0") for word in installed.split() if word.endswith("-13-0")]


def preprocess(folder, packages, *flags):
    ggml = llama_source() / "ggml"
    sources = sorted((ggml / "src/ggml-cuda").rglob("*.cu"))
    assert len(sources) > 100
    # As one file, which reads CUDA's large headers once instead of hundreds of times.
    (folder / "all.cu").write_text("".join(f'#include "{source}"\n' for source in sources))
    folders = [ggml / "include", ggml / "src"]
    folders += [each for package in packages for each in include_folders(package)]
    return subprocess.run(
        [*AS_NVCC.split(), *flags, *(f"-I{each}" for each in folders), "-w", "-M", "all.cu"],
        cwd=folder,
        env={"PATH": os.environ["PATH"]},  # CPATH could name this machine's own toolkit
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("gpu", [None, 750, 860, 890])
def test_the_cuda_sources_find_every_header_in_what_is_installed(tmp_path, cuda_packages, gpu):
    result = preprocess(tmp_path, cuda_packages, *([f"-D__CUDA_ARCH__={gpu}"] if gpu else []))
    assert result.returncode == 0, result.stderr
    assert "/cub/cub.cuh" in result.stdout


@pytest.mark.parametrize(
    ("package", "header"),
    [
        ("cuda-minimal-build", "cuda_runtime.h"),
        ("cuda-nvml-devel", "nvml.h"),
        ("libcublas-devel", "cublas_v2.h"),
    ],
)
def test_they_fail_without_one_package(tmp_path, cuda_packages, package, header):
    result = preprocess(tmp_path, [each for each in cuda_packages if each != package])
    assert result.returncode != 0
    assert header in result.stderr


def test_a_cpu_engine_keeps_its_released_tag(tmp_path):
    """A new recipe must change this. A change that only a GPU sees must not."""
    stack = new_stack(tmp_path)
    EngineImage(stack, "Engine", base=BaseImage(stack, "Base", accelerator=Accelerator.CPU))
    source_hash = Synthesized(stack).one("Custom::EngineImage")["SourceHash"]
    assert source_hash == "e33974a893f0aa820b6f3dfda4211b94d867ef665174468c65d94601a11107ce"
