import pytest
from hypothesis import settings

from decision_lab.local.models import download_checkpoint
from tests.support.reference_model import ReferenceModel
from tests.support.servers import ENGINES, server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    return request.param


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
