"""The examples on a model with random weights, which shows their logic and not their answers."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from decision_cli.local.background import listen, serving
from decision_cli.local.gateway import Gateway
from decision_client import Answers
from tests.client.scripted import model_error, reply, scripted_server
from tests.support.servers import ENGINES, model, server

OUTCOMES = {"ticket_routing": 4, "content_moderation": 3, "agent_next_action": 1, "shop": 4}


@pytest.fixture(scope="module")
def gateway():
    with (
        server("recent", "hybrid") as runtime,
        listen(0) as listener,
        serving(Gateway(runtime.url).application(), listener) as url,
    ):
        yield url


@pytest.fixture
def outcomes(monkeypatch, capsys):
    def run(name, sagemaker_url, threshold):
        monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", sagemaker_url)
        monkeypatch.setattr(sys, "argv", [name, "--endpoint=router", f"--threshold={threshold}"])
        runpy.run_module(f"examples.{name}", run_name="__main__")
        return re.findall("^  -> (.*)", capsys.readouterr().out, re.M)

    return run


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_threshold_says_whether_a_person_decides(outcomes, gateway, name):
    unsure = outcomes(name, gateway, threshold=1)
    assert [outcome[:8] for outcome in unsure] == ["a person"] * OUTCOMES[name]
    assert not any("no decision" in outcome for outcome in unsure)
    sure = outcomes(name, gateway, threshold=0)
    assert not any(outcome.startswith("a person") for outcome in sure[: OUTCOMES[name]])


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_person_decides_when_the_endpoint_fails(outcomes, name):
    with scripted_server() as broken:
        broken.play(model_error(500, {"error": "it broke"}))
        results = outcomes(name, broken.url, threshold=0)
    assert {outcome.partition(":")[0] for outcome in results} == {"a person (no decision"}


def test_one_command_starts_a_model_and_runs_an_example():
    path = f"{ENGINES['recent']().parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        [sys.executable, "-m", "examples.shop", "--model", model("hybrid").path],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": path, "SEMIF_THREADS": "1"},
        text=True,
    )
    assert output.count("  -> ") == OUTCOMES["shop"]


@pytest.mark.parametrize(
    ("spam", "abuse", "verdict"),
    [(0.1, 0.2, "publish"), (0.1, 0.9, "remove"), (0.1, 0.5, "a person")],
)
def test_a_comment_is_published_only_when_clear_of_every_rule(spam, abuse, verdict):
    moderate = runpy.run_module("examples.content_moderation")["moderate"]
    risks = {"spam": {"type": "noul", "noul": spam}, "abuse": {"type": "noul", "noul": abuse}}
    assert moderate(Answers({"answers": risks}), 0.7).startswith(verdict)


def test_the_agent_is_offered_a_refund_only_after_tracing_the_parcel():
    allowed_tools = runpy.run_module("examples.agent_next_action")["allowed_tools"]
    assert "refund" not in allowed_tools(["send_invoice"])
    assert "refund" in allowed_tools(["track_parcel"])


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_person_decides_what_the_endpoint_flags_for_review(outcomes, name):
    async def flag(request):
        answers = {}
        for key, question in (await request.json())["questions"].items():
            first, *others = question["criteria"]
            sure = {"choice": first, "probabilities": {first: 1} | dict.fromkeys(others, 0)}
            answers[key] = {"type": question["type"], "confidence": 1, "calibrated": True}
            answers[key] |= {"needs_review": True} | ({"noul": 1} if first == "true" else sure)
        return await reply({"answers": answers})(request)

    with scripted_server() as endpoint:
        endpoint.play(flag)
        results = outcomes(name, endpoint.url, threshold=0)
    assert [outcome[:8] for outcome in results] == ["a person"] * OUTCOMES[name]


def test_the_shop_trains_a_model_and_serves_it():
    path = f"{ENGINES['recent']().parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        [sys.executable, "-m", "examples.shop_training"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": path, "SEMIF_THREADS": "1"},
        text=True,
    )
    actions = re.findall(r"^  -> (.*) \(", output, re.M)
    assert actions == ["no discount", "offer 10% off", "a person"]
