"""Picks a llama-server that can run a given model."""

import re
import shutil
import subprocess
from pathlib import Path

from decision_cli.common.terminal import say
from decision_cli.errors import LocalError
from decision_cli.local.engine import packaged_engine, recent_engine
from decision_core.errors import StartupError
from decision_core.model_file import read_model_file

#: The first build that runs every model of the catalogue, with images.
OLDEST_NATIVE_BUILD = 11418


def engine_for(weights: Path) -> Path:
    try:
        native = read_model_file(weights).decision_type
    except StartupError as error:
        raise LocalError(str(error)) from error
    if found := shutil.which("llama-server"):
        if not native or runs_native_models(Path(found)):
            return Path(found)
        say(f"{weights.name} needs a newer llama.cpp than {found}")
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
