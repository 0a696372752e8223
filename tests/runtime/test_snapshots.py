"""The cache keeps to its budget, and no answer depends on it."""

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from decision_runtime.engine import memory_files
from decision_runtime.engine.process import running_engine
from decision_runtime.engine.slots import Slot
from decision_runtime.instruct.costs import Costs
from decision_runtime.instruct.snapshots import Snapshots
from tests.support.servers import bare_engine, decision, server, words

pytestmark = pytest.mark.both_engines


def files_of(running):
    command = psutil.Process(running.engine_pid).cmdline()
    folder, files = Path(command[command.index("--slot-save-path") + 1]), []
    for file in folder.iterdir():
        with suppress(FileNotFoundError):  # a connection that has just closed
            files += [file] if "snapshot" in os.path.realpath(file) else []
    return files


def test_snapshots_stay_within_the_budget(engine):
    with server(engine, SEMIF_CACHE_MIB=2) as running:
        for seed in range(8):
            result = running.decide(decision(words(100, seed)))
            assert result["reused_tokens"] >= 30, "the instruction was evicted"
            assert 0 < sum(file.stat().st_size for file in files_of(running)) <= 2 * 1024 * 1024
        assert running.decide(decision(words(100, 7)))["reused_tokens"] > 100
        assert running.decide(decision(words(100, 0)))["reused_tokens"] < 100


def test_snapshots_stay_in_memory_whatever_the_budget_and_need_no_folder(engine, tmp_path):
    asked = decision(words(100, "in memory"))
    with server(engine, SEMIF_CACHE_MIB=10**9, TMPDIR=tmp_path) as running:
        running.decide(asked)
        assert running.decide(asked)["reused_tokens"] > 100
        assert not list(tmp_path.iterdir())
        assert {str(file.readlink()) for file in files_of(running)} == {"/memfd:snapshot (deleted)"}


def test_a_snapshot_cannot_be_cut_off(engine):
    asked = decision(words(100, "cut"))
    with server(engine) as running:
        before = running.decide(asked)["probabilities"]
        files = files_of(running)
        assert len(files) == 2
        for file in files:
            with pytest.raises(PermissionError):
                os.truncate(file, file.stat().st_size // 2)
        assert running.decide(asked)["probabilities"] == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda file: file.write_bytes(b"x" * file.stat().st_size),
        lambda file: os.truncate(file, file.stat().st_size // 2),
    ],
    ids=["deleted", "overwritten", "cut off"],
)
def test_where_temporary_files_stand_in_a_lost_one_harms_nothing(
    engine, damage, tmp_path, monkeypatch
):
    monkeypatch.setattr(memory_files, "folder", lambda: tmp_path)

    async def scenario():
        async with running_engine(bare_engine(engine, "--slot-save-path", tmp_path)) as process:
            snapshots, slot = Snapshots(process.client, Costs(int), 10**9), Slot(0, (7, 8, 9))
            body = {"prompt": slot.tokens, "n_predict": 1, "logit_bias": [[100, 100]]}
            await process.client.call("/completion", body)
            await snapshots.save(slot, slot.tokens)
            [file] = tmp_path.iterdir()
            damage(file)
            await snapshots.restore(slot, (7, 8, 9))
            assert (slot.tokens, (7, 8, 9) in snapshots) == ((), False)
            await process.client.call("/completion", body | {"cache_prompt": False})

    asyncio.run(scenario())
    assert not list(tmp_path.iterdir())


def test_a_save_that_fails_is_logged_once_and_costs_only_time(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(memory_files, "folder", lambda: tmp_path / "gone")
    snapshots = Snapshots(None, Costs(int), 100)
    asyncio.run(snapshots.save(Slot(0, (1,)), (1,)))
    assert ((1,) in snapshots, snapshots.can_save((1,))) == (False, False)
    assert capsys.readouterr().out.count("snapshot_failed") == 1


def test_temporary_files_stand_in_where_memory_files_are_not_offered(monkeypatch):
    monkeypatch.delattr(os, "memfd_create")
    assert memory_files.folder.__wrapped__() == Path(tempfile.gettempdir())


def test_no_cache_at_all_still_answers(engine, hybrid):
    with server(engine, SEMIF_CACHE_MIB=0) as running:
        probabilities = running.decide(decision())["probabilities"]
        assert not files_of(running)
    assert probabilities == pytest.approx(hybrid.decide(decision())["probabilities"], abs=1e-4)


@pytest.mark.parametrize("cache_mib", [0, 64])
def test_a_hybrid_survives_being_sent_the_prompt_that_it_holds(engine, cache_mib):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    with server(engine, SEMIF_CACHE_MIB=cache_mib, SM_LLAMA_CPP_PARALLEL=1) as running:
        first, second = (running.decide(decision())["probabilities"] for _ in range(2))
        assert [running.post(chat).status for _ in range(2)] == [200, 200]
    assert first == pytest.approx(second, abs=1e-4)
    assert not running.events("engine_restart")


def test_a_save_is_counted_even_if_its_caller_leaves():
    class Engine:
        async def call(self, _path, body):
            await asyncio.sleep(0.01)
            (memory_files.folder() / body["filename"]).write_bytes(b"x")
            return {"n_written": 1, "n_saved": 1, "timings": {"save_ms": 1}}

    async def scenario():
        snapshots = Snapshots(Engine(), Costs(int), 2)
        for token in range(5):
            caller = asyncio.create_task(snapshots.save(Slot(0, (token,)), (token,)))
            await asyncio.sleep(0)
            caller.cancel()
            await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
        return [token for token in range(5) if (token,) in snapshots]

    assert asyncio.run(scenario()) == [3, 4]
