"""`load` answers in this process as the served model does."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from decision_client import (
    Choice,
    ConfigurationError,
    DecisionClient,
    EndpointError,
    Score,
    YesNo,
)
from decision_core.calibration import Calibration, Rule, Scoring
from decision_lab import load
from decision_lab.errors import BadInputError, LocalError
from decision_lab.local.models import resolve_model
from tests.support.servers import model, server, words
from tests.support.trained_models import QUESTIONS, trained_model

TEAM = Choice("Which team?", QUESTIONS["team"]["criteria"])
ALL = {
    "team": TEAM,
    "urgent": YesNo("Is it urgent?"),
    "mood": Score("How upset?", QUESTIONS["mood"]["criteria"]),
}
LATE = "Hello. My parcel is late. It cannot wait."


@pytest.fixture(scope="module")
def loaded():
    with load(trained_model()) as client:
        yield client


@pytest.fixture(scope="module")
def served():
    with (
        server(None, resolve_model(str(trained_model()))) as running,
        DecisionClient(url=running.url) as client,
    ):
        yield client


@pytest.mark.parametrize("state", [LATE, {"text": LATE}, "Boil the pasta.", words(600, 0)])
def test_answers_and_flags_are_the_servers(loaded, served, state):
    assert loaded.ask(state, ALL).raw == served.ask(state, ALL).raw


def test_an_answer_is_actionable_unless_its_state_is_unfamiliar(loaded):
    assert loaded.decide(LATE, TEAM).actionable
    assert not loaded.decide("Boil the pasta for nine minutes.", TEAM).actionable


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.decide(LATE, Choice("Which desk?", ["a", "b"])),
        lambda client: client.decide(words(5000, 0), TEAM),
        lambda client: client.decide("x" * 300_000, TEAM),
        lambda client: client.decide(5, TEAM),
        lambda client: client.decide(LATE, TEAM, orders=99),
        lambda client: client.rank("parcel", ["a"]),
        lambda client: client.invoke({"messages": [{"role": "user", "content": "Hi"}]}),
        lambda client: client.invoke({}),
    ],
)
def test_errors_are_the_servers(loaded, served, call):
    errors = []
    for client in loaded, served:
        with pytest.raises(EndpointError) as caught:
            call(client)
        errors.append((type(caught.value), caught.value.code, str(caught.value).split(" (req")[0]))
    assert errors[0] == errors[1]


def test_threads_share_one_model(loaded):
    texts = [words(count, count) for count in range(1, 100, 3)]
    alone = [loaded.decide(text, TEAM) for text in texts]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(lambda text: loaded.decide(text, TEAM), texts * 4)) == alone * 4


def test_it_answers_inside_an_event_loop_as_in_a_notebook(loaded):
    async def cell():
        return loaded.decide(LATE, TEAM)

    assert asyncio.run(cell()).top == "shipping"


_FORKING = """
import os, signal, sys
from decision_client import YesNo
from decision_lab import load
model = load(sys.argv[1])
expected = model.decide("It is late.", question := YesNo("Is it urgent?"))
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
assert model.decide("It is late.", question) == expected
"""


def test_a_forked_worker_of_a_web_server_answers_and_exits():
    command = [sys.executable, "-c", _FORKING, trained_model()]
    subprocess.run(command, env=os.environ | {"SEMIF_THREADS": "2"}, check=True)


def test_a_calibration_applies_only_to_its_own_model(loaded, tmp_path):
    answer, file = loaded.decide(LATE, TEAM), tmp_path / "calibration.json"
    rules = [Rule(questions=[answer.raw["question_hash"]], threshold=2)]
    file.write_text(
        json.dumps(Calibration(scoring=Scoring(**answer.scoring), rules=rules).to_json())
    )
    with load(trained_model(), calibration=file) as strict:
        assert strict.decide(LATE, TEAM).needs_review

    other = Scoring(**answer.scoring | {"model_sha256": "0" * 64})
    file.write_text(json.dumps(Calibration(scoring=other, rules=rules).to_json()))
    with pytest.raises(LocalError, match=r"calibration\.json does not apply here"):
        load(trained_model(), calibration=file)
    file.write_text("{")
    with pytest.raises(BadInputError, match=r"calibration\.json"):
        load(trained_model(), calibration=file)


def test_it_outlives_its_file_and_ignores_a_servers_settings(loaded, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMIF_CALIBRATION", "{")
    with load(copy := shutil.copy(trained_model(), tmp_path)) as client:
        open(copy, "wb").close()  # noqa: PTH123
        assert client.decide(LATE, TEAM) == loaded.decide(LATE, TEAM)
    with pytest.raises(ConfigurationError, match="closed"):
        client.decide(LATE, TEAM)


def test_a_language_model_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(ConfigurationError, match="needs llama-server"):
        load(model("hybrid").path)
    with pytest.raises(LocalError, match=r"absent\.gguf"):
        load(tmp_path / "absent.gguf")
