"""SageMaker's runtime API for an endpoint that scales to zero, with a real runtime behind it.

The refusals are worded as users have recorded them from AWS.
"""

import asyncio
import uuid
from contextlib import contextmanager

from aiohttp import web

from decision_cli.serving.background import listen, serving
from decision_client.connections.s3 import S3Path
from tests.client.scripted import aws_error
from tests.support.servers import Caller
from tests.support.stand_ins.api_model import check_request

REQUIRED = (
    "Inference Component Name header is required for endpoints to which you plan to deploy "
    "inference components."
)
NOT_ALLOWED = (
    "Inference Component Name header is not allowed for endpoints to which you dont plan to "
    "deploy inference components."
)
NO_CAPACITY = (
    "Inference Component has no capacity to process this request. ApplicationAutoScaling may be "
    "in-progress (if configured) or try to increase the capacity by invoking "
    "UpdateInferenceComponentRuntimeConfig API."
)
WRONG_TYPE = "Endpoint router does not support this inference type."


class IdleEndpoint:
    def __init__(self, gateway, s3, bucket):
        self._gateway, self._s3, self._folder = Caller(gateway), s3, S3Path(bucket, "queue")
        self.uploads = str(self._folder / "input/")
        self.become("real-time")

    def become(self, mode, *, refusals=0, component="router", hold=False):
        """With `hold`, queued requests wait for `release`."""
        self._mode, self._refusals, self._hold = mode, refusals, hold
        self._component = component if mode == "component" else None
        self.calls, self.queued = [], []

    def release(self, failure=None):
        self._answer(*self.queued[-1], failure)

    def _answer(self, request, output, failed, failure=None):
        body = request.get("Body") or S3Path.parse(request["InputLocation"]).read(self._s3)
        reply = self._gateway.send(
            "POST", "/invocations", body, {"Content-Type": request["ContentType"]}
        )
        (failed if failure or reply.status >= 400 else output).write(
            self._s3, failure or reply.content
        )

    async def handle(self, request):
        self.calls.append(action := request.path.split("/", 3)[3])
        named = request.headers.get("X-Amzn-SageMaker-Inference-Component")
        if action.startswith("inference-components/"):
            named = action.split("/")[1]
        if refusal := self._refusal(action == "async-invocations", named):
            return await aws_error(400, "ValidationError", refusal)(request)
        body = await request.read()
        if self._mode == "asynchronous":
            return await self._queue(request.headers, body)
        kept = {key: request.headers[key] for key in ("Content-Type", "Authorization")}
        reply = await asyncio.to_thread(self._gateway.send, "POST", request.path, body, kept)
        headers = {
            k: v for k, v in reply.headers.items() if k.lower().startswith(("x-", "content-type"))
        }
        return web.Response(status=reply.status, body=reply.content, headers=headers)

    def _refusal(self, queued, named):
        if queued != (self._mode == "asynchronous"):
            return WRONG_TYPE
        if named != self._component:
            missing = f"Inference Component {named} not found."
            return REQUIRED if not named else missing if self._component else NOT_ALLOWED
        self._refusals -= 1
        return NO_CAPACITY if self._refusals >= 0 else None

    async def _queue(self, headers, body):
        given = {"Body": body, "InputLocation": headers.get("X-Amzn-SageMaker-InputLocation")}
        [(key, value)] = [(key, value) for key, value in given.items() if value]
        request = {
            "EndpointName": "router",
            "ContentType": headers["X-Amzn-SageMaker-Content-Type"],
            "InvocationTimeoutSeconds": int(headers["X-Amzn-SageMaker-InvocationTimeoutSeconds"]),
            key: value,
        }
        check_request("sagemaker-runtime", "InvokeEndpointAsync", request)
        name = str(uuid.uuid4())
        output, failed = (
            self._folder / f"output/{name}.out",
            self._folder / f"failure/{name}-error.out",
        )
        self.queued.append((request, output, failed))
        if not self._hold:
            await asyncio.to_thread(self._answer, request, output, failed)
        places = {
            "X-Amzn-SageMaker-OutputLocation": str(output),
            "X-Amzn-SageMaker-FailureLocation": str(failed),
        }
        return web.json_response({"InferenceId": name}, status=202, headers=places)


@contextmanager
def idle_endpoint(gateway, s3, bucket):
    endpoint, app = IdleEndpoint(gateway, s3, bucket), web.Application()
    app.router.add_post("/{path:.*}", endpoint.handle)
    with listen(0) as listener, serving(app, listener) as endpoint.url:
        yield endpoint
