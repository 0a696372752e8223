"""JSON Lines, as Batch Transform sends them: one result or one error for each line, in order."""

import asyncio
import io
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from decision_runtime.api.admission import Admission, Claim, count_values
from decision_runtime.api.body import Body
from decision_runtime.api.images import IMAGE_FIELDS
from decision_runtime.api.strict_json import parse_object
from decision_runtime.concurrency import run_all
from decision_runtime.errors import BodyTooLarge, Busy, InvalidRequest, RequestError, Unavailable
from decision_runtime.logs import log_crash
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

CONTENT_TYPES = ("application/jsonlines", "application/jsonl", "application/x-ndjson")
MAX_LINES = 10_000
_RETRY_SECONDS = 0.5
_REQUEST_FIELDS = (*IMAGE_FIELDS, "debug", "orders")
_ID = rb'"id"\s*:\s*("(?:[^"\\]|\\.)*"|-?\d+)\s*'
_FIRST_OR_LAST_ID = re.compile(rb"^\W{0,3}\s*\{\s*%s,|,\s*%s\}\s*$" % (_ID, _ID))
_END_BYTES = 1024
_OUT_OF_TIME = "the request's time ran out; send this line again"


class _Postponed(Busy):
    """A line may not wait for the fallback now, so it is not retried."""


@dataclass(frozen=True)
class _Result:
    text: str
    outcome: Usage | RequestError


@dataclass(frozen=True, kw_only=True)
class LineAnswerer:
    answer: Callable[[Body, Usage], Awaitable[dict[str, Any]]]
    on_answer: Callable[[Usage], object]
    on_error: Callable[[RequestError], object]
    is_draining: Callable[[], bool]
    admission: Admission
    workers: int
    fallback_workers: int
    settings: ServerSettings

    @cached_property
    def _shared_workers(self) -> asyncio.Semaphore:
        """For all long bodies together, or each pass of the event loop would keep /ping waiting."""
        return asyncio.Semaphore(2 * self.workers)

    async def answer_all(self, content: bytes, usage: Usage) -> str:
        """The lines share one deadline. A bad line never fails the request, which ends a job.

        Lines that want the fallback are asked again at the end, so that they hold up no others.
        """
        count = content.count(b"\n") + (not content.endswith(b"\n"))
        if count > MAX_LINES:
            raise InvalidRequest(f"the body has {count} lines, and the limit is {MAX_LINES}")
        clock = asyncio.get_running_loop().time
        deadline = clock() + self.settings.deadline_seconds
        outputs, source = [""] * count, io.BytesIO(content)
        pending = ((index, source.readline().removesuffix(b"\n")) for index in range(count))
        postponed: deque[tuple[int, bytes, _Result]] = deque()

        def move_to_fallback() -> None:
            try:
                usage.move_to_fallback()
            except Busy as error:
                raise _Postponed(str(error)) from None

        async def answer_or_postpone(index: int, line: bytes) -> None:
            wants_fallback = False

            def postpone() -> None:
                nonlocal wants_fallback
                wants_fallback = True
                raise _Postponed(_OUT_OF_TIME)

            others_wait = count > self.workers
            on_fallback = postpone if others_wait else move_to_fallback
            worker = self._shared_workers if others_wait else nullcontext()
            result = await self._answer_one(line, deadline, on_fallback, worker)
            if wants_fallback:
                postponed.append((index, line, result))
            else:
                outputs[index] = self._settle(result)

        async def work() -> None:
            for index, line in pending:
                await answer_or_postpone(index, line)
                await asyncio.sleep(0)  # lines that fail at once must not keep /ping waiting

        async def work_on_postponed() -> None:
            while postponed:
                index, line, result = postponed.popleft()
                if clock() < deadline:
                    second = await self._answer_one(line, deadline, move_to_fallback, nullcontext())
                    # An answer that is flagged for review is better than an error.
                    if isinstance(second.outcome, Usage) or not isinstance(result.outcome, Usage):
                        result = second
                outputs[index] = self._settle(result)
                await asyncio.sleep(0)

        await run_all([work() for _ in range(min(count, self.workers))])
        if postponed:
            await run_all([work_on_postponed() for _ in range(self.fallback_workers)])
        # SageMaker puts a line break between the replies that it assembles.
        return "\n".join(outputs)

    def _settle(self, result: _Result) -> str:
        if isinstance(result.outcome, Usage):
            self.on_answer(result.outcome)
        else:
            self.on_error(result.outcome)
        return result.text

    async def _answer_one(
        self,
        line: bytes,
        deadline: float,
        move_to_fallback: Callable[[], object],
        worker: AbstractAsyncContextManager[None],
    ) -> _Result:
        echoed: dict[str, Any] = {}
        try:
            async with asyncio.timeout_at(deadline), worker:
                while True:
                    try:
                        usage = Usage(on_fallback=[move_to_fallback])
                        reply = await self._attempt(line, echoed, usage)
                        # A ranking has an id of its own, and the line's must stay.
                        return _Result(json.dumps(echoed | reply | echoed), usage)
                    except Unavailable as error:
                        # Nobody is there to retry a line, so it waits out a queue or a restart.
                        if self.is_draining() or isinstance(error, _Postponed):
                            raise
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            failure: RequestError = Busy(_OUT_OF_TIME)
            echoed = echoed or _id_without_parsing(line)
            if not echoed and count_values(line) <= self.admission.max_values:
                with Claim(self.admission, Usage()) as claim:
                    await claim.take_turn(len(line))
                    echoed = _id_from_lenient_json(line)
        except RequestError as error:
            # Its traceback would keep the parsed line in memory.
            failure = error.with_traceback(None)
        except Exception as error:
            failure = log_crash(error)
        details = {"error": str(failure), "code": failure.code, "retryable": failure.retryable}
        return _Result(json.dumps((echoed or _id_without_parsing(line)) | details), failure)

    async def _attempt(self, line: bytes, echoed: dict[str, Any], usage: Usage) -> dict[str, Any]:
        """Parses afresh, since answering takes images out. Puts the line's id into `echoed`."""
        limit = self.settings.max_body_bytes
        with Claim(self.admission, usage) as claim:
            await claim.prepare_to_parse(line)
            try:
                if len(line) > limit:
                    raise BodyTooLarge(f"the line is larger than {limit} bytes")
                fields = parse_object(line)
            except InvalidRequest:
                echoed |= _id_from_lenient_json(line)
                raise
            echoed |= {"id": fields["id"]} if "id" in fields else {}
            if "question" in fields:  # a decision with nothing around it
                beside = {key: fields.pop(key) for key in _REQUEST_FIELDS if key in fields}
                fields = beside | {"decision": fields}
            fields.pop("id", None)
            return await self.answer(Body(fields), usage)


def _id_from_lenient_json(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        found = {"id": json.loads(line)["id"]}
        json.dumps(found, allow_nan=False)
        return found
    return {}


def _id_without_parsing(line: bytes) -> dict[str, Any]:
    """For a line that is never parsed: an id that is its first or its last field."""
    ends = line if len(line) <= 2 * _END_BYTES else line[:_END_BYTES] + b"\n" + line[-_END_BYTES:]
    found = _FIRST_OR_LAST_ID.search(ends)
    return _id_from_lenient_json(b'{"id":%s}' % (found[1] or found[2])) if found else {}
