"""Which tests `make test` runs, and what happens to one that needs more than it installs."""

import os
import subprocess
import sys

import pytest

from tests.support.suites import QUICK, TESTS, is_left_out


def test_each_listed_file_exists():
    assert [file for file in QUICK if not file.is_file()] == []


def test_each_file_is_in_exactly_one_suite():
    for file in TESTS.rglob("test_*.py"):
        way = [path for path in (file, *file.parents) if path.is_relative_to(TESTS)]
        left_out = [any(is_left_out(path, suite) for path in way) for suite in ("quick", "rest")]
        assert left_out == [file not in QUICK, file in QUICK], file


HEAVY_TESTS = """
import subprocess

from tests.support import browser, servers


def test_compiler():
    servers.recent_engine()


def test_pytorch():
    subprocess.run([".venv-lora/bin/python", "--version"])


def test_buildah():
    subprocess.run(["buildah", "--version"])


def test_browser(monkeypatch):
    monkeypatch.setattr(browser, "chromium_path", lambda: "chromium")
    with browser.running_browser():
        pass
"""


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    (file := tmp_path_factory.mktemp("heavy") / "test_heavy.py").write_text(HEAVY_TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--suite=quick", file]
    environment = os.environ | {"DECISIONS_CACHE": str(file.parent)}
    return subprocess.run(
        command, cwd=TESTS.parent, env=environment, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("tool", ["the compiler", ".venv-lora", "buildah", "the browser"])
def test_a_quick_test_fails_when_it_reaches_for_a_heavy_tool(shown, tool):
    assert f"Failed: This test needs {tool}, so it belongs to `make test-all`" in shown
