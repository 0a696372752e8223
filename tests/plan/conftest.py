import pytest

from decision_cli.main import main
from tests.client.conftest import emulator

__all__ = ["emulator"]


@pytest.fixture
def plan(capsys):
    """Returns the exit status and the output. `before` is None for what is deployed."""

    def run(before, after, *flags):
        capsys.readouterr()
        against = ["--against", str(before)] if before else []
        status = main(["plan", *against, "--assembly", str(after), *flags])
        return status, capsys.readouterr().out

    return run
