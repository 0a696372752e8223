"""The public part of this package, for scripts and tests. Everything else in it may move."""

import argparse

from decision_cli.flags import endpoint
from decision_cli.flags.endpoint import client_for
from decision_cli.serving.endpoint import local_endpoint
from decision_lab.installed import require_runtime
from decision_lab.local.models import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "add_target", "client_for", "local_endpoint", "require_runtime"]


def add_target(
    parser: argparse.ArgumentParser, *, required: bool = True, model: bool = False
) -> None:
    """Adds the flags that `client_for` reads: --url, --endpoint and their settings.

    `model` adds --model and --calibration too, which a script may have flags of its own for.
    """
    endpoint.add_target(parser, required=required, model=model)
