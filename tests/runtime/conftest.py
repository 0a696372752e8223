import pytest
from hypothesis import settings

from decision_lab.local.models import download_checkpoint
from tests.support.reference_model import ReferenceModel
from tests.support.servers import ENGINES, server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    """A test gets the packaged engine, or each in turn if it is marked `both_engines`."""
    if "engine" in metafunc.fixturenames and metafunc.definition.get_closest_marker("both_engines"):
        metafunc.parametrize("engine", ENGINES, indirect=True, scope="module")


@pytest.fixture(scope="module")
def engine(request):
    return getattr(request, "param", "packaged")


@pytest.fixture(scope="module")
def hybrid(engine):
    with server(engine, "hybrid") as running:
        yield running


@pytest.fixture(scope="module")
def smollm(engine):
    with server(engine, "smollm") as running:
        yield running


@pytest.fixture(scope="module")
def reference():
    return ReferenceModel(download_checkpoint("smollm2-135m"))
