"""An application installs the client from a git URL, and gets boto3 and a few small libraries."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest

from decision_client import __version__
from tests.client.manual import examples
from tests.packaging.test_install import ROOT, from_git, install, only, run
from tests.support.trained_models import QUESTIONS, trained_model

APPLICATION = """\
import sys
from importlib.util import find_spec
from decision_client import Choice, DecisionClient, OpenAIRoute

assert not any(map(find_spec, ["aws_cdk", "aiohttp", "numpy", "onnxruntime", "httpx2"]))
assert OpenAIRoute("router").token()
for client in DecisionClient(url=sys.argv[1]), DecisionClient("router", endpoint_url=sys.argv[1]):
    print(*client.decide("Late.", Choice("Which?", ["a", "b"])).probabilities)
"""


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    return f"{from_git(tmp_path_factory.mktemp('source'))}#subdirectory=client"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = (sys.executable, "-m", "build", "--no-isolation", f"--outdir={folder}")
    run(*build, ROOT / "client", cwd=folder)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def site(git_url, tmp_path_factory):
    install(git_url, folder := tmp_path_factory.mktemp("site"))
    return folder


def test_it_decides_without_the_cdk_or_the_runtime(site, gateway):
    output = run(sys.executable, "-S", "-c", APPLICATION, gateway, cwd=site, env=only(site))
    assert output == "a b\na b\n"
    assert (site / "decision_client" / "py.typed").exists()
    [licence] = site.glob("cdk_decision_endpoints_client-*/licenses/LICENSE")
    assert licence.read_text() == (ROOT / "LICENSE").read_text()


def test_the_manuals_tests_pass_with_the_client_alone_and_no_network(site):
    refuse = "import sys; sys.addaudithook(lambda event, _: event == 'socket.connect' and 1 / 0)"
    each = "print(len([test() for name, test in dict(vars()).items() if name[:5] == 'test_']))"
    code = "\n".join([refuse, *examples("clients.md", "Testing your application"), each])
    assert run(sys.executable, "-S", "-c", code, cwd=site, env=only(site)) == "4\n"


def test_a_lambda_function_needs_only_the_sdks_folder(site, gateway, tmp_path):
    in_lambda = ("boto", "dateutil", "jmespath", "s3transfer", "six", "tzdata", "urllib3")
    for entry in site.iterdir():
        if entry.name.startswith(in_lambda):
            (tmp_path / entry.name).symlink_to(entry)
    shutil.copytree(site / "decision_client", tmp_path / "decision_client")
    absent = ["decision_cli", "decision_core", "pydantic"]
    code = f"{APPLICATION}assert not any(map(find_spec, {absent}))"
    output = run(sys.executable, "-S", "-c", code, gateway, cwd=tmp_path, env=only(tmp_path))
    assert output == "a b\na b\n"


def test_a_wheel_built_through_the_sdist_holds_the_same_files(site, wheel):
    with zipfile.ZipFile(wheel) as archive:
        built = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for path in site.glob("decision_*/**/*") if path.is_file())
    direct = {str(path.relative_to(site)) for path in files if path.suffix != ".pyc"}
    assert built == direct
    assert wheel.name.startswith(f"cdk_decision_endpoints_client-{__version__}-")
    assert {name.split("/")[0] for name in built} == {
        "decision_cli",
        "decision_client",
        "decision_core",
        "decision_lab",
        "decision_runtime",
    }


def test_the_scripting_names_and_the_module_run_without_the_runtime(site):
    code = "from decision_cli.scripting import add_target, client_for"
    run(sys.executable, "-S", "-c", code, cwd=site, env=only(site))
    assert "QWEN" in run(
        sys.executable, "-S", "-m", "decision_client", "models", cwd=site, env=only(site)
    )


def test_commands_work_or_say_what_to_install(site, gateway):
    for arguments, status, text in [
        (["invoke", "--url", gateway, "--state", "s", "--question", "Is it?"], 0, "confidence"),
        (["batch", "absent.jsonl", "--model", "scorer"], 2, "no file at or under"),
        (["doctor", "--profile", "absent"], 2, "profile (absent) could not be found"),
        (["local"], 2, "tokenizers: install this package with its [local] extra"),
        (["invoke", "--model", __file__, "--state=s", "--question=Is it?"], 2, "[runtime] extra"),
        (["models"], 0, "QWEN3_5_4B"),
        (["train", "cases.csv", "--out=team.gguf"], 2, "with its [train] extra"),
        (["calibrate", "run"], 2, "numpy, scipy: install this package with its [evaluate] extra"),
        (["proxy", "--endpoint", "router"], 2, "[proxy] extra"),
    ]:
        command = [sys.executable, "-S", site / "bin" / "decisions", *arguments]
        result = subprocess.run(command, cwd=site, env=only(site), capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert text in result.stdout + result.stderr


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_with_the_runtime_extra_a_model_answers_with_no_network(source, request, tmp_path):
    (site := tmp_path / "site").mkdir()
    install(request.getfixturevalue(source), site, "runtime")
    shutil.copy(trained_model(), tmp_path / "team.gguf")
    (tmp_path / "questions.json").write_text(json.dumps({"team": QUESTIONS["team"]}))
    (tmp_path / "inbox.csv").write_text("text\nMy parcel is late.\n")
    [code] = examples("own-server.md", "In your process")
    [command] = examples("own-server.md", "In your process", "sh")
    # Not even loopback is up. There is no llama-server to be found, and no cache.
    alone = (shutil.which("unshare"), "--net", "--map-root-user", sys.executable, "-S")
    bare = {"PYTHONPATH": str(site), "PATH": "", "HOME": str(tmp_path)}

    assert run(*alone, "-c", f"{code}print(answer.top)", cwd=tmp_path, env=bare) == "billing\n"
    run(*alone, site / "bin/decisions", *command.split()[1:], cwd=tmp_path, env=bare)

    assert "My parcel is late.,shipping," in (tmp_path / "labelled.csv").read_text()
    installed = {each.name: each for each in metadata.distributions(path=[str(site)])}
    assert not {"aws-cdk-lib", "torch", "scipy", "py-rattler"} & installed.keys()
    files = [file for each in installed.values() for file in each.files if file.size]
    assert sum(file.size for file in files) < 260e6  # pip's bytecode adds the rest of 300 MB


def test_the_distribution_and_its_command_have_the_version(site):
    [installed] = metadata.distributions(name="cdk-decision-endpoints-client", path=[str(site)])
    command = (sys.executable, "-S", site / "bin" / "decisions", "--version")
    assert installed.version == __version__
    assert run(*command, cwd=site, env=only(site)) == f"decisions {__version__}\n"


def test_both_distributions_need_one_python_and_one_boto3():
    main, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "client")
    )
    for key in ("requires-python", "scripts"):
        assert client[key] == main[key]
    assert set(client["dependencies"]) < set(main["dependencies"])
    # An error names an extra without knowing which of the two is installed.
    for extra, needs in main["optional-dependencies"].items():
        own = {each.replace("-client[", "[") for each in client["optional-dependencies"][extra]}
        assert own - set(main["dependencies"]) == set(needs), extra
