"""The locks in requirements/, which `make lock` writes."""

import re

import pytest

from tests.packaging.test_install import ROOT

LAYERS = ("demo", "bench", "setup")
DEVELOPMENT = {"cdk-nag", "langchain-core", "mypy", "pytest", "ruff"}


def text_of(lock):
    return (ROOT / "requirements" / f"{lock}.txt").read_text()


def pins(lock):
    return set(re.findall(r"^([\w.-]+)==(\S+)", text_of(lock), re.M))


def names(lock):
    return {name for name, _ in pins(lock)}


@pytest.mark.parametrize("layer", [*LAYERS, "test", "container"])
def test_locks_that_share_an_environment_agree(layer):
    assert pins(layer) <= pins("dev"), "run `make lock`"


@pytest.mark.parametrize("layer", LAYERS)
def test_only_developers_get_the_tools_of_development(layer):
    assert names("dev") - names(layer) >= DEVELOPMENT


def test_the_demo_needs_neither_the_cdk_nor_scipy():
    assert names("setup") - names("demo") >= {"aws-cdk-lib", "jsii", "scipy"}


@pytest.mark.parametrize(
    "lock", [*LAYERS, "test", "container", "dev", "emulator", "frameworks", "lora", "oldest-cdk"]
)
def test_every_pin_has_a_hash_and_none_has_an_address(lock):
    assert "://" not in text_of(lock)
    for entry in text_of(lock).replace("\\\n", "").splitlines():
        assert re.match(r"[\w.-]+==\S+ .*--hash=sha256:", entry)
