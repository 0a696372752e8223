"""Splits the tests into the quick suite, which tests/quick.txt lists, and the rest."""

import re
from pathlib import Path

import pytest

from decision_core.provisioning.engine_recipe import recipe_hash

TESTS = Path(__file__).parents[1]
QUICK = [
    TESTS / line
    for line in (TESTS / "quick.txt").read_text().splitlines()
    if line and not line.startswith("#")
]
# These locks are taken before anything is compiled, and also before a finished build is used.
_COMPILERS_LOCKS = (f"llama.cpp-{recipe_hash()}.lock", "compiler.lock")
_HEAVY_PROGRAMS = re.compile(r"\.venv-(lora|frameworks|oldest-cdk)|buildah$")


def is_left_out(path: Path, suite: str) -> bool:
    """Whether a suite, "quick" or "rest", has nothing in this file or folder."""
    if suite == "quick":
        return not any(file.is_relative_to(path) for file in QUICK)
    return path in QUICK


def refuse_heavy_tools(event: str, arguments: tuple) -> None:
    """An audit hook. It fails a quick test also on a machine that has the tool."""
    if event == "open" and str(arguments[0]).endswith(_COMPILERS_LOCKS):
        _refuse("the compiler")
    if event == "subprocess.Popen" and (found := _HEAVY_PROGRAMS.search(str(arguments[0]))):
        _refuse(found[0])
    if event == "subprocess.Popen" and "browser.mjs" in str(arguments[1]):
        _refuse("the browser")


def _refuse(tool: str) -> None:
    pytest.fail(f"This test needs {tool}, so it belongs to `make test-all`: see tests/quick.txt.")
