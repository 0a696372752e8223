import os
import sys

from decision_cli.offline import offline_environment
from tests.support import assemblies, suites

# Before any test imports boto3 or starts the CDK: nothing here may reach a real account.
_offline = offline_environment(os.environ)
os.environ.clear()
os.environ.update(_offline)
# One thread for each engine and BLAS: on a busy machine, two spin while they wait for each other.
os.environ.update(
    SEMIF_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
)

# The folders with long files go first, so that the workers finish together. The deploys lead,
# because they need no compiled engine and CI may still be compiling it.
FIRST_FOLDERS = ["deploy", "tuning", "image", "runtime", "packaging"]


def pytest_addoption(parser):
    parser.addoption(
        "--suite",
        choices=["quick", "rest"],
        help="only the files in tests/quick.txt, or the others",
    )


def pytest_configure(config):
    if config.getoption("--suite") == "quick":
        sys.addaudithook(suites.refuse_heavy_tools)
        # The hook does not see into a subprocess, where this makes a compile fail at its start.
        os.environ.update(CC="false", CXX="false")


def pytest_ignore_collect(collection_path, config):
    suite = config.getoption("--suite")
    return True if suite and suites.is_left_out(collection_path, suite) else None


def pytest_collection_modifyitems(items):
    ranks = {suites.TESTS / name: rank for rank, name in enumerate(FIRST_FOLDERS)}
    items.sort(key=lambda item: ranks.get(item.path.parent, len(ranks)))


def pytest_sessionfinish():
    # Not at exit, because xdist kills a worker ten seconds after it has finished.
    assemblies.delete_all()
