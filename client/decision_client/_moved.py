"""Serves the names that were released under `decision_client`, and now belong to the command."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # By name and on first use, so that the SDK works without `decision_cli`.
    return getattr(import_module("decision_cli.scripting"), name)
