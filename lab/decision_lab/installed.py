"""Says what to install, when a command needs more than the client alone brings."""

from importlib.util import find_spec

from decision_client import ConfigurationError


def require(purpose: str, extra: str, *modules: str) -> None:
    if missing := ", ".join(module for module in modules if find_spec(module) is None):
        raise ConfigurationError(
            f"{purpose} needs {missing}: install this package with its [{extra}] extra"
        )


def require_runtime(purpose: str, extra: str = "runtime") -> None:
    """`extra` may be a larger one that holds [runtime], so that one install is enough."""
    require(purpose, extra, "aiohttp", "numpy", "onnx", "onnxruntime", "tokenizers")
