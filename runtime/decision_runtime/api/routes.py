"""SageMaker's container contract, /ping and /invocations, and each format's own route."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from decision_core.sizing import BODIES_MIB, MIB
from decision_runtime.api import chat, lines, semif, system_one
from decision_runtime.api.body import LINES_COPIES, Body, Upload
from decision_runtime.api.intake import Intake
from decision_runtime.api.model_info import list_models
from decision_runtime.api.strict_json import field_name, parse_object
from decision_runtime.backend import Backend
from decision_runtime.errors import Busy, InvalidRequest, NotFound, RequestError, Unavailable
from decision_runtime.logs import crashed, log
from decision_runtime.metrics import Metrics
from decision_runtime.scoring.usage import Usage
from decision_runtime.settings import Settings
from decision_runtime.supervisor import Supervisor

_LINES_MIB = 6
# SageMaker allows 100 MB in flight, and we must have room for all that it sends.
_MOST_TRANSFORMS = min(100, BODIES_MIB // LINES_COPIES) // _LINES_MIB


@dataclass(frozen=True)
class Format:
    name: str
    answer: Callable[[Body, Backend, Usage], Awaitable[dict[str, Any]]]
    describe_error: Callable[[RequestError], tuple[int, dict[str, Any]]]


async def _list_models(_body: Body, backend: Backend, _usage: Usage) -> dict[str, Any]:
    return list_models(backend)


async def _refuse_chat(_body: Body, _backend: Backend, _usage: Usage) -> dict[str, Any]:
    raise InvalidRequest("messages cannot be sent as JSON Lines; send questions or a decision")


_SEMIF = Format("semif", semif.answer, semif.describe_error)
_SYSTEM_ONE = Format("system_one", system_one.answer, system_one.describe_error)
# A chat of its own is relayed, since it may be a stream.
_CHAT = Format("chat", _refuse_chat, chat.describe_error)
_BY_KEY = {
    "decision": _SEMIF,
    "decisions": _SEMIF,
    "questions": _SYSTEM_ONE,
    "messages": _CHAT,
    # SageMaker routes no GET, so this is how a deployed endpoint lists its model.
    "list_models": Format("models", _list_models, system_one.describe_error),
}
_BY_PATH = {"/invocations": None, "/v1/systemone": _SYSTEM_ONE, "/v1/chat/completions": _CHAT}


class Routes:
    def __init__(self, settings: Settings, supervisor: Supervisor, metrics: Metrics) -> None:
        self._settings = settings
        self._supervisor = supervisor
        self._metrics = metrics
        self._in_flight = 0
        self._draining = False
        self._intake = Intake(settings)
        self._lines = lines.LineAnswerer(
            answer=self._answer,
            on_error=partial(self._report, "lines"),
            is_draining=lambda: self._draining,
            intake=self._intake,
            settings=settings,
        )

    def application(self) -> web.Application:
        app = web.Application()
        app.add_routes(
            [
                web.get("/ping", self._ping),
                web.post("/ping", self._ping),
                web.get("/execution-parameters", self._execution_parameters),
                web.get("/v1/models", self._models),
                web.get("/metrics", _no_metrics),
                *(web.post(path, self._invoke) for path in _BY_PATH),
                web.route("*", "/{other:.*}", self._not_found),
            ]
        )
        app.on_response_prepare.append(_add_request_id)
        return app

    async def drain(self, seconds: float) -> None:
        """Refuse new work, and give the rest this long to finish."""
        self._draining = True
        for _ in range(int(seconds / 0.05)):
            if not self._in_flight:
                return
            await asyncio.sleep(0.05)

    async def _ping(self, _request: web.Request) -> web.Response:
        try:
            self._require_open()
            self._supervisor.backend()
        except Unavailable as error:
            return web.json_response({"status": "unavailable", "error": str(error)}, status=503)
        return web.json_response({"status": "ok"})

    async def _execution_parameters(self, _request: web.Request) -> web.Response:
        return web.json_response(
            {
                "MaxConcurrentTransforms": min(self._supervisor.slots, _MOST_TRANSFORMS),
                # The smallest batch of many records is 1 MB, which a CPU cannot finish in time.
                "BatchStrategy": "SINGLE_RECORD",
                "MaxPayloadInMB": _LINES_MIB,
            }
        )

    async def _models(self, _request: web.Request) -> web.Response:
        try:
            return web.json_response(list_models(self._supervisor.backend()))
        except Unavailable as error:
            return self._refuse(_SYSTEM_ONE, error)

    async def _not_found(self, _request: web.Request) -> web.Response:
        routes = ", ".join(f"POST {path}" for path in _BY_PATH)
        return self._refuse(_SEMIF, NotFound(f"not found; use GET /ping, {routes}"))

    async def _invoke(self, request: web.Request) -> web.StreamResponse:
        usage, fixed = Usage(), _BY_PATH[request.path]
        wire = fixed or _SEMIF
        try:
            with self._intake.bytes.share() as share:
                upload = Upload(request, self._settings, share)
                if fixed is None and request.content_type in lines.CONTENT_TYPES:
                    return await self._answer_lines(upload)
                content, parts = await upload.json()
                async with self._intake.parsing(content, usage, upload.size):
                    body = Body(parse_object(content), parts)
                    wire = fixed or _format_of(body)
                    with self._admitted():
                        if wire is _CHAT:
                            backend = self._supervisor.backend()
                            return await chat.relay(request, body.fields, backend, usage)
                        reply = await self._answer(body, usage, wire)
        except RequestError as error:
            return self._refuse(wire, error)
        except (asyncio.CancelledError, ConnectionError):
            log("caller_left", format=wire.name, seconds=round(usage.elapsed, 3))
            raise asyncio.CancelledError from None
        except Exception as error:
            return self._refuse(wire, crashed(error))
        engine_ms = 1000 * sum(usage.engine_seconds.values())
        return web.json_response(reply, headers={"Server-Timing": f"engine;dur={engine_ms:.3f}"})

    async def _answer(self, body: Body, usage: Usage, wire: Format | None = None) -> dict[str, Any]:
        reply = await (wire or _format_of(body)).answer(body, self._supervisor.backend(), usage)
        self._metrics.record(usage)
        return reply

    async def _answer_lines(self, upload: Upload) -> web.Response:
        content = await upload.lines(_LINES_MIB * MIB)
        with self._admitted():
            text = await self._lines.answer_all(content, self._supervisor.slots)
        return web.Response(text=text, content_type=lines.CONTENT_TYPES[0])

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        self._require_open()
        if self._in_flight >= self._settings.max_in_flight:
            raise Busy(f"{self._in_flight} requests are in flight already; retry the request")
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    def _require_open(self) -> None:
        if self._draining:
            raise Unavailable("this instance is shutting down; retry the request")

    def _refuse(self, wire: Format, error: RequestError) -> web.Response:
        self._report(wire.name, error)
        status, body = wire.describe_error(error)
        headers = {"Retry-After": "1"} if error.retryable else {}
        return web.json_response(body | error.flags(), status=status, headers=headers)

    def _report(self, format_name: str, error: RequestError) -> None:
        self._metrics.record_error(error)
        # The message can name the caller's keys, so only its code is logged.
        level = "error" if error.status == 500 else "warning"
        log("request_failed", level=level, format=format_name, code=error.code)


def _format_of(body: Body) -> Format:
    for key, wire in _BY_KEY.items():
        if key in body.fields:
            return wire
    found = ", ".join(field_name([key]) for key in list(body.fields)[:8]) or "nothing"
    raise InvalidRequest(f"the body must hold one of {', '.join(_BY_KEY)}; it has {found}")


async def _no_metrics(_request: web.Request) -> web.Response:
    """SageMaker may ask each minute. Our metrics are in the log, so the page is valid and empty."""
    return web.Response(content_type="text/plain")


async def _add_request_id(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers["x-typesafe-request-id"] = str(uuid.uuid4())
