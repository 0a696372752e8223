"""A loopback server that plays SageMaker's part from a script, for failures that need staging."""

import asyncio
import json
from contextlib import contextmanager

from aiohttp import web

from decision_cli.serving.background import listen, serving

ANSWER = {"model": "m", "usage": {}, "answers": {"decision": {"type": "noul", "noul": 0.75}}}


def reply(body=ANSWER, status=200, headers=None):
    async def respond(_request):
        text = body if isinstance(body, str) else json.dumps(body)
        return web.json_response(text=text, status=status, headers=headers)

    return respond


def aws_error(status, code, message="", **fields):
    headers = {"x-amzn-ErrorType": code, "x-amzn-RequestId": "request-1"}
    return reply({"Message": message, **fields}, status, headers)


def model_error(status, body):
    text = body if isinstance(body, str) else json.dumps(body)
    return aws_error(424, "ModelError", "wrapped", OriginalStatusCode=status, OriginalMessage=text)


BUSY = model_error(503, {"error": "the queue is full", "code": "busy", "retryable": True})
NOT_FOUND = aws_error(400, "ValidationError", "Endpoint router of account 123456789012 not found.")


async def hang(_request):
    await asyncio.Event().wait()


async def hang_up(request):
    request.transport.abort()
    return web.Response()


class Script:
    """Its last step repeats."""

    def play(self, *steps):
        self.steps, self.bodies, self.headers = steps, [], []

    async def handle(self, request):
        self.bodies.append(await request.read())
        self.headers.append(request.headers)
        return await self.steps[min(len(self.bodies), len(self.steps)) - 1](request)


@contextmanager
def scripted_server():
    script, app = Script(), web.Application()
    app.router.add_route("*", "/{path:.*}", script.handle)
    with listen(0) as listener, serving(app, listener) as script.url:
        yield script
