"""A model in the caller's own process, behind the usual client."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from decision_client import ConfigurationError, DecisionClient, Reply
from decision_client.connections.failures import container_error
from decision_core.calibration import Calibration
from decision_core.errors import StartupError
from decision_core.long_values import pack
from decision_core.names import Env
from decision_lab.errors import BadInputError, LocalError
from decision_lab.installed import require_runtime
from decision_lab.local.engine import read_local
from decision_lab.local.models import LocalModel, resolve_model

if TYPE_CHECKING:
    from decision_runtime.in_process import InProcess

_Path = str | os.PathLike[str]


def load(model: _Path, *, calibration: _Path | None = None) -> DecisionClient:
    """Loads a trained model or a ranker into this process. It needs no server and no network.

        answer = load("team.gguf").decide("I was charged twice.", question)

    The result is a client, with an endpoint's methods, answers and errors. Loading takes a second
    or more, so keep it. Threads may share it. SEMIF_THREADS and the SEMIF_MAX_* limits apply.

    Args:
        model: The file that `train` wrote, or a ranker's name or path.
        calibration: A file that `calibrate` wrote for this model.
    """
    require_runtime("load")
    from decision_runtime.encoder import runs_in_process
    from decision_runtime.in_process import InProcess
    from decision_runtime.settings import read_settings

    local = resolve_model(os.fspath(model))
    if not runs_in_process(read_local(local.path)):
        raise ConfigurationError(
            f"{local.path.name} needs llama-server, so it cannot be loaded into this process; "
            "serve it with `decisions local`, or with decision_cli.scripting.local_endpoint"
        )
    try:
        return DecisionClient(
            connection=Loaded(InProcess(read_settings(_environ(local, calibration))))
        )
    except StartupError as error:
        cause = str(error).replace(Env.CALIBRATION, os.fspath(calibration or ""))
        raise LocalError(cause) from error


class Loaded:
    """The connection of a client that `load` made."""

    def __init__(self, model: "InProcess") -> None:
        self._model: InProcess | None = model

    def send(self, body: bytes, content_type: str) -> Reply:
        if (model := self._model) is None:
            raise ConfigurationError("this model has been closed; load it again")
        status, reply = model.answer(body)
        if status != 200:
            raise container_error(status, reply, None)
        return _OwnReply(reply)

    def close(self) -> None:
        self._model = None


class _OwnReply(Reply):
    def _parsed(self) -> dict[str, Any]:
        """The client has only the json module, which is slow on a long list of probabilities."""
        return dict(from_json(self.body))


def _environ(model: LocalModel, calibration: _Path | None) -> dict[str, str]:
    """The other settings are a server's, and must not change what a library call answers."""
    kept = [name for name in Env if name is Env.THREADS or name.name.startswith("MAX_")]
    environ = {str(name): os.environ[name] for name in kept if name in os.environ}
    environ |= {Env.GGUF_PATH: str(model.path), Env.MODEL_SOURCE: model.source}
    environ |= {Env.MODEL_REVISION: model.revision or "", Env.MODEL_SHA256: model.sha256 or ""}
    if calibration is None:
        return environ
    try:
        return environ | pack(Env.CALIBRATION, Calibration.read(Path(calibration)).to_json())
    except ValueError as error:
        raise BadInputError(f"the calibration {os.fspath(calibration)} {error}") from error
