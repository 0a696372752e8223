"""An outside System One client, run as its users run it."""

import json
import subprocess
import sys
from pathlib import Path

from tests.client.proxies import proxy_to


def jevbench(command, url, *flags, cwd):
    program = Path(sys.executable).with_name("jevbench")
    arguments = [program, command, "--url", url, "--model", "any", *flags]
    result = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_check_passes_directly_and_through_the_proxy(gateway, tmp_path):
    with proxy_to(gateway) as proxy:
        for url in (gateway, proxy):
            assert "check: OK" in jevbench("check", f"{url}/v1/systemone", cwd=tmp_path)


def test_the_example_suite_runs(gateway, tmp_path):
    flags = ("--suite", "examples", "--no-cache", "--out", "report.json")
    assert "50 scored relations" in jevbench(
        "eval", f"{gateway}/v1/systemone", *flags, cwd=tmp_path
    )
    report = json.loads((tmp_path / "report.json").read_text())
    # The one score that is the server's doing and not the (random) model's: batch independence.
    assert report["scores"]["pillars"]["BAT"] == 1
