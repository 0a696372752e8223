"""The whole local endpoint: engine, runtime and gateway."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from decision_cli.serving.host import Host
from decision_cli.terminal import showing_progress
from decision_core.calibration import Calibration
from decision_core.long_values import pack
from decision_core.names import Env
from decision_lab.errors import BadInputError
from decision_lab.installed import require_runtime
from decision_lab.local.engine import engine_for
from decision_lab.local.models import resolve_model
from decision_lab.local.runtime import Record, RuntimeProcess, running_runtime


@dataclass(frozen=True)
class LocalEndpoint:
    url: str
    runtime: RuntimeProcess


@contextmanager
def local_endpoint(
    model: str | os.PathLike[str],
    *,
    fallback: str | None = None,
    port: int = 0,
    host: Host | None = None,
    settings: Mapping[str, str] | None = None,
    accept_licence: str | None = None,
    on_record: Callable[[Record], object] = lambda _record: None,
) -> Iterator[LocalEndpoint]:
    """Serves a model, given by its name or a GGUF's path, until the block ends.

    It serves only this machine, unless there is a `host`.
    """
    require_model(model, fallback)
    from decision_cli.serving.background import listen, serving
    from decision_cli.serving.gateway import Gateway

    # The port comes first, so that a busy one is reported before any download.
    with listen(port, host.address) if host else listen(port) as listener:
        with showing_progress():  # also in a script, since a download may take an hour
            weights = resolve_model(os.fspath(model), accept_licence=accept_licence)
            second = (
                None if fallback is None else resolve_model(fallback, accept_licence=accept_licence)
            )
            engine = engine_for(*(each.path for each in (weights, second) if each))
        known = {Env.MMPROJ_PATH: weights.projector, Env.MODEL_SHA256: weights.sha256}
        if second:
            known |= {
                Env.FALLBACK_GGUF_PATH: second.path,
                Env.FALLBACK_MMPROJ_PATH: second.projector,
                Env.FALLBACK_MODEL_SOURCE: second.source,
                Env.FALLBACK_MODEL_REVISION: second.revision,
                Env.FALLBACK_MODEL_SHA256: second.sha256,
            }
        environment = {str(name): str(value) for name, value in known.items() if value}
        environment |= settings or {}
        with running_runtime(weights, engine, environment, on_record) as runtime:
            gateway = Gateway(runtime.url)
            app = gateway.plain_application() if host else gateway.application()
            with serving(app, listener, host) as url:
                try:
                    yield LocalEndpoint(url, runtime)
                finally:
                    if host:  # The runtime drains, while the gateway still relays its answers.
                        runtime.stop()


def calibration_setting(flag: str, variable: Env, file: Path | None) -> dict[str, str]:
    if file is None:
        return {}
    try:
        return pack(variable, Calibration.read(file).to_json())
    except ValueError as error:
        raise BadInputError(f"{flag} {file} {error}") from error


def require_model(*models: str | os.PathLike[str] | None) -> None:
    """Names the one extra that runs these. A model that is not here must also be fetched."""
    are_here = all(Path(each).expanduser().exists() for each in models if each)
    require_runtime("running a model", "runtime" if are_here else "local")
