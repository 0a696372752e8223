"""How a server's inputs reach the encoder's threads."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from decision_runtime.encoder import Input
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.encoders import ThreadedEncoder
from decision_runtime.errors import Busy, Unavailable
from decision_runtime.usage import Usage

FAILS = 666


class Echo:
    """Gives each input its first token, once `go` is set."""

    ends = (0, 0)

    def __init__(self):
        self.batches, self.on_loop, self.go = [], [], threading.Event()
        self.go.set()

    def run(self, inputs, others_wait=False):
        self.batches.append([each.tokens[0] for each in inputs])
        if threading.current_thread() is threading.main_thread():
            self.on_loop += self.batches[-1]
        assert self.go.wait(30)
        if FAILS in self.batches[-1]:
            raise ValueError("the encoder failed")
        return [np.array(each.tokens[:1]) for each in inputs]


def play(scenario):
    async def main():
        backlog = Backlog(60)
        backlog.record(10**9, 1000)  # so that every input is brief
        with ThreadPoolExecutor(2) as threads:
            encoder = ThreadedEncoder(bert, threads, 2, backlog, low_priority=False)

            async def ask(number, tokens=16, seconds=60):
                [result] = await encoder.encode([Input([number] * tokens)], Usage(), seconds, "it")
                await asyncio.sleep(0)  # as a reply does, before its caller asks again
                return result[0]

            try:
                await scenario(ask, bert, encoder)
            finally:
                bert.go.set()
        assert backlog._owed == 0

    bert = Echo()
    asyncio.run(main())
    return bert


def test_a_lone_caller_is_answered_on_the_loop_and_a_crowd_in_batches():
    async def scenario(ask, bert, _):
        assert [await ask(number) for number in range(3)] == [0, 1, 2]
        assert await asyncio.gather(*map(ask, range(3, 43))) == list(range(3, 43))

    bert = play(scenario)
    assert bert.on_loop == [1, 2, 3]
    assert max(map(len, bert.batches)) == 8


def test_every_idle_thread_gets_a_share_and_a_long_input_is_not_batched():
    async def scenario(ask, *_):
        await asyncio.gather(*map(ask, range(4)))
        await asyncio.gather(*(ask(number, tokens=500) for number in range(4, 8)))

    assert sorted(play(scenario).batches) == [[0, 1], [2, 3], [4], [5], [6], [7]]


def test_an_input_whose_time_ran_out_is_not_read():
    async def scenario(ask, bert, _):
        bert.go.clear()
        ahead = asyncio.gather(*(ask(number, tokens=500) for number in range(4)))
        await asyncio.sleep(0)
        with pytest.raises(Busy):
            await ask(9, seconds=0.1)
        bert.go.set()
        await ahead
        assert await ask(4) == 4

    assert sorted(play(scenario).batches) == [[0], [1], [2], [3], [4]]


def test_a_failure_reaches_its_caller_and_the_threads_go_on():
    async def scenario(ask, *_):
        for _ in range(5):
            failed, other = await asyncio.gather(ask(FAILS), ask(1), return_exceptions=True)
            assert (str(failed), other) == ("the encoder failed", 1)

    play(scenario)


def test_a_stop_finishes_the_batches_and_refuses_the_rest():
    async def scenario(ask, bert, encoder):
        bert.go.clear()
        asked = [asyncio.create_task(ask(number, tokens=500)) for number in range(6)]
        await asyncio.sleep(0.01)
        encoder.stop()
        bert.go.set()
        results = await asyncio.gather(*asked, ask(6), return_exceptions=True)
        assert results[:4] == [0, 1, 2, 3]
        assert [type(each) for each in results[4:]] == [Unavailable] * 3

    play(scenario)
