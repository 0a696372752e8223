"""Starts a Model's container as SageMaker would: its weights from S3, its own environment.

The image is not run. In its place comes the runtime of this checkout, on a real llama-server.
"""

import json
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from decision_cli.serving.background import listen, serving
from decision_cli.serving.gateway import Gateway
from decision_core.names import Env
from decision_lab.errors import LocalError
from decision_lab.local.engine import packaged_engine
from decision_lab.local.models import LocalModel
from decision_lab.local.runtime import running_runtime
from tests.support.stand_ins.api_model import Refused
from tests.support.stand_ins.permissions import require
from tests.support.stand_ins.resources import Props


class Containers:
    def __init__(self, cloud: Any) -> None:
        self._cloud = cloud
        self._running: dict[str, ExitStack] = {}
        # A runtime dies with the thread that started it, so that cannot be a request's.
        self._parent = ThreadPoolExecutor(1)
        self.urls: dict[str, str] = {}
        """Of each running endpoint's gateway."""
        self.starts = 0
        self.real = False
        """False starts no process and passes the health check, so any bytes do for weights."""

    def start(self, endpoint: str, model: Props, log_group: str) -> None:
        """Once it is healthy, it takes over from the endpoint's old container."""
        self.starts += 1
        self._cloud.models.check_access(model)
        stream = f"AllTraffic/i-{uuid.uuid4().hex[:17]}"
        arn = f"arn:aws:logs:us-east-1:000000000000:log-group:{log_group}:log-stream:{stream}"
        require(self._cloud.client, model["ExecutionRoleArn"], "logs:PutLogEvents", arn)
        output: list[Props] = []
        try:
            if self.real:
                self._parent.submit(self._run, endpoint, model["PrimaryContainer"], output).result()
        except LocalError as error:
            # Like SageMaker, this does not repeat what the container said.
            raise Refused(
                "The primary container for production variant AllTraffic did not pass the ping "
                "health check. Please check CloudWatch logs for this endpoint."
            ) from error
        finally:
            self._log(log_group, stream, output)

    def stop(self, endpoint: str) -> None:
        self.urls.pop(endpoint, None)
        self._running.pop(endpoint, ExitStack()).close()

    def stop_all(self) -> None:
        for endpoint in list(self._running):
            self.stop(endpoint)
        self._parent.shutdown()

    def _run(self, endpoint: str, container: Props, output: list[Props]) -> None:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="model-"))
            for name, content in self._cloud.mounted_files(container).items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(content)
            environment = {
                name: value.replace("/opt/ml/model", folder)
                for name, value in container["Environment"].items()
            } | {Env.THREADS: "1"}  # this machine has fewer cores than the instance
            weights = LocalModel(path=Path(environment[Env.GGUF_PATH]), source="")
            runtime = stack.enter_context(
                running_runtime(weights, packaged_engine(), environment, output.append)
            )
            listener = stack.enter_context(listen(0))
            url = stack.enter_context(serving(Gateway(runtime.url).application(), listener))
            self.stop(endpoint)
            self._running[endpoint], self.urls[endpoint] = stack.pop_all(), url

    def _log(self, group: str, stream: str, records: list[Props]) -> None:
        logs = self._cloud.client("logs")
        with suppress(logs.exceptions.ResourceAlreadyExistsException):
            logs.create_log_group(logGroupName=group)
        logs.create_log_stream(logGroupName=group, logStreamName=stream)
        now = int(time.time() * 1000)
        if events := [{"timestamp": now, "message": json.dumps(record)} for record in records]:
            logs.put_log_events(logGroupName=group, logStreamName=stream, logEvents=events)
