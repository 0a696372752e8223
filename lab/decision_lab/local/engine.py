"""Finds a llama-server that can run a model: on PATH, from conda-forge, or compiled here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from decision_core.errors import StartupError
from decision_core.model_file import ModelFile, read_model_file
from decision_core.provisioning.engine_recipe import recipe_hash
from decision_lab.errors import LocalError
from decision_lab.installed import require
from decision_lab.local.background import background_loop
from decision_lab.local.cache import cache_entry
from decision_lab.local.kernels import for_this_processor
from decision_lab.progress import log

PACKAGED_BUILD = 9222
#: The first build that runs every model of the catalogue, with images.
OLDEST_NATIVE_BUILD = 11418
_COMPILER = "decision_core.provisioning.engine_recipe.compile"
BUILD_TOOLS = ("cc", "c++", "ar", "ranlib")


def engine_for(*weights: Path) -> Path | None:
    """None if the runtime runs all these models in its own process."""
    from decision_runtime.encoder import runs_in_process  # not in the client alone

    needing = [each for each in weights if not runs_in_process(read_local(each))]
    return llama_server_for(*needing) if needing else None


def read_local(weights: Path) -> ModelFile:
    try:
        return read_model_file(weights)
    except StartupError as error:
        raise LocalError(str(error)) from error


def llama_server_for(*weights: Path) -> Path:
    """The path of a llama-server that can run all these models."""
    native = [each for each in weights if read_local(each).decision_type]
    if found := shutil.which("llama-server"):
        if not native or runs_native_models(Path(found)):
            return Path(found)
        log.info(f"{native[0].name} needs a newer llama.cpp than {found}")
    return recent_engine() if native else packaged_engine()


def runs_native_models(engine: Path) -> bool:
    version = re.search(r"^version: (?:.*\(build )?(\d+)", _output(engine, "--version"), re.M)
    if version and int(version[1]) > 1:
        return int(version[1]) >= OLDEST_NATIVE_BUILD
    # Compiled from an archive or a shallow clone, an engine calls itself build 0 or 1.
    return "decision" in _output(engine, "--help")


def _output(engine: Path, flag: str) -> str:
    try:
        result = subprocess.run([engine, flag], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (result.stdout + result.stderr).decode(errors="replace")


def packaged_engine() -> Path:
    with cache_entry(f"llama.cpp-{PACKAGED_BUILD}") as prefix:
        finished = prefix / ".finished"
        if not finished.exists():
            log.info(f"Installing llama.cpp build {PACKAGED_BUILD} from conda-forge")
            install_from_conda_forge([f"llama.cpp =={PACKAGED_BUILD} cpu*"], prefix)
            finished.touch()
    return prefix / "bin" / "llama-server"


def recent_engine() -> Path:
    """Compiled by the image's own recipe, once. It has no BLAS, and it runs decision models."""
    with cache_entry(f"llama.cpp-{recipe_hash()}") as folder:
        finished = folder / ".finished"
        if not finished.exists():
            log.info("Compiling llama.cpp, once. On two cores it takes ten minutes or more.")
            command = [sys.executable, "-m", _COMPILER, str(folder)]
            with for_this_processor(compiler_environment()) as environment:
                compiled = subprocess.run(command, env=environment, stdout=sys.__stderr__)
            if compiled.returncode:
                raise LocalError("llama.cpp did not compile; the compiler's messages are above")
            finished.touch()
    return folder / "llama-server"


def compiler_environment() -> dict[str, str]:
    """The environment to compile in: with this machine's compilers, or else conda-forge's."""
    if all(map(shutil.which, BUILD_TOOLS)):
        return dict(os.environ)
    # An engine that is compiled with this needs its libraries, so the two are deleted together.
    with cache_entry("compiler") as prefix:
        # The compiler's package has `ar` and `ranlib` only under prefixed names.
        binutils = ["binutils"] if sys.platform == "linux" else []
        install_from_conda_forge(["cxx-compiler", *binutils], prefix)
    tools = prefix / "bin"
    return {**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}


def install_from_conda_forge(specs: list[str], prefix: Path) -> None:
    require("Fetching llama-server", "local", "rattler")
    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    try:
        with background_loop() as loop:
            loop.run(install())
    except Exception as error:  # rattler's exceptions share no base
        raise LocalError(
            f"could not install {', '.join(specs)} from conda-forge: {error}\n"
            "Install llama.cpp yourself and put llama-server on PATH."
        ) from error
