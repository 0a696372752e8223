"""Answers requests in the caller's thread, as the server would, with no server and no queue."""

import math
from collections.abc import Awaitable
from typing import TypeVar

from pydantic_core import to_json

from decision_runtime.api import formats
from decision_runtime.api.body import Body, require_size
from decision_runtime.api.strict_json import parse_object
from decision_runtime.encoder.bert import Bert
from decision_runtime.engine.setup import Backend, ModelSetup
from decision_runtime.errors import RequestError
from decision_runtime.model import LoadedModel, decider_on
from decision_runtime.routing import Models
from decision_runtime.settings import Settings
from decision_runtime.usage import Usage

T = TypeVar("T")


class InProcess:
    """For a model that `runs_in_process`. Threads may share one."""

    def __init__(self, settings: Settings) -> None:
        setup = ModelSetup(settings.model)
        settings = settings.for_a_ranker() if setup.file.is_ranker else settings
        bert = Bert(setup.file, setup.file.arithmetic, setup.plan.threads)
        setup.hashed.result()
        self._model = LoadedModel(Backend.in_process(setup, math.inf), decider_on(bert, setup.file))
        _at_once(self._model.warm_up(settings.max_request_tokens))
        self._models, self._settings = Models(self._model, None, settings), settings

    def answer(self, content: bytes) -> tuple[int, bytes]:
        """The status and the body that /invocations would send."""
        wire = formats.SEMIF
        try:
            require_size(len(content), self._settings)
            wire = formats.format_of(body := Body(parse_object(content)))
            if wire is formats.CHAT:
                self._model.chat()  # refuses, since no such model chats
            return 200, to_json(_at_once(wire.answer(body, self._models, self._settings, Usage())))
        except RequestError as error:
            status, refusal = wire.describe_error(error)
            return status, to_json(refusal | error.flags())


def _at_once(work: Awaitable[T]) -> T:
    """Nothing on this path waits, so it needs no event loop, and works inside a caller's."""
    try:
        next(work.__await__())
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise AssertionError("a model in the caller's process must not wait for anything")
