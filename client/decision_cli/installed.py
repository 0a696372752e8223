"""Says what to install, when a command needs more than the client alone brings."""

from importlib.util import find_spec

from decision_client.errors import ConfigurationError


def require(purpose: str, advice: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise ConfigurationError(f"{purpose} needs {', '.join(missing)}: {advice}")


def require_runtime(purpose: str) -> None:
    advice = "install cdk-decision-endpoints[local] in place of the client alone"
    require(purpose, advice, "decision_runtime")
