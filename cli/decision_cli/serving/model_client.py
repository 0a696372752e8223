"""A client for `--model`, which runs the model here for as long as the client is open."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from decision_cli.serving.endpoint import calibration_setting, local_endpoint, require_model
from decision_client import DecisionClient
from decision_core.names import Env
from decision_lab.local.engine import read_local
from decision_lab.local.in_process import load
from decision_lab.local.models import resolve_model


def model_client(model: str, calibration: Path | None, timeout_seconds: float) -> DecisionClient:
    require_model(model)
    from decision_runtime.encoder import runs_in_process

    # Read first, so that a wrong file is named before any download.
    settings = calibration_setting("--calibration", Env.CALIBRATION, calibration)
    with ExitStack() as stack:
        if runs_in_process(read_local(resolve_model(model).path)):
            loaded = stack.enter_context(load(model, calibration=calibration))
            where: dict[str, Any] = {"connection": loaded.connection}
        else:
            where = {"url": stack.enter_context(local_endpoint(model, settings=settings)).url}
        client = _ModelClient(timeout_seconds=timeout_seconds, **where)
        client.name, client.running = Path(model).name, stack.pop_all()
    return client


class _ModelClient(DecisionClient):
    name: str
    running: ExitStack

    @property
    def target(self) -> str:
        """The same in each run, unlike a port. A resumed run compares checksums too."""
        return self.name

    def close(self) -> None:
        with self.running:
            super().close()
