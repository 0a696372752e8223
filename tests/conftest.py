import os
from pathlib import Path

import pytest

from decision_cli.local.cache import cache_dir
from decision_cli.offline import offline_environment
from tests.support import assemblies, fast

# Before any test imports boto3 or starts the CDK: nothing here may reach a real account.
_offline = offline_environment(os.environ)
os.environ.clear()
os.environ.update(_offline)


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the tests marked slow")


def pytest_configure(config):
    if config.getoption("--fast"):
        # No folder can be made here, so a subprocess cannot fetch an engine or a model either.
        nowhere = str(Path(os.devnull, "test-fast-has-no-cache"))
        os.environ.update(DECISIONS_CACHE=nowhere, HF_HOME=nowhere, HF_HUB_CACHE=nowhere)
        # The CDK's template validator takes most of a synthesis. `make test` runs it.
        os.environ.update(CDK_VALIDATION="false", PIP_NO_INDEX="true")
    config.pluginmanager.register(fast.Guard(cache_dir(), fast.ROOT / ".venv-emulator"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(fast.is_heavy, items):
        item.add_marker("slow")
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_sessionfinish():
    # Not at exit, because xdist kills a worker ten seconds after it has finished.
    assemblies.delete_all()
