"""A loopback server for AWS's JSON APIs, which checks each request against botocore's model."""

import asyncio
import json
from contextlib import contextmanager

from aiohttp import web
from botocore import xform_name

from decision_cli.serving.background import listen, serving
from tests.support.stand_ins.api_model import Refused, check_request

_SERVICES = {
    "SageMaker": "sagemaker",
    "Logs_20140328": "logs",
    "GraniteServiceVersion20100801": "cloudwatch",
    "AmazonEC2ContainerRegistry_V20150921": "ecr",
    "ServiceQuotasV20190624": "service-quotas",
}


class AwsError(Exception):
    pass


@contextmanager
def json_services(handlers):
    """`handlers` has a method for each operation, and a set `denied` of operations' names."""

    async def handle(request):
        target, operation = request.headers["X-Amz-Target"].split(".")
        fields = json.loads(await request.read())
        try:
            try:
                check_request(_SERVICES[target], operation, fields)
            except Refused as refusal:
                raise AwsError("ValidationException", str(refusal)) from None
            if operation in handlers.denied:
                raise AwsError("AccessDeniedException", f"not authorized to perform: {operation}")
            method = getattr(handlers, xform_name(operation))
            return web.json_response(await asyncio.to_thread(method, **fields))
        except AwsError as error:
            return web.json_response(
                {"__type": error.args[0], "Message": error.args[1]}, status=400
            )

    app = web.Application()
    app.router.add_post("/", handle)
    with listen(0) as listener, serving(app, listener) as url:
        yield url
