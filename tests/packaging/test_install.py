"""The library as a user gets it: installed in another folder, away from this checkout."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from decision_client import __version__

ROOT = Path(__file__).parents[2]
SOURCES = (
    "constructs",
    "core",
    "runtime",
    "cli",
    "client",
    "lab",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    ".gitignore",
)
PACKAGES = sorted(
    str(path.parent.relative_to(ROOT)) for path in ROOT.glob("[a-z]*/decision_*/__init__.py")
)

SMALLEST_APP = """\
from aws_cdk import App, Stack
from decision_cdk import DecisionEndpoint

app = App()
DecisionEndpoint(Stack(app, "Shop"), "Router")
app.synth()
"""
COMPLETE_ENDPOINT = {
    "AWS::S3::Bucket",
    "AWS::ECR::Repository",
    "Custom::StagedModel",
    "Custom::RuntimeImage",
    "AWS::SageMaker::Model",
    "AWS::SageMaker::EndpointConfig",
    "AWS::SageMaker::Endpoint",
    "Custom::EndpointScaling",
    "AWS::CloudWatch::Alarm",
}
# tests/cdk validates the templates; here it would add seconds to every synth.
ENVIRONMENT = os.environ | {"CDK_VALIDATION": "false"}


def run(*command, cwd, env=ENVIRONMENT):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy(names, folder):
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)


def files_in(folder):
    files = (path.relative_to(folder) for path in folder.rglob("[!.]*") if path.is_file())
    return {path for path in files if "__pycache__" not in path.parts}


def from_wheel(folder):
    # `build` makes the wheel from the source distribution, so that is proved as well.
    run(sys.executable, "-m", "build", "--no-isolation", f"--outdir={folder}", ROOT, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def from_git(folder):
    """A repository of the working tree, so that changes count before they are committed."""
    copy(SOURCES, folder)
    own = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("GIT_")}
    own |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (("init",), ("add", "."), ("commit", "--message=Snapshot")):
        run(*git, *arguments, cwd=folder, env=own)
    return f"git+{folder.as_uri()}"


def install(source, site, extra=""):
    """The library, plus links to what it declares that it needs, and nothing else."""
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--isolated")
    run(sys.executable, "-m", "pip", "install", *offline, f"--target={site}", source, cwd=site)
    [library] = metadata.distributions(path=[str(site)])
    pending, seen = [library], set()
    while pending:
        chosen = {"extra": extra if (needing := pending.pop()) is library else ""}
        for requirement in map(Requirement, needing.requires or []):
            applies = requirement.marker is None or requirement.marker.evaluate(chosen)
            if applies and requirement.name not in seen:
                seen.add(requirement.name)
                dependency = metadata.distribution(requirement.name)
                assert dependency.version in requirement.specifier
                pending.append(dependency)
                for top in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
                    if not (site / top).exists():
                        (site / top).symlink_to(dependency.locate_file(top))


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    sites = {}
    for package in (from_wheel, from_git):
        sites[package] = tmp_path_factory.mktemp("site")
        install(package(tmp_path_factory.mktemp("source")), sites[package])
    return sites


def only(site):
    """With `python -S` this hides the virtual environment, and so the editable checkout."""
    return ENVIRONMENT | {"PYTHONPATH": str(site)}


def assembly(outdir):
    files = [*outdir.glob("*.template.json"), *outdir.glob("*.assets.json")]
    return {path.name: path.read_text() for path in files}


@pytest.fixture(scope="module")
def smallest_apps(sites, tmp_path_factory):
    assemblies = {}
    for package, site in sites.items():
        folder = tmp_path_factory.mktemp("app")
        (folder / "app.py").write_text(SMALLEST_APP)
        run(sys.executable, "-S", "app.py", cwd=folder, env=only(site) | {"CDK_OUTDIR": "out"})
        assemblies[package] = assembly(folder / "out")
    return assemblies


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_an_app_of_six_lines_synthesizes_a_complete_endpoint(smallest_apps, package):
    resources = json.loads(smallest_apps[package]["Shop.template.json"])["Resources"]
    assert {resource["Type"] for resource in resources.values()} >= COMPLETE_ENDPOINT


def test_a_wheel_and_a_git_install_give_identical_templates(smallest_apps):
    assert smallest_apps[from_wheel] == smallest_apps[from_git]


def test_those_apps_see_the_installed_copy_and_no_undeclared_package(sites, tmp_path):
    code = (
        "from importlib.util import find_spec\n"
        "print(find_spec('decision_cdk').origin, find_spec('pytest'), sep='\\n')"
    )
    site = sites[from_wheel]
    found = run(sys.executable, "-S", "-c", code, cwd=tmp_path, env=only(site)).splitlines()
    assert found == [str(site / "decision_cdk" / "__init__.py"), "None"]


@pytest.mark.parametrize("package", [from_wheel, from_git])
@pytest.mark.parametrize("folder", PACKAGES)
def test_every_file_of_a_package_is_installed(sites, package, folder):
    """Dockerfiles, the engine's recipe and the runtime's lock are as necessary as the code."""
    installed = files_in(sites[package] / Path(folder).name)
    assert installed == files_in(ROOT / folder)
    assert Path("py.typed") in installed


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_the_distribution_and_the_constructs_have_the_version(sites, package):
    site = sites[package]
    [installed] = metadata.distributions(name="cdk-decision-endpoints", path=[str(site)])
    code = "import decision_cdk; print(decision_cdk.__version__)"
    assert installed.version == __version__
    assert run(sys.executable, "-S", "-c", code, cwd=site, env=only(site)).strip() == __version__


@pytest.mark.parametrize("folder", [*PACKAGES, "stacks", "tools"])
def test_every_folder_of_code_is_a_package(folder):
    """The import contracts do not see into a folder that has no `__init__.py`."""
    for code in (ROOT / folder).rglob("*.py"):
        assert code.with_name("__init__.py").exists()


def test_the_cli_synthesizes_alike_from_any_folder_and_region_without_credentials(sites, tmp_path):
    def synth(name, region, *arguments, cwd, env):
        env = {key: value for key, value in env.items() if "ACCESS_KEY" not in key}
        env |= {"AWS_REGION": region, "CDK_HOME": str(tmp_path)}
        every_stack = "--context=stacks=DecisionCpu,DecisionGpu,ChatCpu,ChatGpu"
        cdk = (ROOT / "node_modules/.bin/cdk", "synth", "--quiet", f"--output={tmp_path / name}")
        run(*cdk, every_stack, *arguments, cwd=cwd, env=env)
        return assembly(tmp_path / name)

    elsewhere = tmp_path / "another folder"
    elsewhere.mkdir()
    copy(("app.py", "cdk.json", "stacks"), elsewhere)
    app = f'--app="{sys.executable}" -S app.py'

    here = synth("here", "eu-central-2", cwd=ROOT, env=ENVIRONMENT)
    there = synth("there", "cn-north-1", app, cwd=elsewhere, env=only(sites[from_wheel]))

    assert len(here) == 8
    assert here == there


def test_the_constructs_folder_does_not_shadow_the_constructs_package():
    assert not (ROOT / "constructs" / "__init__.py").exists(), (
        "this file hides the `constructs` package that the CDK is built on; delete it"
    )
