"""Runs `python -m decision_runtime serve` as a child process."""

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from decision_client.replies import json_object
from decision_core.names import Env
from decision_lab.errors import LocalError
from decision_lab.local.models import LocalModel

Record = dict[str, Any]


class RuntimeProcess:
    def __init__(
        self, process: "subprocess.Popen[str]", url: str, on_record: Callable[[Record], object]
    ) -> None:
        self.process = process
        self.url = url
        self.error: str | None = None
        self._on_record = on_record
        self._started: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait_until_ready(self) -> None:
        if not self._started.get():
            raise LocalError(f"the runtime did not start: {self.error}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self._reader.join()

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            record = json_object(line) or {"text": line.rstrip()}
            self.error = record.get("error") or record.get("text") or self.error
            self._on_record(record)
            if record.get("event") == "ready":
                self._started.put(True)
        self._started.put(False)


@contextmanager
def running_runtime(
    model: LocalModel,
    engine: Path | None,
    settings: Mapping[str, str],
    on_record: Callable[[Record], object] = lambda _record: None,
) -> Iterator[RuntimeProcess]:
    """Yields once it can answer, on a free loopback port. `on_record` gets each log line."""
    from decision_runtime.engine.process import die_with_parent  # not in the client alone

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        **os.environ,
        Env.GGUF_PATH: str(model.path),
        Env.MODEL_SOURCE: model.source,
        Env.MODEL_REVISION: model.revision or "",
        **settings,
        Env.HOST: "127.0.0.1",
        Env.PORT: str(port),
    }
    if engine:
        environment["PATH"] = f"{engine.parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with subprocess.Popen(
        [sys.executable, "-m", "decision_runtime", "serve"],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # Linux then schedules it and its engines as one group, as it does in a container.
        start_new_session=True,
        preexec_fn=die_with_parent(signal.SIGTERM),
    ) as process:
        runtime = RuntimeProcess(process, f"http://127.0.0.1:{port}", on_record)
        try:
            runtime.wait_until_ready()
            yield runtime
        finally:
            runtime.stop()
