"""Installs or compiles a llama-server for this machine, once."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from decision_cli.common.installed import require
from decision_cli.common.terminal import say
from decision_cli.errors import LocalError
from decision_cli.local.cache import cache_entry
from decision_core.provisioning.engine_recipe import recipe_hash

PACKAGED_BUILD = 9222
_COMPILER = "decision_core.provisioning.engine_recipe.compile"
BUILD_TOOLS = ("cc", "c++", "ar", "ranlib")


def packaged_engine() -> Path:
    with cache_entry(f"llama.cpp-{PACKAGED_BUILD}") as prefix:
        finished = prefix / ".finished"
        if not finished.exists():
            say(f"Installing llama.cpp build {PACKAGED_BUILD} from conda-forge")
            install_from_conda_forge([f"llama.cpp =={PACKAGED_BUILD} cpu*"], prefix)
            finished.touch()
    return prefix / "bin" / "llama-server"


def recent_engine() -> Path:
    """Compiled by the image's own recipe, once. It has no BLAS, and it runs decision models."""
    with cache_entry(f"llama.cpp-{recipe_hash()}") as folder:
        finished = folder / ".finished"
        if not finished.exists():
            say("Compiling llama.cpp, once. On two cores it takes 15 minutes.")
            command = [sys.executable, "-m", _COMPILER, str(folder)]
            if subprocess.run(command, env=compiler_environment(), stdout=sys.stderr).returncode:
                raise LocalError("llama.cpp did not compile; the compiler's messages are above")
            finished.touch()
    return folder / "llama-server"


def compiler_environment() -> dict[str, str]:
    """With this machine's compilers, else with conda-forge's."""
    if all(map(shutil.which, BUILD_TOOLS)):
        return dict(os.environ)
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
        asyncio.run(install())
    except Exception as error:  # rattler's exceptions share no base
        raise LocalError(
            f"could not install {', '.join(specs)} from conda-forge: {error}\n"
            "Install llama.cpp yourself and put llama-server on PATH."
        ) from error
