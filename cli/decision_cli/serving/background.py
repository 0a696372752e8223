"""Serves an aiohttp application from a thread of its own, to the callers that may use it."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from decision_cli.serving.host import Host
from decision_client import AccessDeniedError, InvalidRequestError, relay
from decision_lab.errors import LocalError
from decision_lab.local.background import background_loop

#: The name of the one route that needs no key.
HEALTH_ROUTE = "health"
_BACKLOG = 1024


def listen(port: int, address: str = "127.0.0.1") -> socket.socket:
    """Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server(
            (address, port), family=family, backlog=_BACKLOG, dualstack_ipv6=address == "::"
        )
    except (OSError, OverflowError, TypeError, ValueError) as error:
        raise LocalError(
            f"cannot listen on port {port} of {address}: {error}; choose another"
        ) from error


@contextmanager
def serving(
    app: web.Application, listener: socket.socket, host: Host | None = None
) -> Iterator[str]:
    """Yields the server's URL. It serves those who have the key of `host`, or else this machine."""
    tls = host.tls if host else None
    logger = logging.getLogger(__name__)
    logger.addFilter(_is_our_fault)

    async def start() -> web.AppRunner:
        runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=1, access_log=None, logger=logger
        )
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=tls, backlog=_BACKLOG).start()
        return runner

    app.middlewares.insert(0, _only_with_key(host) if host else _only_programs_on_this_machine)
    app.middlewares.insert(1, _only_readable_bodies)
    address, port = listener.getsockname()[:2]
    if listener.family == socket.AF_INET6:
        address = f"[{address}]"
    with background_loop() as loop:
        runner = loop.run(start())
        try:
            yield f"{'https' if tls else 'http'}://{address}:{port}"
        finally:
            loop.run(runner.cleanup())


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp's report of malformed HTTP quotes the request, and so perhaps the key."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _only_with_key(host: Host) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if host.admits(request.headers.get("Authorization", "")):
            return await handler(request)
        if request.match_info.route.name == HEALTH_ROUTE:
            response = await handler(request)
        else:
            message = 'the key is missing or wrong; send it as "Authorization: Bearer KEY"'
            reply = relay.failed(AccessDeniedError(message, status=401))
            headers = reply.headers | {"WWW-Authenticate": "Bearer"}
            response = web.Response(status=reply.status, headers=headers, body=reply.body)
        response.headers["Server"] = "decisions"  # in place of Python's and aiohttp's versions
        response.force_close()
        return response

    return check


@web.middleware
async def _only_programs_on_this_machine(
    request: web.Request, handler: Handler
) -> web.StreamResponse:
    # A web page can reach loopback too, directly or by rebinding its own host name to it. Browsers
    # mark a page's requests with Origin, or with Sec-Fetch-Site where it is an image or a link.
    # The one page that may call is the playground, which this server itself sends.
    rebound = request.host.partition(":")[0].lower() not in ("127.0.0.1", "localhost")
    own, headers = f"http://{request.host}", request.headers
    site = headers.get("Sec-Fetch-Site", "none")
    if rebound or headers.get("Origin", own) != own or site not in ("none", "same-origin"):
        refusal = (
            "only programs that call 127.0.0.1 or localhost are served, and no other site's page; "
            "to open the playground, paste its address into the address bar"
        )
        return web.json_response({"error": refusal, "code": "access_denied"}, status=403)
    return await handler(request)


@web.middleware
async def _only_readable_bodies(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.RequestPayloadError:
        request.content.feed_eof()  # or aiohttp would read on, and log the same failure as a crash
        message = "the body is cut short, or is not compressed as its Content-Encoding says"
        reply = relay.failed(InvalidRequestError(message), request.path)
        response = web.Response(status=reply.status, headers=reply.headers, body=reply.body)
        response.force_close()
        return response
