"""Serves the playground as one response, which the browser lets fetch nothing from elsewhere."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template

from aiohttp import web

_SCRIPTS = ("request.js", "exports.js", "answer.js", "trained.js", "page.js")


def playground(client_arguments: Mapping[str, str]) -> web.RouteDef:
    """`client_arguments` are for the `DecisionClient` of copied code. With none, it has a URL."""
    style, script = _read("style.css"), "\n".join(map(_read, _SCRIPTS))
    target = html.escape(json.dumps(client_arguments))
    page = Template(_read("page.html")).substitute(style=style, script=script, target=target)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}

    async def show(_request: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html", headers=headers)

    return web.get("/", show)


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
