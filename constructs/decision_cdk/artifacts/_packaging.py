"""Gathers the Python packages that run in Lambda and CodeBuild."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from aws_cdk import Stage
from constructs import Construct

# No container runs `provisioning`, so a new price or catalogue entry must not change an image.
_LEFT_OUT = shutil.ignore_patterns(
    "provisioning", "__pycache__", "*.pyc", ".*", "*~", "*.orig", "*.rej"
)


def gather(scope: Construct, *packages: str) -> str:
    """Copy installed packages side by side, for use as an asset, and return the folder.

    Only names and contents are copied, so a wheel, a git and an editable install hash alike.
    """
    stage = Stage.of(scope)
    assert stage is not None, "every stack is in an App"
    names = [package.rpartition(".")[2] for package in packages]
    # Not a temporary folder: under `--no-staging` the CLI reads it after the app has ended.
    folder = Path(stage.outdir, "decision-sources", "-".join(names)).resolve()
    shutil.rmtree(folder, ignore_errors=True)
    for package, name in zip(packages, names, strict=True):
        _copy(_locate(package), folder / name)
    return str(folder)


def _locate(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is missing; reinstall cdk-decision-endpoints")
    return Path(spec.origin).parent


def _copy(source: Path, target: Path) -> None:
    # Not copytree, which would carry over the modes of a read-only install.
    target.mkdir(parents=True)
    names = [child.name for child in source.iterdir()]
    for name in set(names) - _LEFT_OUT(source, names):
        if (source / name).is_dir():
            _copy(source / name, target / name)
        else:
            shutil.copyfile(source / name, target / name)
