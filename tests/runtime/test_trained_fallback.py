"""A trained model in front of a language model, which gets the questions that it does not know."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from decision_lab.local.models import LocalModel, resolve_model
from tests.runtime.test_fallback import CHAT
from tests.support.fallbacks import counted, engine_pid, send_lines, stopped, waiting_for_fallback
from tests.support.servers import eventually, model, server, words
from tests.support.trained_models import QUESTIONS, tickets, trained_model

KNOWN = {"state": tickets()[0]["text"], "questions": {"team": QUESTIONS["team"]}}
OTHER = {"type": "choice", "instructions": "Which language?", "criteria": {"en": None, "fr": None}}
UNKNOWN = KNOWN | {"questions": {"other": OTHER}}
UNFAMILIAR = KNOWN | {"state": "Jupiter's moons were first seen by Galileo in 1610."}


def pair(engine="recent", **settings):
    first = LocalModel(path=trained_model(), source="tickets")
    return server(engine, first, SEMIF_FALLBACK_GGUF_PATH=model("hybrid").path, **settings)


def who(reply):
    return [answer["answered_by"] for answer in reply["answers"].values()]


@pytest.mark.both_engines
def test_one_request_is_shared_out_and_keeps_its_order(engine):
    questions = {"team": QUESTIONS["team"], "other": OTHER, "urgent": QUESTIONS["urgent"]}
    with pair(engine, SEMIF_ORDERS=2) as running:
        reply = running.ok(KNOWN | {"questions": questions})
        apart = running.ok(KNOWN)["answers"] | running.ok(UNKNOWN)["answers"]
        flagged = running.ok(UNFAMILIAR)["answers"]["team"]
        assert running.ok(CHAT)["answered_by"] == "fallback"
    answers = reply["answers"]
    assert (list(answers), who(reply)) == (list(questions), ["model", "fallback", "model"])
    assert [each["scoring"]["orders"] for each in answers.values()] == [1, 2, 1]
    assert [each["calibrated"] for each in answers.values()] == [True, False, True]
    for key, answer in apart.items():
        assert answers[key]["probabilities"] == pytest.approx(answer["probabilities"], abs=1e-3)
    assert (flagged["answered_by"], flagged["needs_review"]) == ("model", True)
    assert (counted(running, "Decisions"), counted(running, "Fallbacks")) == (6, 2)


def test_an_encoder_as_the_fallback_runs_on_threads_of_a_lower_priority():
    ranker = resolve_model("minilm-ranker").path
    first = LocalModel(path=trained_model(), source="tickets")
    with server(None, first, SEMIF_FALLBACK_GGUF_PATH=ranker, SEMIF_THREADS=2) as running:
        process = psutil.Process(running.process.pid)

        def seconds_by_priority():
            used = Counter()
            for thread in process.threads():
                used[os.getpriority(os.PRIO_PROCESS, thread.id) > process.nice()] += (
                    thread.user_time
                )
            return used

        before = seconds_by_priority()
        ranked = running.ok({"query": "parcel", "documents": [words(200, 0)] * 40})
        spent = seconds_by_priority() - before
        assert (ranked["answered_by"], who(running.ok(KNOWN))) == ("fallback", ["model"])
    assert spent[True] > spent[False]


def test_an_unfamiliar_state_goes_to_the_fallback_if_it_can_read_it():
    too_long = UNFAMILIAR | {"state": UNFAMILIAR["state"] * 20}
    with pair(SEMIF_FALLBACK_WHEN_UNSURE="true", SEMIF_MAX_TOKENS=310) as running:
        assert who(running.ok(UNFAMILIAR)) == ["fallback"]
        answer = running.ok(too_long)["answers"]["team"]
    assert (answer["answered_by"], answer["needs_review"]) == ("model", True)


def test_known_questions_are_answered_while_the_fallback_is_stopped_and_once_it_is_killed():
    with (
        pair(SEMIF_MAX_IN_FLIGHT=2, SEMIF_HANG_SECONDS=600) as running,
        ThreadPoolExecutor(3) as pool,
    ):
        with stopped(pid := engine_pid(running, "fallback")):
            waiting = waiting_for_fallback(running, pool, UNKNOWN, 2)
            assert (running.ping(), who(running.ok(KNOWN))) == (200, ["model"])
            assert not any(call.done() for call in waiting)
            os.kill(pid, signal.SIGKILL)
        assert [call.result().json["retryable"] for call in waiting] == [True, True]
        assert (running.ping(), who(running.ok(KNOWN))) == (200, ["model"])
        eventually(lambda: len(running.events("fallback_ready")) == 2)
        assert who(running.ok(UNKNOWN)) == ["fallback"]


def test_lines_that_wait_for_the_fallback_do_not_use_up_the_time_of_the_others():
    with pair(SEMIF_DEADLINE_SECONDS=10, SEMIF_HANG_SECONDS=600) as running:
        with stopped(engine_pid(running, "fallback")):
            *failed, last = send_lines(
                running, [UNKNOWN | {"id": at} for at in range(40)] + [KNOWN]
            )
        outputs = send_lines(running, [UNKNOWN, KNOWN] * 10)
    assert [(each["id"], each["retryable"]) for each in failed] == [(at, True) for at in range(40)]
    assert who(last) == ["model"]
    assert [who(each) for each in outputs] == [["fallback"], ["model"]] * 10
    assert (counted(running, "Decisions"), counted(running, "Refusals")) == (21, 40)
