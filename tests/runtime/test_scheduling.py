"""Admission and slots, on a clock that the test moves."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.slots import SlotPool
from decision_runtime.errors import Busy, TooSlow
from decision_runtime.usage import Usage


class TimedBacklog(Backlog):
    def __init__(self):
        self.now = 0.0
        self.trial_speed = 100
        super().__init__(50, lambda: self.now)

    def admit(self, tokens, seconds, field):
        async def trial(size):
            return size, size / self.trial_speed

        return super().admit(tokens, seconds, field, trial)

    async def work(self, tokens, seconds):
        async with self.admit(0, 60, "decision") as ticket:
            self.now += 55  # waiting for a slot, which says nothing about speed
            with self.working():
                self.now += seconds
                self.progress(ticket, tokens)

    async def admits(self, tokens):
        async with self.admit(tokens, 50, "decision"):
            return True


def test_work_is_refused_at_once_when_the_queue_holds_too_much():
    async def scenario():
        backlog = TimedBacklog()
        await backlog.work(1000, 10)
        async with backlog.admit(3000, 50, "decision"):
            assert await backlog.admits(900)
            with pytest.raises(Busy, match="about 30 s of work"):
                await backlog.admits(1100)
            with backlog.working():
                backlog.now += 20
                assert await backlog.admits(2900)

    asyncio.run(scenario())


def test_idle_time_and_a_slow_spell_make_no_refusal_final():
    async def scenario():
        backlog = TimedBacklog()
        backlog.now += 1000
        await backlog.work(1000, 10)
        await backlog.work(10, 50)
        assert await backlog.admits(4900)
        with pytest.raises(TooSlow, match="5100 tokens would take about 51 s"):
            await backlog.admits(5100)

    asyncio.run(scenario())


def test_a_slow_start_is_timed_again_before_any_refusal():
    async def scenario():
        backlog = TimedBacklog()
        await backlog.work(600, 600)
        assert await backlog.admits(4900)
        assert backlog.speed == pytest.approx(100)

    asyncio.run(scenario())


def test_a_restart_under_load_makes_no_refusal_final_if_the_old_speed_is_remembered():
    async def scenario():
        earlier, starved = TimedBacklog(), TimedBacklog()
        await earlier.work(1000, 10)
        starved.trial_speed = 1
        starved.remember(earlier)
        await starved.work(600, 600)
        assert await starved.admits(4900)

    asyncio.run(scenario())


def test_work_that_overruns_is_stopped_as_retryable():
    async def scenario():
        with pytest.raises(Busy, match="no answer was ready"):
            async with TimedBacklog().admit(1, 0.01, "decision"):
                await asyncio.Event().wait()

    asyncio.run(scenario())


def test_slots_go_in_order_and_survive_callers_who_leave():
    async def scenario():
        pool, served = SlotPool(1, 512), []

        async def caller(name):
            async with pool.take((), 1, Usage()):
                served.append(name)

        async with pool.take((), 1, Usage()):
            callers = [asyncio.create_task(caller(name)) for name in "abcd"]
            await asyncio.sleep(0)
            callers[2].cancel()
        callers[0].cancel()  # has just been granted the slot
        await asyncio.wait(callers, timeout=30)
        assert served == ["b", "d"]

    asyncio.run(scenario())


def test_a_full_batch_holds_further_work_back():
    async def scenario():
        pool = SlotPool(4, 512)
        async with AsyncExitStack() as held:
            async with pool.take((), 600, Usage()):
                second = asyncio.create_task(held.enter_async_context(pool.take((), 1, Usage())))
                await asyncio.sleep(0.01)
                assert not second.done()
            assert (await second).id == 0

    asyncio.run(scenario())
