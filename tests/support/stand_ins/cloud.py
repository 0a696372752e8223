"""The emulator and its stand-ins as one account that the CDK CLI can deploy to."""

import hashlib
import io
import json
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import boto3

from tests.support.emulator import running_emulator
from tests.support.stand_ins.alarms import Alarms
from tests.support.stand_ins.autoscaling import Targets
from tests.support.stand_ins.builds import Builds
from tests.support.stand_ins.containers import Containers
from tests.support.stand_ins.endpoints import Components, Endpoints
from tests.support.stand_ins.front_door import FrontDoor
from tests.support.stand_ins.models import DOCKER_MANIFEST, Configs, Models
from tests.support.stand_ins.scaling_resources import ScalableTargets, ScalingPolicies

BASE_BUILT = "2026-11-05T08:00:00Z"
_STOOD_IN_FOR = ("application-autoscaling", "sagemaker", "sagemaker-runtime")


class Cloud:
    def __init__(self) -> None:
        self.url = self.stand_ins_url = ""
        self.models, self.configs = Models(self), Configs(self)
        self.endpoints, self.components = Endpoints(self), Components(self)
        self.alarms, self.targets = Alarms(self), Targets(self)
        kinds = (self.models, self.configs, self.endpoints, self.components, self.alarms)
        plain = (ScalableTargets(self), ScalingPolicies(self))
        self.resources = {resources.kind: resources for resources in (*kinds, *plain)}
        self.containers = Containers(self)
        self.builds = Builds(self.client, lambda: self.url)
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()

    @property
    def stand_in_environment(self) -> dict[str, str]:
        """Sends an SDK's calls for the services that the emulator lacks to the stand-ins."""
        names = (service.replace("autoscaling", "auto-scaling") for service in _STOOD_IN_FOR)
        return {
            f"AWS_ENDPOINT_URL_{name.upper().replace('-', '_')}": self.stand_ins_url
            for name in names
        }

    def client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                url = self.stand_ins_url if service in _STOOD_IN_FOR else self.url
                self._clients[service] = boto3.client(service, endpoint_url=url)
            return self._clients[service]

    def files_at(self, uri: str) -> dict[str, bytes]:
        s3 = self.client("s3")
        bucket, prefix = uri.removeprefix("s3://").split("/", 1)
        listing = s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
        return {
            key.removeprefix(prefix): s3.get_object(Bucket=bucket, Key=key)["Body"].read()
            for key in (item["Key"] for item in listing)
        }

    def mounted_files(self, container: dict[str, Any]) -> dict[str, bytes]:
        """What the container finds in /opt/ml/model."""
        if "ModelDataUrl" not in container:
            return self.files_at(container["ModelDataSource"]["S3DataSource"]["S3Uri"])
        [packed] = self.files_at(container["ModelDataUrl"]).values()
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as archive:
            return {
                each.name: archive.extractfile(each).read() for each in archive if each.isfile()
            }

    def publish_base_image(self, tag: str, content: str) -> str:
        """Point a tag of AWS's llama.cpp repository at a new image, and return its digest."""
        config = {
            "digest": f"sha256:{hashlib.sha256(content.encode()).hexdigest()}",
            "history": [{"created": BASE_BUILT, "created_by": "RUN /bin/sh -c dnf upgrade"}],
        }
        manifest = json.dumps({"mediaType": DOCKER_MANIFEST, "config": config})
        image = self.client("ecr").put_image(
            repositoryName="llama-cpp", imageTag=tag, imageManifest=manifest
        )
        return image["image"]["imageId"]["imageDigest"]


@contextmanager
def running_cloud() -> Iterator[Cloud]:
    cloud = Cloud()
    with (
        serving(partial(FrontDoor, cloud)) as cloud.stand_ins_url,
        running_emulator(
            module="tests.support.stand_ins.in_emulator",
            # Its Lambda functions inherit this environment.
            environment=cloud.stand_in_environment
            | {
                "STAND_IN_URL": cloud.stand_ins_url,
                "STAND_IN_TYPES": " ".join(cloud.resources),
                "SFN_WAIT_SCALE": "0.005",  # of the ten seconds between polls
            },
        ) as cloud.url,
    ):
        cloud.client("ecr").create_repository(repositoryName="llama-cpp")
        try:
            yield cloud
        finally:
            cloud.containers.stop_all()


@contextmanager
def serving(handler: Callable[..., BaseHTTPRequestHandler]) -> Iterator[str]:
    """Serve on a free loopback port, and yield the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
