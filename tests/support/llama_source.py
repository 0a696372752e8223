"""The source of the pinned llama.cpp, for tests that read its templates, vocabularies or code."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from decision_cli.local.cache import cache_entry
from decision_core.provisioning import engine_recipe

RECIPE = Path(engine_recipe.__file__).parent
LOCKED = ("--quiet", "--disable-pip-version-check", "--require-hashes", "--no-deps", "-r")


@cache
def llama_source():
    with cache_entry(f"llama.cpp-source-{engine_recipe.recipe_hash()}") as target:
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent) as folder:
                _fetch(Path(folder)).rename(target)
    return target


def _fetch(work):
    def run(*command):
        subprocess.run([str(part) for part in command], check=True)

    pip = work / "tools" / "bin" / "pip"
    run(sys.executable, "-m", "venv", work / "tools")
    run(pip, "install", "--only-binary=:all:", *LOCKED, RECIPE / "tools.txt")
    download = ("download", "--no-binary=:all:", "--no-build-isolation", "--dest", work)
    run(pip, *download, *LOCKED, RECIPE / "source.txt")
    [archive] = work.glob("*.tar.gz")
    run("tar", "-xzf", archive, "-C", work)
    [source] = work.glob("*/vendor/llama.cpp")
    return source
