"""Folders for the apps that tests synthesize.

The CDK would delete its own as Node exits, but jsii allows that five seconds: too few for hundreds.
"""

import tempfile
from functools import cache


@cache
def _parent():
    return tempfile.TemporaryDirectory(prefix="assemblies-")


def new_folder() -> str:
    return tempfile.mkdtemp(dir=_parent().name)


def delete_all() -> None:
    _parent().cleanup()
