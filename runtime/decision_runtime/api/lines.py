"""JSON Lines, as Batch Transform sends them: one result or one error for each line, in order."""

import asyncio
import io
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from decision_runtime.api.body import Body
from decision_runtime.api.images import IMAGE_FIELDS
from decision_runtime.api.intake import Intake, count_values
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


@dataclass(frozen=True, kw_only=True)
class LineAnswerer:
    answer: Callable[[Body, Usage], Awaitable[dict[str, Any]]]
    on_error: Callable[[RequestError], object]
    is_draining: Callable[[], bool]
    intake: Intake
    settings: ServerSettings

    async def answer_all(self, content: bytes, workers: int) -> str:
        """The lines share one deadline. A bad line never fails the request, which ends a job."""
        count = content.count(b"\n") + (not content.endswith(b"\n"))
        if count > MAX_LINES:
            raise InvalidRequest(f"the body has {count} lines, and the limit is {MAX_LINES}")
        deadline = asyncio.get_running_loop().time() + self.settings.deadline_seconds
        outputs, source = [""] * count, io.BytesIO(content)
        pending = ((index, source.readline().removesuffix(b"\n")) for index in range(count))

        async def work() -> None:
            for index, line in pending:
                outputs[index] = json.dumps(await self._answer_one(line, deadline))
                await asyncio.sleep(0)  # lines that fail at once must not keep /ping waiting

        await run_all([work() for _ in range(workers)])
        # SageMaker puts a line break between the replies that it assembles.
        return "\n".join(outputs)

    async def _answer_one(self, line: bytes, deadline: float) -> dict[str, Any]:
        echoed: dict[str, Any] = {}
        try:
            async with asyncio.timeout_at(deadline):
                while True:
                    try:
                        reply = await self._attempt(line, echoed)
                        return echoed | reply
                    except Unavailable:
                        # Nobody is there to retry a line, so it waits out a queue or a restart.
                        if self.is_draining():
                            raise
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            failure: RequestError = Busy("the request's time ran out; send this line again")
            echoed = echoed or _id_without_parsing(line)
            if not echoed and count_values(line) <= self.intake.max_values:
                async with self.intake.turn(len(line), Usage()):
                    echoed = _id_from_lenient_json(line)
        except RequestError as error:
            failure = error
        except Exception as error:
            failure = log_crash(error)
        self.on_error(failure)
        details = {"error": str(failure), "code": failure.code, "retryable": failure.retryable}
        return (echoed or _id_without_parsing(line)) | details

    async def _attempt(self, line: bytes, echoed: dict[str, Any]) -> dict[str, Any]:
        """Parses afresh, since answering takes images out. Puts the line's id into `echoed`."""
        usage, limit = Usage(), self.settings.max_body_bytes
        async with self.intake.parsing(line, usage):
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
