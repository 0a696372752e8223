"""Gathers the Python packages that run in Lambda, in CodeBuild and in the image."""

import hashlib
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path

from aws_cdk import Stage
from constructs import Construct

_LEFT_OUT = shutil.ignore_patterns(
    # No endpoint runs `provisioning`, so a new price or catalogue entry must not change its image.
    "provisioning",
    # The training image does hold that and the lab, but it runs none of these.
    *("prices.py", "captures", "prediction"),
    *("py.typed", "__pycache__", "*.pyc", ".*", "*~", "*.orig", "*.rej"),
)
# The CDK zips each file with its mode, and Lambda reads it as another user.
_MODE = 0o644


def sources_folder(scope: Construct) -> Path:
    """Not a temporary folder: under `--no-staging` the CLI reads it after the app has ended."""
    stage = Stage.of(scope)
    assert stage is not None, "every stack is in an App"
    return Path(stage.outdir, "decision-sources").resolve()


def gather(scope: Construct, *packages: str, under: str = "") -> str:
    """Copy installed packages side by side, for use as an asset, and return the folder.

    Only names and contents are copied, so any kind of install, under any umask, gives the same zip.
    A single module keeps its full name.
    """
    names = "-".join(package.rpartition(".")[2] for package in packages)
    folder = sources_folder(scope) / names
    shutil.rmtree(folder, ignore_errors=True)
    for name, path in _files(packages):
        (folder / under / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / under / name)
    # An asset's hash leaves modes out, and a zip that is already uploaded is never replaced.
    (folder / "MODE").write_bytes(b"%o" % _MODE)
    for path in filter(Path.is_file, folder.rglob("*")):
        path.chmod(_MODE)
    return str(folder)


def write_source(scope: Construct, name: str, file: str, text: str) -> str:
    """Write one file for use as an asset, and return its folder."""
    (path := sources_folder(scope) / name / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(_MODE)
    return str(sources_folder(scope) / name)


def checksums(*packages: str) -> dict[str, str]:
    """The SHA-256 of each file that `gather` copies."""
    return {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in _files(packages)}


def locate(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is missing; reinstall cdk-decision-endpoints")
    return Path(spec.origin).parent


def _files(packages: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    for package in packages:
        root, (*parents, last) = locate(package), package.split(".")
        if root.name != last:
            yield from _module_files(root / f"{last}.py", parents)
            continue
        for path in root.rglob("*"):
            if path.is_file() and not _LEFT_OUT(root, list(path.relative_to(root).parts)):
                yield path.relative_to(root.parent).as_posix(), path


def _module_files(module: Path, parents: list[str]) -> Iterator[tuple[str, Path]]:
    top = module.parents[len(parents)]
    inits = (folder / "__init__.py" for folder in module.parents[: len(parents)])
    return ((path.relative_to(top).as_posix(), path) for path in (*inits, module))


# Read from the file, because importing the client would load boto3.
__version__: str = run_path(str(locate("decision_client") / "_version.py"))["__version__"]
