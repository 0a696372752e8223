"""Whether a snapshot pays, with the costs of a CPU and of a GPU put in place of a clock."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from decision_runtime.engine import memory_files
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.slots import SlotPool
from decision_runtime.instruct.costs import Costs, LinearCost, Tiles
from decision_runtime.instruct.scorer import Scorer
from decision_runtime.instruct.snapshots import Snapshots
from decision_runtime.job import Prompt
from decision_runtime.usage import Usage
from tests.support.servers import decision, server, words

pytestmark = pytest.mark.both_engines

INSTRUCTION = tuple(range(34))
LETTERS = (65, 66)


def qwen_bytes(tokens):
    return 53_000_000 + 32_768 * tokens


@dataclass
class Hardware:
    """An engine with Qwen3.5-4B's state, which adds up the milliseconds that it would take."""

    pass_ms: float
    token_ms: float
    first_pass_ms: float = 0

    def __post_init__(self):
        self.spent_ms, self.calls, self._slots, self._files = 0, [], {}, {}

    async def call(self, path, body):
        if path == "/completion":
            return self._complete(body)
        slot, action = int(path[7]), path.rpartition("=")[2]
        if action == "save":
            self._files[body["filename"]] = self._slots[slot]
            (memory_files.folder() / body["filename"]).write_bytes(b"x")
        self._slots[slot] = tokens = self._files[body["filename"]]
        ms = self._spend(action, qwen_bytes(len(tokens)) / (1e6 if action == "save" else 2e6))
        return {"n_written": 1, "n_saved": len(tokens), "timings": {f"{action}_ms": ms}}

    def _complete(self, body):
        tokens, held = body["prompt"], self._slots.get(body["id_slot"], ())
        continues = body["cache_prompt"] and tokens[: len(held)] == held
        count, self._slots[body["id_slot"]] = len(tokens) - continues * len(held), tokens
        ms = self.pass_ms + self.token_ms * count + self.first_pass_ms
        self.first_pass_ms = 0
        return {
            "completion_probabilities": [{"top_probs": [{"id": t, "prob": 0.5} for t in LETTERS]}],
            "timings/prompt_n": count,
            "timings/prompt_ms": self._spend("pass", ms),
        }

    def _spend(self, action, ms):
        self.calls.append(action)
        self.spent_ms += ms
        return ms


def cpu():
    return Hardware(pass_ms=60, token_ms=6)


def gpu():
    return Hardware(pass_ms=8, token_ms=0.24, first_pass_ms=30_000)


def prompt(state, state_tokens, question=0):
    prefix = INSTRUCTION + (1000 + state,) * state_tokens
    tokens = prefix + (500 + question,) * 60
    return Prompt(text="", tokens=tokens, prefix=prefix, answer_tokens=LETTERS)


def scorer_on(hardware, backlog, snapshots):
    engine = SimpleNamespace(client=hardware, slots=SlotPool(4, 512), backlog=backlog)
    return Scorer(engine, snapshots, Tiles())


def serve(hardware, requests, *, reuse=True):
    async def scenario():
        snapshots = Snapshots(hardware, Costs(qwen_bytes), 1 << 32) if reuse else None
        scorer = scorer_on(hardware, Backlog(57), snapshots)
        await scorer.warm_up(prompt(-1, 4), prompt(-2, 4))
        hardware.spent_ms, hardware.calls = 0, []
        for request in requests:
            await scorer.score(request, Usage(), 57, "")

    asyncio.run(scenario())
    return hardware


TRAFFIC = {
    "short states": [[prompt(n, 20)] for n in range(200)],
    "states that never return": [[prompt(n, 300)] for n in range(200)],
    "long states that never return": [[prompt(n, 3000)] for n in range(200)],
    "short states that return": [[prompt(n // 2, 20, n)] for n in range(200)],
    "two questions": [[prompt(n, 100, q) for q in range(2)] for n in range(100)],
    "eight questions": [[prompt(n, 2000, q) for q in range(8)] for n in range(25)],
    "eight requests": [[prompt(n // 8, 2000, n)] for n in range(200)],
}


@pytest.mark.parametrize("hardware", [cpu, gpu])
@pytest.mark.parametrize("traffic", TRAFFIC)
def test_reuse_slows_no_hardware_down(hardware, traffic):
    without = serve(hardware(), TRAFFIC[traffic], reuse=False).spent_ms
    # The allowance is for finding out that states do not return.
    assert serve(hardware(), TRAFFIC[traffic]).spent_ms <= 1.005 * without


def test_the_instruction_is_restored_on_a_cpu_and_evaluated_on_a_gpu():
    requests = TRAFFIC["short states"]
    assert serve(cpu(), requests).calls == ["restore", "pass"] * 200
    assert serve(gpu(), requests).calls == ["pass"] * 200


@pytest.mark.parametrize("hardware", [cpu, gpu])
@pytest.mark.parametrize("traffic", ["eight questions", "eight requests"])
def test_a_long_shared_state_is_reused_on_both(hardware, traffic):
    without = serve(hardware(), TRAFFIC[traffic], reuse=False).spent_ms
    assert serve(hardware(), TRAFFIC[traffic]).spent_ms < without / 3


def test_a_restore_that_was_slow_once_is_tried_again():
    costs = Costs(qwen_bytes)
    costs.passes.record(100, 0.6)
    costs.restores.record(qwen_bytes(34), 5)
    assert [costs.should_restore(34, 0) for _ in range(1000)] == [False] * 999 + [True]
    costs.restores.record(qwen_bytes(34), 0.03)
    assert costs.should_restore(34, 0)


def test_copies_are_timed_again_once_a_slow_start_has_passed():
    costs = Costs(qwen_bytes)
    costs.record_pass(6, 2)
    costs.record_pass(64, 8)
    costs.saves.record(qwen_bytes(34), 5)
    assert not costs.should_save(100, 34, 0.1)
    costs.record_pass(64, 0.44)
    assert costs.should_save(100, 34, 1)


def test_a_state_that_is_being_evaluated_is_not_charged_again():
    async def scenario():
        hardware, release = cpu(), asyncio.Event()
        snapshots = Snapshots(hardware, Costs(qwen_bytes), 1 << 32)
        backlog, call = Backlog(57, lambda: hardware.spent_ms / 1000), hardware.call
        scorer = scorer_on(hardware, backlog, snapshots)
        await scorer.warm_up(prompt(-1, 4), prompt(-2, 4))

        async def held_up(path, body):
            await release.wait()
            return await call(path, body)

        hardware.call, callers = held_up, []
        for question in range(4):  # the state alone takes 24 s
            asked = [prompt(0, 4000, question)]
            callers.append(asyncio.create_task(scorer.score(asked, Usage(), 57, "")))
            await asyncio.sleep(0.01)
        release.set()
        assert len(await asyncio.gather(*callers)) == 4

    asyncio.run(scenario())


def test_a_cost_line_sees_through_disturbed_samples():
    line = LinearCost()
    for size, seconds in [(3, 9), (10, 0.02), (100, 0.11), (100, 0.5), (1000, 1.01)]:
        line.record(size, seconds)
    assert (line.fixed, line.per_unit) == pytest.approx((0.01, 0.001))


def test_a_cost_line_forgets_a_fast_sample_once_it_is_old():
    line = LinearCost()
    line.record(100, 0.1)
    for _ in range(63):
        line.record(100, 0.5)
    assert line.seconds(100) == pytest.approx(0.1)
    line.record(100, 0.5)
    assert line.seconds(100) == pytest.approx(0.5)


def test_a_real_cpu_measures_that_reuse_pays(engine):
    asked = [decision(words(200, "measured"), f"Question {n}?", id=str(n)) for n in range(3)]
    with server(engine, "smollm", SEMIF_ALWAYS_REUSE="false") as running:
        timing = running.ok({"decisions": asked})["timing"]
    assert timing["evaluated_tokens"] < timing["prefix_tokens"] + timing["true_suffix_tokens"]
