"""Which tests `make test-fast` leaves out, and what happens to one that it should have left out."""

import subprocess

import pytest

from decision_cli.local.cache import cache_dir
from tests.support import emulator, fast, servers


def stopped():
    return pytest.raises(pytest.fail.Exception, match=r"Mark it with @pytest\.mark\.slow")


@pytest.mark.parametrize("program", sorted(fast.PROGRAMS))
def test_an_unmarked_test_cannot_start_a_heavy_program(tmp_path, program):
    with stopped():
        subprocess.run([tmp_path / program])


def test_an_unmarked_test_cannot_start_the_emulator():
    with stopped():
        subprocess.run([emulator.PYTHON, "--version"])


def test_an_unmarked_test_cannot_read_the_cache():
    with stopped():
        (cache_dir() / "model.gguf").read_bytes()


@pytest.fixture
def start_a_server():
    return lambda: servers.server()


def test_a_test_is_marked_through_its_fixture_and_what_that_calls(request, start_a_server):
    assert request.node.get_closest_marker("slow")


def test_a_light_helper_from_the_same_module_marks_nothing(request):
    assert servers.decision()
    assert not request.node.get_closest_marker("slow")
