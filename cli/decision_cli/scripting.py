"""The public part of this package, for scripts and tests. Everything else in it may move."""

from decision_cli.flags.endpoint import add_target, client_for
from decision_cli.serving.endpoint import local_endpoint
from decision_lab.installed import require_runtime
from decision_lab.local.models import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "add_target", "client_for", "local_endpoint", "require_runtime"]
