"""Runs ministack, an AWS emulator, on loopback for as long as a test needs it."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from decision_cli.offline import offline_environment

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".venv-emulator" / "bin" / "python"
START_SECONDS = 120


@contextmanager
def running_emulator(
    *, module: str = "ministack", environment: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Start an empty emulator and yield its URL. `module` is the entry point to run."""
    if not PYTHON.exists():
        raise RuntimeError(f"{PYTHON} is missing; `make test` installs it")
    port = _free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(prefix="emulator-") as folder:
        log = Path(folder, "emulator.log")
        settings = {
            "AWS_ENDPOINT_URL": url,
            "GATEWAY_PORT": str(port),
            "TMPDIR": folder,
            # Left alone, it listens on every interface and starts Docker containers.
            "BIND_HOST": "127.0.0.1",
            "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
            "IOT_MTLS_ENABLED": "0",
            "SFTP_ENABLED": "0",
        }
        with log.open("wb") as output:
            process = subprocess.Popen(
                [PYTHON, "-m", module],
                cwd=ROOT,
                env=offline_environment(os.environ) | dict(environment or {}) | settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            _wait_until_listening(process, port, log)
            yield url
        finally:
            _end(process)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _wait_until_listening(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.1)
    raise RuntimeError(f"the emulator did not start:\n{log.read_text()}")


def _end(process: subprocess.Popen[bytes]) -> None:
    # Lambda workers may leave the process group, so they are listed while their parent lives.
    children = (
        psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    )
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.wait()
