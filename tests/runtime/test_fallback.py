"""Two real engines in one runtime. The first is sure of one question, and never of another."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import typesafe_sdk

from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Identity, Temperature
from decision_core.errors import StartupError
from decision_core.long_values import pack
from decision_core.sizing import MIB, RESERVED_MIB, Footprint, plan_engine, share_memory
from decision_lab.errors import LocalError
from decision_lab.local.models import converted_model
from decision_runtime.api.admission import Admission, Budget, Claim
from decision_runtime.engine.priority import Starvation
from decision_runtime.errors import Busy
from decision_runtime.settings import read_settings
from decision_runtime.usage import Usage
from tests.runtime.test_images import data_url, picture
from tests.support.fallbacks import counted, engine_pid, send_lines, stopped, waiting_for_fallback
from tests.support.native_models import native_model, projector
from tests.support.servers import decision, eventually, model, server, words

SURE = decision(question="Which team?", id="sure")
UNSURE = decision(question="Which language?", id="unsure")
CHAT = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}


def typed(*decisions):
    """The same prompts in System One's format."""
    questions = {
        each["id"]: {
            "type": "choice",
            "instructions": each["question"],
            "criteria": {option["description"]: None for option in each["options"]},
        }
        for each in decisions
    }
    return {"state": decisions[0]["state"], "questions": questions}


def second_model():
    return converted_model("smollm2-135m")


@pytest.fixture(scope="module")
def alone():
    """Each model's results, from a runtime of its own."""
    results = {}
    for role, weights in {"model": "hybrid", "fallback": second_model()}.items():
        with server(weights=weights) as running:
            results[role] = {each["id"]: running.decide(each) for each in (SURE, UNSURE)}
    return results


def calibration(name, result, method, threshold):
    rule = Rule(questions=[result["question_hash"]], method=method, threshold=threshold)
    return pack(name, Calibration(scoring=Scoring(**result["scoring"]), rules=[rule]).to_json())


@pytest.fixture(scope="module")
def cascade(alone):
    return calibration("SEMIF_CALIBRATION", alone["model"]["sure"], Identity(), 0) | {
        "SEMIF_FALLBACK_GGUF_PATH": second_model().path,
        "SEMIF_FALLBACK_WHEN_UNSURE": "true",
    }


@pytest.fixture(scope="module")
def pair(cascade):
    with server(**cascade, SEMIF_FALLBACK_MODEL_SOURCE="second") as running:
        yield running


def chatting_fallback(**settings):
    """Behind a model that only decides."""
    return server(
        "recent", native_model("lev"), SEMIF_FALLBACK_GGUF_PATH=model("hybrid").path, **settings
    )


def test_each_result_is_its_own_models_and_says_so(pair, alone):
    results = pair.ok({"decisions": [UNSURE, SURE, UNSURE | {"id": "again"}]})["results"]
    assert [(each["id"], each["answered_by"], each["needs_review"]) for each in results] == [
        ("unsure", "fallback", True),
        ("sure", "model", False),
        ("again", "fallback", True),
    ]
    for result in results[:2]:
        expected = alone[result["answered_by"]][result["id"]]
        assert result["probabilities"] == pytest.approx(expected["probabilities"], abs=0.03)
        for field in ("scoring", "question_hash", "prompt_sha256", "input_tokens"):
            assert result[field] == expected[field]
        assert result["model"]["gguf"] == expected["model"]["gguf"]
    assert results[0]["model"]["source"] == "second"
    assert alone["fallback"]["sure"]["answered_by"] == "model"


def test_system_one_never_gives_one_models_scoring_for_the_others_answer(pair, alone):
    scoring = {role: results["sure"]["scoring"] for role, results in alone.items()}
    names = {"model": model("hybrid").path.stem, "fallback": second_model().path.stem}
    for asked, role in ((SURE, "model"), (UNSURE, "fallback")):
        reply = pair.ok(typed(asked))
        assert reply["answers"][asked["id"]]["answered_by"] == role
        assert (reply["model"], reply["scoring"]) == (names[role], scoring[role])
    mixed = pair.ok(typed(UNSURE, SURE))
    [warning] = mixed["warnings"]
    assert warning.endswith("the fallback answered it, and has no calibration; give it one")
    assert (mixed["model"], mixed["scoring"]) == (names["model"], None)
    assert [(a["answered_by"], a["model"], a["scoring"]) for a in mixed["answers"].values()] == [
        (role, names[role], scoring[role]) for role in ("fallback", "model")
    ]
    listed = pair.send("GET", "/v1/models").json
    assert [each["id"] for each in listed["data"]] == list(names.values())
    assert [each["name"] for each in listed["models"]] == list(names.values())


def test_typesafes_sdk_reads_a_mixed_reply(pair):
    with typesafe_sdk.TypeSafeClient(api_key="none", base_url=pair.url) as client:
        assert list(client.system_one(**typed(UNSURE, SURE)).answers) == ["unsure", "sure"]


def test_the_fallback_has_its_own_calibration_and_each_decision_counts_once(cascade, alone):
    result = alone["fallback"]["unsure"]
    own = calibration("SEMIF_FALLBACK_CALIBRATION", result, Temperature(2), 2)
    lines = [each | {"id": str(at)} for at, each in enumerate([UNSURE, SURE, SURE] * 3)]
    with server(**cascade, **own, SM_LLAMA_CPP_PARALLEL=2) as running:
        [second, first] = running.ok({"decisions": [UNSURE, SURE]})["results"]
        outputs = send_lines(running, lines)
    assert (second["calibrated"], second["needs_review"]) == (True, True)
    assert second["probabilities"] == pytest.approx(
        Temperature(2).apply(second["raw_probabilities"])
    )
    assert first["probabilities"] == first["raw_probabilities"]
    assert [(each["id"], each["result"]["answered_by"]) for each in outputs] == [
        (str(at), role) for at, role in enumerate(["fallback", "model", "model"] * 3)
    ]
    totals = [counted(running, name) for name in ("Decisions", "Fallbacks", "Reviews", "Refusals")]
    assert totals == [11, 4, 4, 0]
    assert sum(len(line.get("TopProbability", ())) for line in running.log) == 11
    # It is asked first in each of the ten requests, and one of those has two questions.
    assert sum(len(line.get("FirstModelTime", ())) for line in running.log) == 10


def test_without_a_fallback_there_is_no_metric_and_no_engine_in_the_log():
    with server() as running:
        running.decide(SURE)
        assert running.ok(CHAT)["answered_by"] == "model"
    assert not [line for line in running.log if {"engine", "Fallbacks"} & line.keys()]
    assert not [line for line in running.log if "FirstModelTime" in line]


def test_the_fallback_loads_first_and_runs_at_the_lowest_priority(pair):
    steps = ("engine_loaded", "fallback_ready", "ready")
    assert [(line["event"], line["engine"]) for line in pair.log if line.get("event") in steps] == [
        ("engine_loaded", "model"),
        ("engine_loaded", "fallback"),
        ("fallback_ready", "fallback"),
        ("ready", "model"),
    ]
    first, second = (engine_pid(pair, role) for role in ("model", "fallback"))
    threads = [int(task.name) for task in Path(f"/proc/{second}/task").iterdir()]
    assert {os.sched_getscheduler(thread) for thread in threads} == {os.SCHED_IDLE}
    assert os.sched_getscheduler(first) == os.SCHED_OTHER
    # Linux may compare priorities only within a session.
    assert os.getsid(first) == os.getsid(second) == os.getsid(pair.process.pid)


def test_a_stopped_fallback_holds_up_nothing_of_the_first_models(cascade):
    # Large bodies take turns, and a turn lasts until an engine has tokenized the text.
    padding = {"notes": "x" * 5000}
    with (
        server(**cascade, SEMIF_MAX_IN_FLIGHT=2, SEMIF_HANG_SECONDS=600) as running,
        ThreadPoolExecutor(3) as pool,
    ):
        with stopped(engine_pid(running, "fallback")):
            waiting = waiting_for_fallback(running, pool, {"decision": UNSURE | padding}, 2)
            assert running.ping() == 200
            assert running.decide(SURE | padding)["answered_by"] == "model"
            assert not any(call.done() for call in waiting)
        assert [call.result().json["result"]["answered_by"] for call in waiting] == ["fallback"] * 2


def test_what_a_silent_fallback_leaves_unanswered_is_flagged_within_the_deadline(cascade):
    settings = {"SEMIF_DEADLINE_SECONDS": 10, "SEMIF_HANG_SECONDS": 600, "SM_LLAMA_CPP_PARALLEL": 1}
    with server(**cascade, **settings) as running, stopped(engine_pid(running, "fallback")):
        for lines in ([UNSURE], [UNSURE, UNSURE, UNSURE, SURE]):
            results = [each["result"] for each in send_lines(running, lines)]
            assert [(each["answered_by"], each["needs_review"]) for each in results] == [
                ("model", each is UNSURE) for each in lines
            ]
    assert [counted(running, name) for name in ("Decisions", "Reviews", "Fallbacks")] == [5, 4, 0]
    assert {line["engine"] for line in running.events("fallback_failed")} == {"fallback"}


def test_a_state_that_only_the_first_model_can_read_keeps_its_flagged_answer(alone):
    fitted = calibration("SEMIF_CALIBRATION", alone["model"]["sure"], Identity(), 0)
    settings = {"SEMIF_FALLBACK_GGUF_PATH": native_model("laya").path}
    with server(**fitted, **settings, SEMIF_FALLBACK_WHEN_UNSURE="true") as running:
        assert running.decide(UNSURE)["answered_by"] == "fallback"
        result = running.decide(UNSURE | {"question": words(300, "too long for its head")})
    assert (result["answered_by"], result["needs_review"]) == ("model", True)
    assert running.events("fallback_failed")[0]["code"] == "max_tokens_exceeded"


def test_a_hung_fallback_is_restarted_alone():
    with chatting_fallback(SEMIF_HANG_SECONDS=4) as running:
        os.kill(engine_pid(running, "fallback"), signal.SIGSTOP)
        refused = running.post(CHAT)
        assert (refused.status, refused.json["retryable"]) == (503, True)
        assert refused.json["error"]["message"].startswith("the fallback model: ")
        while len(running.events("fallback_ready")) < 2:
            assert (running.ping(), running.decide(SURE)["answered_by"]) == (200, "model")
            with suppress(AssertionError):  # it needs some idle time to load
                eventually(lambda: len(running.events("fallback_ready")) == 2, 1)
        assert running.ok(CHAT)["answered_by"] == "fallback"
    assert [line["engine"] for line in running.events("engine_restart")] == ["fallback"]


def test_a_fallback_that_keeps_crashing_is_rested_and_the_instance_stays(cascade):
    with server(**cascade) as running:
        for starts in range(1, 5):
            eventually(lambda: len(running.events("fallback_ready")) == starts)  # noqa: B023
            os.kill(engine_pid(running, "fallback"), signal.SIGKILL)
            assert (running.ping(), running.decide(SURE)["answered_by"]) == (200, "model")
        [paused] = eventually(lambda: running.events("fallback_paused"))
        reply = running.ok({"decision": UNSURE})
        result = reply["result"]
        assert "is not calibrated" in reply["warnings"][0]
        assert (running.ping(), result["answered_by"], result["needs_review"]) == (200, "model", 1)
        assert len(running.send("GET", "/v1/models").json["data"]) == 2
    assert "failed 4 times" in paused["cause"]
    assert (running.process.returncode, counted(running, "EngineRestarts")) == (0, 4)


def test_a_fallback_that_no_longer_loads_leaves_the_instance_up(cascade, tmp_path):
    copy = Path(shutil.copy(second_model().path, tmp_path))
    with server(**cascade | {"SEMIF_FALLBACK_GGUF_PATH": copy}) as running:
        copy.unlink()
        os.kill(engine_pid(running, "fallback"), signal.SIGKILL)
        [paused] = eventually(lambda: running.events("fallback_paused"))
        assert (running.ping(), running.decide(SURE)["answered_by"]) == (200, "model")
    assert "while loading" in paused["cause"]


def test_chat_and_images_go_to_the_model_that_can_take_them():
    image = data_url(picture("red"))
    with chatting_fallback() as running:
        assert running.decide(SURE)["answered_by"] == "model"
        assert running.ok(CHAT)["answered_by"] == "fallback"
        stream = running.post(CHAT | {"stream": True}).content.decode()
        assert json.loads(stream.split("\n")[0].removeprefix("data: "))["answered_by"] == "fallback"
        refused = running.post({"decision": SURE, "images": [image]})
        assert (refused.status, "reads text only" in refused.json["error"]) == (400, True)
    seeing = {
        "SEMIF_FALLBACK_GGUF_PATH": native_model("openjev").path,
        "SEMIF_FALLBACK_MMPROJ_PATH": projector(),
    }
    with server(**seeing) as running:
        assert running.decide(SURE, images=[image])["answered_by"] == "fallback"
        assert running.decide(SURE)["answered_by"] == running.ok(CHAT)["answered_by"] == "model"


def test_a_chat_with_an_image_goes_to_the_model_with_a_projector():
    part = {"type": "image_url", "image_url": {"url": data_url(picture("red"))}}
    seeing = {
        "SEMIF_FALLBACK_GGUF_PATH": model("hybrid").path,
        "SEMIF_FALLBACK_MMPROJ_PATH": projector(),
    }
    with server(**seeing) as running:
        reply = running.ok(CHAT | {"messages": [{"role": "user", "content": [part]}]})
        assert (reply["answered_by"], running.ok(CHAT)["answered_by"]) == ("fallback", "model")


def test_deploy_checks_are_routed_like_requests(cascade, alone):
    result = alone["fallback"]["unsure"]
    worst = result["option_ids"][result["probabilities"].index(min(result["probabilities"]))]
    checks = pack("SEMIF_CHECKS", [UNSURE | {"expected": worst}])
    with pytest.raises(LocalError, match="but the fallback chose"), server(**cascade, **checks):
        pass


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "the fallback model would never be asked"),
        ({"SEMIF_FALLBACK_WHEN_UNSURE": "true"}, "the first model has no threshold"),
        ({"SEMIF_FALLBACK_GGUF_PATH": "/no/such.gguf"}, "SEMIF_FALLBACK_GGUF_PATH .* not a file"),
    ],
)
def test_a_fallback_that_is_of_no_use_fails_the_start(settings, message):
    settings = {"SEMIF_FALLBACK_GGUF_PATH": model("hybrid").path} | settings
    with pytest.raises(LocalError, match=message), server(**settings):
        pass


def test_a_broken_fallback_fails_the_start(cascade, alone, tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(second_model().path.read_bytes()[: 20 * MIB])
    others = calibration("SEMIF_FALLBACK_CALIBRATION", alone["model"]["sure"], Identity(), 0)
    for settings, message in [
        ({"SEMIF_FALLBACK_GGUF_PATH": cut}, "while loading"),
        (others, "does not apply here"),
    ]:
        log = []
        with (
            pytest.raises(LocalError, match=f"the fallback model: .*{message}"),
            server(log=log, **cascade | settings),
        ):
            pass
        assert "ready" not in [line.get("event") for line in log]


def test_the_fallback_shares_settings_but_no_files(tmp_path):
    for name in ("first.gguf", "second.gguf"):
        (tmp_path / name).touch()
    settings = read_settings(
        {
            "SEMIF_MODEL_DIR": str(tmp_path),
            "SEMIF_MODEL_SHA256": "0" * 64,
            "SM_LLAMA_CPP_MMPROJ": "projector.gguf",
            "SM_LLAMA_CPP_PARALLEL": "3",
            "SEMIF_FALLBACK_GGUF_PATH": str(tmp_path / "second.gguf"),
        }
    )
    second = settings.fallback
    assert (second.slots, second.sha256, second.mmproj_path) == (3, None, None)
    assert second.engine_flags == {"parallel": "3"}
    assert settings.model.find_gguf(second.gguf_path).name == "first.gguf"
    with pytest.raises(StartupError, match="SEMIF_FALLBACK_GGUF_PATH is not"):
        read_settings({"SEMIF_FALLBACK_WHEN_UNSURE": "true"})


@pytest.mark.parametrize("memory_mib", [12_000, 16_384, 65_536])
def test_two_plans_fit_into_one_machine(memory_mib):
    sizes, slot_mib, planned = [2000, 5000], 600, 0
    taken = share_memory(*(Footprint(model_bytes=size * MIB) for size in sizes), memory_mib)
    for size, taken_mib in zip(sizes, taken, strict=True):
        plan = plan_engine(
            cores=4,
            memory_mib=memory_mib - taken_mib,
            gpu_memory_mib=0,
            model_bytes=size * MIB,
            context_tokens=4096,
            slot_bytes=slot_mib * MIB,
        )
        planned += size + RESERVED_MIB + plan.slots * slot_mib + plan.cache_mib
    assert sum(sizes) + 2 * (RESERVED_MIB + slot_mib) < planned <= memory_mib


def test_a_trained_model_leaves_all_that_is_spare_to_its_fallback():
    trained = Footprint(model_bytes=50 * MIB, trained=True)
    _, taken_mib = share_memory(trained, Footprint(model_bytes=None), memory_mib=16_384)
    assert taken_mib == trained.least_mib


def test_what_waits_for_the_fallback_has_an_allowance_of_its_own():
    budget, waiting, late = Budget(10, "full"), Usage(), Usage()
    admission = Admission(read_settings({}))
    with Claim(admission, waiting) as first, Claim(admission, late) as second:
        first.reserve(budget, 8)
        waiting.move_to_fallback()
        waiting.move_to_fallback()
        second.reserve(budget, 10)
        with pytest.raises(Busy, match="the fallback model: full"):
            late.move_to_fallback()
    assert not budget.in_use


def test_waiting_for_a_core_is_not_taken_for_a_hang():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            starvation = Starvation(busy.pid)
            # It wants a core, and has had far less than an hour of one.
            eventually(lambda: 0 < starvation.usable(3600) < 3600)
            with stopped(busy.pid):
                eventually(lambda: starvation.usable(3600) == 3600)
        finally:
            busy.kill()
