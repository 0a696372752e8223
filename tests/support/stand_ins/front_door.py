"""One loopback server for the stand-ins: the emulator's questions, and AWS's own wire formats."""

import http.client
import json
import random
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from typing import Any

from botocore import xform_name

from tests.support.stand_ins.api_model import Refused, check_request, check_response
from tests.support.stand_ins.capture import write_capture
from tests.support.stand_ins.models import variants_of
from tests.support.stand_ins.serverless import MAX_PAYLOAD_BYTES

_SERVICES = {"SageMaker": "sagemaker", "AnyScaleFrontendService": "application-autoscaling"}


class FrontDoor(BaseHTTPRequestHandler):
    def __init__(self, cloud: Any, *arguments: Any) -> None:
        self.cloud = cloud
        super().__init__(*arguments)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            if self.path.startswith("/endpoints/"):
                self._invoke(body)
            elif target := self.headers["X-Amz-Target"]:
                self._reply(200, self._call(*target.split("."), json.loads(body)))
            else:
                self._reply(200, self._for_emulator(self.path.lstrip("/"), json.loads(body)))
        except Refused as refusal:
            self._reply(400, {"__type": refusal.code, "message": str(refusal)})

    def do_GET(self) -> None:
        """An image's configuration, which its manifest holds here."""
        repository, digest = self.path.removeprefix("/blobs/").split("@")
        ecr = self.cloud.client("ecr")
        ids = ecr.list_images(repositoryName=repository)["imageIds"]
        images = ecr.batch_get_image(repositoryName=repository, imageIds=ids)["images"]
        configs = (json.loads(image["imageManifest"])["config"] for image in images)
        self._reply(200, next(config for config in configs if config["digest"] == digest))

    def _call(self, prefix: str, operation: str, request: dict[str, Any]) -> dict[str, Any]:
        check_request(_SERVICES[prefix], operation, request)
        cloud = self.cloud
        owners = (cloud.targets, cloud.endpoints, cloud.components, cloud.configs, cloud.models)
        method = xform_name(operation)
        [serve] = [getattr(owner, method) for owner in owners if hasattr(owner, method)]
        response = serve(request)
        check_response(_SERVICES[prefix], operation, response)
        return response

    def _for_emulator(self, action: str, arguments: dict[str, Any]) -> dict[str, Any]:
        kind = arguments.pop("kind", None)
        try:
            owner = self.cloud.resources[kind] if kind else self.cloud.builds
            return {"result": getattr(owner, action)(**arguments)}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _invoke(self, body: bytes) -> None:
        name = self.path.split("/")[2]
        if name not in self.cloud.containers.urls:
            raise Refused(f"Endpoint {name} of account 000000000000 not found.", "ValidationError")
        is_serverless = "ServerlessConfig" in self.cloud.endpoints.variant_of(name)
        if is_serverless and len(body) > MAX_PAYLOAD_BYTES:
            raise Refused("Request has oversize body.", "ValidationError")
        config, event_id = self.cloud.endpoints.config_of(name), str(uuid.uuid4())
        keys = dict(
            zip(
                (v["VariantName"] for v in variants_of(config)),
                (name, f"{name}/second"),
                strict=False,
            )
        )
        variants = config["ProductionVariants"]
        weights = self.cloud.endpoints.weights[name]
        [chosen] = random.choices(variants, [weights[each["VariantName"]] for each in variants])
        # The caller's answer comes last, so that the captures are there when the call returns.
        for variant in [*config.get("ShadowProductionVariants", []), chosen]:
            reply, content = self._ask(keys[variant["VariantName"]], body)
            if capture := config.get("DataCaptureConfig"):
                write_capture(
                    self.cloud.client("s3"),
                    capture,
                    endpoint=name,
                    variant=variant["VariantName"],
                    event_id=event_id,
                    request=body,
                    response=content,
                    is_shadow=variant is not chosen,
                )
        self.send_response_only(reply.status)
        for header in reply.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def _ask(self, container: str, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        host = self.cloud.containers.urls[container].removeprefix("http://")
        with closing(http.client.HTTPConnection(host)) as gateway:
            gateway.request("POST", self.path, body, dict(self.headers))
            reply = gateway.getresponse()
            return reply, reply.read()

    def _reply(self, status: int, content: dict[str, Any]) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_: object) -> None:
        pass
