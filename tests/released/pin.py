"""Pins a release: `python -m tests.released.pin COMMIT` rewrites `pinned/` from that commit."""

import io
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from decision_cli.offline import offline_environment

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PINNED = HERE / "pinned"
#: What `cdk deploy` needs of the release. It is stored because a clone may lack the history.
APP = PINNED / "app.tar.xz"


def package_roots(checkout):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    return sorted({str(Path(package).parent) for package in packages})


def python_path(checkout):
    """Puts the checkout's packages before the installed ones."""
    return os.pathsep.join(str(checkout / root) for root in package_roots(checkout))


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def pin(commit):
    with tempfile.TemporaryDirectory() as folder:
        checkout, out = Path(folder, "release"), Path(folder, "pinned")
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
            archive.extractall(checkout, filter="data")
        shutil.copytree(HERE, checkout / "tests/released", dirs_exist_ok=True)
        out.mkdir()
        subprocess.run(
            [sys.executable, "-m", "tests.released.record", out],
            cwd=checkout,
            env=offline_environment(os.environ) | {"PYTHONPATH": python_path(checkout)},
            check=True,
        )
        libraries = [root for root in package_roots(checkout) if root != "client"]
        app = git("archive", commit, "app.py", "cdk.json", "pyproject.toml", "stacks", *libraries)
        (out / APP.name).write_bytes(lzma.compress(app))
        (out / "commit.txt").write_bytes(git("rev-parse", f"{commit}^{{commit}}"))
        shutil.copytree(out, PINNED, dirs_exist_ok=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    pin(sys.argv[1])
