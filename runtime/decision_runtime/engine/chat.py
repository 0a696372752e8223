"""Runs a chat on one of the engine's slots."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import ClientResponse, StreamReader

from decision_runtime.engine.chat_options import require_safe_sampling, think_only_if_asked
from decision_runtime.engine.setup import Engine
from decision_runtime.errors import Busy, EngineError, InvalidRequest, TooLong
from decision_runtime.usage import Usage


class Chat:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # A chat can hold its slot for minutes, so one slot is left for decisions.
        self._turns = asyncio.Semaphore(max(1, engine.slots.count - 1))

    @asynccontextmanager
    async def reply(
        self, body: dict[str, Any], usage: Usage
    ) -> AsyncIterator[bytes | StreamReader]:
        """The whole answer as JSON, or a stream of events, which holds its slot until the exit."""
        engine, slots, seconds = self._engine, self._engine.slots, self._engine.backlog.deadline
        require_safe_sampling(body, engine.context_tokens)
        think_only_if_asked(body, engine.setup.settings.engine_flags)
        usage.release_turn()
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(seconds - usage.elapsed):
                    await held.enter_async_context(self._turns)
                    slot = await held.enter_async_context(slots.take((), 0, usage))
                    held.enter_context(slots.evaluating())
                    slot.tokens = ()
                    body["id_slot"] = slot.id
                    if not slots.may_use_cache(slot, ()):
                        body["cache_prompt"] = False
                    call = engine.client.open("/v1/chat/completions", body)
                    answer = await self._content(await held.enter_async_context(call), body)
            except TimeoutError:
                raise Busy(
                    f"no answer was ready within {seconds:.0f} s; "
                    'retry, with "stream": true or a lower max_tokens if the answer is long'
                ) from None
            yield answer

    async def _content(self, reply: ClientResponse, body: dict[str, Any]) -> bytes | StreamReader:
        if reply.content_type == "text/event-stream":
            return reply.content
        content = await reply.read()
        if reply.status == 200:
            return content
        error = json.loads(content)["error"]
        message = error["message"][-600:]
        if error.get("type") == "exceed_context_size_error":
            raise TooLong(f"messages: {message.partition(', try ')[0]}")
        if reply.status != 500:
            raise InvalidRequest(message)
        # The engine also says 500 to messages that it cannot render, which is the caller's fault.
        try:
            await self._engine.client.call("/apply-template", body)
        except EngineError:
            raise InvalidRequest(f"messages cannot be used: {message}") from None
        raise EngineError(f"llama-server could not answer: {message}")
