"""SageMaker's container contract, /ping and /invocations, and each format's own route."""

import asyncio
import uuid
from functools import partial

from aiohttp import web
from pydantic_core import to_json

from decision_core.sizing import BODIES_MIB
from decision_runtime.api import chat, formats, lines
from decision_runtime.api.admission import Admission, Claim
from decision_runtime.api.body import LINES_COPIES, LINES_MIB, Body, Reply, read_body
from decision_runtime.api.formats import Format
from decision_runtime.api.strict_json import parse_object
from decision_runtime.errors import NotFound, RequestError, Unavailable
from decision_runtime.fallback import Fallback
from decision_runtime.logs import log, log_crash
from decision_runtime.metrics import Metrics
from decision_runtime.routing import Models
from decision_runtime.settings import ServerSettings
from decision_runtime.supervisor import Supervisor
from decision_runtime.usage import Usage

_JSON = "application/json; charset=utf-8"
# SageMaker allows 100 MB in flight, and we must have room for all that it sends.
_MAX_TRANSFORMS = min(100, BODIES_MIB // LINES_COPIES) // LINES_MIB


class Routes:
    def __init__(
        self,
        settings: ServerSettings,
        supervisor: Supervisor,
        fallback: Fallback | None,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._supervisor = supervisor
        self._fallback = fallback
        self._metrics = metrics
        self._draining = False
        self._admission = Admission(settings)
        self._lines = lines.LineAnswerer(
            answer=self._answer,
            on_answer=metrics.record,
            on_error=partial(self._report, "lines"),
            is_draining=lambda: self._draining,
            admission=self._admission,
            workers=supervisor.slots,
            fallback_workers=fallback.supervisor.slots if fallback else 0,
            settings=settings,
        )

    def application(self) -> web.Application:
        app = web.Application()
        app.add_routes(
            [
                web.get("/ping", self._ping),
                web.post("/ping", self._ping),
                web.get("/execution-parameters", self._execution_parameters),
                web.get("/v1/models", self._list_models),
                web.get("/metrics", _no_metrics),
                *(web.post(path, self._invoke) for path in formats.BY_PATH),
                web.route("*", "/{other:.*}", self._not_found),
            ]
        )
        app.on_response_prepare.append(_add_request_id)
        return app

    async def drain(self, seconds: float) -> None:
        """Refuse new work, and give the rest this long to finish."""
        self._draining = True
        for _ in range(int(seconds / 0.05)):
            if not self._admission.requests.in_use:
                return
            await asyncio.sleep(0.05)

    async def _ping(self, _request: web.Request) -> web.Response:
        try:
            self._require_open()
            self._supervisor.model()
        except Unavailable as error:
            return web.json_response({"status": "unavailable", "error": str(error)}, status=503)
        return web.json_response({"status": "ok"})

    async def _execution_parameters(self, _request: web.Request) -> web.Response:
        return web.json_response(
            {
                "MaxConcurrentTransforms": min(self._supervisor.slots, _MAX_TRANSFORMS),
                # The smallest batch of many records is 1 MB, which a CPU cannot finish in time.
                "BatchStrategy": "SINGLE_RECORD",
                "MaxPayloadInMB": LINES_MIB,
            }
        )

    async def _list_models(self, _request: web.Request) -> web.Response:
        try:
            return web.json_response(await self._answer(Body({}), Usage(), formats.MODELS))
        except Unavailable as error:
            return self._refuse(formats.SYSTEM_ONE, error)

    async def _not_found(self, _request: web.Request) -> web.Response:
        routes = ", ".join(f"POST {path}" for path in formats.BY_PATH)
        return self._refuse(formats.SEMIF, NotFound(f"not found; use GET /ping, {routes}"))

    async def _invoke(self, request: web.Request) -> web.StreamResponse:
        settings, usage, fixed = self._settings, Usage(), formats.BY_PATH[request.path]
        wire = fixed or formats.SEMIF
        in_lines = fixed is None and request.content_type in lines.CONTENT_TYPES
        try:
            with Claim(self._admission, usage) as claim:
                reserve = partial(claim.reserve, self._admission.bytes)
                content, parts = await read_body(request, settings, reserve, lines=in_lines)
                if in_lines:
                    self._admit(claim)
                    text = await self._lines.answer_all(content, usage)
                    return web.Response(text=text, content_type=lines.CONTENT_TYPES[0])
                await claim.prepare_to_parse(content, sum(map(len, parts.values())))
                body = Body(parse_object(content), parts)
                wire = fixed or formats.format_of(body)
                self._admit(claim)
                if wire is formats.CHAT:
                    return await chat.relay(request, body, self._models(), settings, usage)
                reply = await wire.answer(body, self._models(), settings, usage)
                self._metrics.record(usage)
        except RequestError as error:
            return self._refuse(wire, error)
        except (asyncio.CancelledError, ConnectionError):
            log("caller_left", format=wire.name, seconds=round(usage.elapsed, 3))
            raise asyncio.CancelledError from None
        except Exception as error:
            return self._refuse(wire, log_crash(error))
        engine_ms = 1000 * sum(usage.engine_seconds.values())
        # Many times as fast as the json module on a long list of probabilities.
        headers = {"Content-Type": _JSON, "Server-Timing": f"engine;dur={engine_ms:.3f}"}
        return web.Response(body=to_json(reply), headers=headers)

    async def _answer(self, body: Body, usage: Usage, wire: Format | None = None) -> Reply:
        wire = wire or formats.format_of(body)
        return await wire.answer(body, self._models(), self._settings, usage)

    def _models(self) -> Models:
        return Models(self._supervisor.model(), self._fallback, self._settings)

    def _admit(self, claim: Claim) -> None:
        self._require_open()
        claim.reserve(self._admission.requests, 1)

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


async def _no_metrics(_request: web.Request) -> web.Response:
    """SageMaker may ask each minute. Our metrics are in the log, so the page is valid and empty."""
    return web.Response(content_type="text/plain")


async def _add_request_id(_request: web.Request, response: web.StreamResponse) -> None:
    """Under the name that TypeSafe's SDK reads, and under OpenAI's."""
    response.headers["x-typesafe-request-id"] = response.headers["x-request-id"] = str(uuid.uuid4())
