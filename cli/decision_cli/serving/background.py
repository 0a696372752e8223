"""Serves an aiohttp application on loopback, from a thread of its own."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from decision_client import InvalidRequestError, relay
from decision_lab.errors import LocalError
from decision_lab.local.background import background_loop


def listen(port: int) -> socket.socket:
    """Port 0 picks a free one."""
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except (OSError, OverflowError) as error:
        raise LocalError(f"cannot listen on port {port}: {error}; choose another") from error


@contextmanager
def serving(app: web.Application, listener: socket.socket) -> Iterator[str]:
    """Yields the server's URL."""

    async def start() -> web.AppRunner:
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    app.middlewares.insert(0, _only_programs_on_this_machine)
    app.middlewares.insert(1, _only_readable_bodies)
    with background_loop() as loop:
        runner = loop.run(start())
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            loop.run(runner.cleanup())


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
