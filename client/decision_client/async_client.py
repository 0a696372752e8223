"""The client for asyncio."""

import asyncio
import threading
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from typing import Any, Literal, Self, TypeVar, overload

from decision_client.answers import Answers, AnswerT
from decision_client.client_base import ClientBase, OnError, Questions, check_many, ends_the_run
from decision_client.concurrency import Threads, await_in_order
from decision_client.connections import POOL_SIZE, Connection
from decision_client.errors import EndpointError
from decision_client.images import Image
from decision_client.pausing import Pause, Steps, advance
from decision_client.questions import ONLY_QUESTION, Content, Question
from decision_client.ranking import CandidateT, Ranking, rerank_body

T = TypeVar("T")
States = Iterable[Content] | AsyncIterable[Content]
#: Clients may share a boto3 session, which two threads must not use to connect at once.
_shared_session_lock = threading.Lock()


class AsyncDecisionClient(ClientBase):
    """`DecisionClient` for asyncio. It connects on entering `async with`, or at its first call."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connection, self._closed = self.connection, False
        self._threads, self._pauses = Threads(POOL_SIZE), _Pauses()
        # One thread connects and closes, so that neither overlaps or waits behind requests.
        self._lifecycle = Threads(1)

    async def decide(
        self,
        state: Content,
        question: Question[AnswerT],
        *,
        images: Sequence[Image] = (),
        orders: int | None = None,
    ) -> AnswerT:
        """One question. `orders` averages its answer over that many orders of the options."""
        return await self._decide(state, question, images, orders, self._threads)

    async def ask(
        self,
        state: Content,
        questions: Questions,
        *,
        images: Sequence[Image] = (),
        orders: int | None = None,
    ) -> Answers:
        """Several questions in one request, so that the state is read once."""
        return await self._ask(state, questions, images, orders, self._threads)

    @overload
    def decide_many(
        self,
        states: States,
        question: Question[AnswerT],
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["raise"] = "raise",
    ) -> AsyncGenerator[AnswerT, None]: ...

    @overload
    def decide_many(
        self,
        states: States,
        question: Question[AnswerT],
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["return"],
    ) -> AsyncGenerator[AnswerT | EndpointError, None]: ...

    def decide_many(
        self,
        states: States,
        question: Question[AnswerT],
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: OnError = "raise",
    ) -> AsyncGenerator[AnswerT | EndpointError, None]:
        """`decide` for each state, in order. With on_error="return", errors are yielded too."""
        return self._for_each(
            lambda state, threads: self._decide(state, question, (), orders, threads),
            states,
            concurrency,
            on_error,
        )

    @overload
    def ask_many(
        self,
        states: States,
        questions: Questions,
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["raise"] = "raise",
    ) -> AsyncGenerator[Answers, None]: ...

    @overload
    def ask_many(
        self,
        states: States,
        questions: Questions,
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: Literal["return"],
    ) -> AsyncGenerator[Answers | EndpointError, None]: ...

    def ask_many(
        self,
        states: States,
        questions: Questions,
        *,
        orders: int | None = None,
        concurrency: int = 4,
        on_error: OnError = "raise",
    ) -> AsyncGenerator[Answers | EndpointError, None]:
        """`ask` for each state, in order. With on_error="return", errors are yielded too."""
        return self._for_each(
            lambda state, threads: self._ask(state, questions, (), orders, threads),
            states,
            concurrency,
            on_error,
        )

    async def rank(
        self,
        query: Content,
        candidates: Iterable[CandidateT],
        *,
        top_n: int | None = None,
        criterion: str | None = None,
    ) -> Ranking[CandidateT]:
        """Texts or objects, best first. A language model scores each by the `criterion`."""
        body = rerank_body(query, candidates, top_n, criterion)
        steps = self._ranking(await self._connected(), body)
        ranking = await self._pauses.finish(steps, self._threads)
        self._warn_once(ranking.raw)
        return ranking

    async def invoke(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """A request in any format that the endpoint takes, with the same errors and retries."""
        steps = self._invoking(await self._connected(), body)
        response = await self._pauses.finish(steps, self._threads)
        self._warn_once(response)
        return response

    async def close(self) -> None:
        await asyncio.shield(self._lifecycle.run(self._close))

    async def __aenter__(self) -> Self:
        await self._connected()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def _decide(
        self,
        state: Content,
        question: Question[AnswerT],
        images: Sequence[Image],
        orders: int | None,
        threads: Threads,
    ) -> AnswerT:
        answers = await self._ask(state, {ONLY_QUESTION: question}, images, orders, threads)
        return answers.of_type(ONLY_QUESTION, question.answer_type)

    async def _ask(
        self,
        state: Content,
        questions: Questions,
        images: Sequence[Image],
        orders: int | None,
        threads: Threads,
    ) -> Answers:
        steps = self._asking(await self._connected(), state, questions, images, orders)
        answers = await self._pauses.finish(steps, threads)
        self._warn_once(answers.raw)
        return answers

    def _for_each(
        self,
        call: Callable[[Content, Threads], Awaitable[T]],
        states: States,
        concurrency: int,
        on_error: OnError,
    ) -> AsyncGenerator[T | EndpointError, None]:
        check_many(states, on_error)
        # Threads of its own, so that the client's other calls do not lower its concurrency.
        threads = Threads(concurrency)

        async def attempt(state: Content) -> T | EndpointError:
            try:
                return await call(state, threads)
            except EndpointError as error:
                if ends_the_run(error, on_error):
                    raise
                return error

        return await_in_order(attempt, states, concurrency=concurrency)

    async def _connected(self) -> Connection:
        if self._connection is None:
            return await self._lifecycle.run(self._connect_once)
        return self._connection

    def _connect_once(self) -> Connection:
        if self._connection is None:
            with _shared_session_lock if self.session else nullcontext():
                self._connection = self._connect()
            if self._closed:  # it was closed while it connected, so no long wait may begin
                self._connection.close()
        return self._connection

    def _close(self) -> None:
        self._closed = True
        if self._connection is not None:
            self._connection.close()
        self._pauses.end_waits()


class _Pauses:
    """Awaits the pauses of one client's calls, so that closing the client can end them early."""

    def __init__(self) -> None:
        self._waiting: set[Future[None]] = set()

    async def finish(self, steps: Steps[T], threads: Threads) -> T:
        step = await threads.run(lambda: advance(steps))
        while isinstance(step, Pause):
            await self._wait(step)
            # Ahead of new calls, or its retries would use up their time in the queue.
            step = await threads.run(lambda: advance(steps), first=True)
        return step.result

    def end_waits(self) -> None:
        """Wakes the waiting calls. Any thread may call it once the connection is closed."""
        with suppress(KeyError):
            while True:
                if (ended := self._waiting.pop()).set_running_or_notify_cancel():
                    ended.set_result(None)

    async def _wait(self, pause: Pause) -> None:
        if pause.closed is None:
            await asyncio.sleep(pause.seconds)
            return
        ended: Future[None] = Future()
        self._waiting.add(ended)
        try:
            if not pause.closed.is_set():
                await asyncio.wait([asyncio.wrap_future(ended)], timeout=pause.seconds)
        finally:
            self._waiting.discard(ended)
