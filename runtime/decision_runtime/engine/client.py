"""HTTP calls to one llama-server process."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from decision_runtime.errors import EngineError, Unavailable

_ENGINE_STOPPED = "the engine stopped and is being restarted; retry the request"


class EngineClient:
    def __init__(self, port: int) -> None:
        # The engine drops idle connections after 5 s.
        self._session = _session(port, aiohttp.TCPConnector(limit=0, keepalive_timeout=2))
        self._unpooled = _session(port, aiohttp.TCPConnector(limit=0, force_close=True))

    @asynccontextmanager
    async def open(
        self, path: str, body: Mapping[str, Any] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving early closes the connection, which makes the engine drop the work."""
        if self._session.closed:
            raise Unavailable(_ENGINE_STOPPED)
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            try:
                response = await self._session.request(method, path, data=data)
            except aiohttp.ClientConnectionError:
                # The engine closes a connection unannounced after a stream. It may well be alive.
                if self._unpooled.closed:
                    raise
                response = await self._unpooled.request(method, path, data=data)
            async with response:
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(_ENGINE_STOPPED) from error

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        async with self.open(path, body) as response:
            content = await response.read()
        if response.status != 200:
            detail = content.decode(errors="replace")[:300]
            raise EngineError(f"llama-server answered {response.status} to {path}: {detail}")
        return json.loads(content)

    async def close(self) -> None:
        await self._unpooled.close()
        await self._session.close()


def _session(port: int, connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        f"http://127.0.0.1:{port}",
        timeout=aiohttp.ClientTimeout(),  # callers set their own deadlines
        connector=connector,
        headers={"Content-Type": "application/json"},
        skip_auto_headers=["Accept-Encoding", "User-Agent"],
    )
