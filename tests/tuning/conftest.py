import pytest

from tests.client.conftest import emulator, s3

__all__ = ["emulator", "s3"]


@pytest.fixture(scope="session")
def setups(tmp_path_factory):
    from tests.tuning.setups import Setups  # the other tests here need no CDK

    return Setups(tmp_path_factory.mktemp("setups"))
