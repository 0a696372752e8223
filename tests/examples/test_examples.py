"""The examples on a model with random weights, which shows their logic and not their answers."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from decision_cli.serving.background import listen, serving
from decision_cli.serving.gateway import Gateway
from decision_client import Answers, DecisionClient, ServerError
from decision_client.testing import FakeEndpoint
from tests.client.scripted import model_error, reply, scripted_server
from tests.support.servers import ENGINES, model, server

OUTCOMES = {"ticket_routing": 4, "content_moderation": 3, "agent_next_action": 1, "shop": 2}


@pytest.fixture(scope="module")
def gateway():
    with (
        server("packaged", "hybrid") as runtime,
        listen(0) as listener,
        serving(Gateway(runtime.url).application(), listener) as url,
    ):
        yield url


@pytest.fixture
def outcomes(monkeypatch, capsys):
    def run(name, sagemaker_url, threshold):
        monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", sagemaker_url)
        flags = [] if threshold is None else [f"--threshold={threshold}"]
        monkeypatch.setattr(sys, "argv", [name, "--endpoint=router", *flags])
        runpy.run_module(f"examples.{name}", run_name="__main__")
        return re.findall("^  -> (.*)", capsys.readouterr().out, re.M)

    return run


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_person_decides_on_an_endpoint_that_promises_nothing(outcomes, gateway, name):
    results = outcomes(name, gateway, threshold=None)
    assert [outcome[:8] for outcome in results] == ["a person"] * OUTCOMES[name]
    assert not any("no decision" in outcome for outcome in results)


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_person_decides_when_the_endpoint_fails(outcomes, name):
    with scripted_server() as broken:
        broken.play(model_error(500, {"error": "it broke"}))
        results = outcomes(name, broken.url, threshold=0)
    assert {outcome.partition(":")[0] for outcome in results} == {"a person (no decision"}


def test_one_command_starts_a_model_and_runs_an_example():
    path = f"{ENGINES['packaged']().parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        [sys.executable, "-m", "examples.shop", "--model", model("hybrid").path],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": path},
        text=True,
    )
    assert output.count("  -> ") == OUTCOMES["shop"]
    assert len(re.findall(r"^  show [a-z ]+ \([\d.]+\), [a-z ]+ \([\d.]+\)$", output, re.M)) == 2


def test_the_shop_shows_its_best_products_or_else_the_usual_ones():
    shelf = runpy.run_module("examples.shop")["shelf"]
    client = DecisionClient(connection=FakeEndpoint([0.1, 0.2, 0.8, 0.9], ServerError))
    assert shelf(client, "Camping.") == "tent (0.90), sleeping bag (0.80)"
    assert shelf(client, "Camping.").startswith("the usual products")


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
@pytest.mark.parametrize(
    ("flags", "threshold", "acts"),
    [
        ({"actionable": True}, None, True),
        ({"actionable": False}, None, False),
        ({}, None, False),
        ({}, 0.8, True),
        ({}, 0.95, False),
        ({"needs_review": True}, 0, False),
    ],
)
def test_only_a_promise_or_a_given_threshold_keeps_a_case_from_a_person(
    outcomes, name, flags, threshold, acts
):
    async def answering(request):
        answers = {}
        for key, question in (await request.json()).get("questions", {}).items():
            first, second, *others = question["criteria"]
            given = {first: 0.9, second: 0.1} | dict.fromkeys(others, 0)
            answers[key] = {"type": question["type"], "confidence": 1, "calibrated": True} | flags
            choice = {"choice": first, "probabilities": given}
            answers[key] |= {"noul": 0.9} if first == "true" else choice
        return await reply({"answers": answers})(request)

    with scripted_server() as endpoint:
        endpoint.play(answering)
        results = outcomes(name, endpoint.url, threshold)[: OUTCOMES[name]]
    assert [not outcome.startswith("a person") for outcome in results] == [acts] * OUTCOMES[name]


def test_the_shop_trains_a_model_and_serves_it():
    path = f"{ENGINES['packaged']().parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        [sys.executable, "-m", "examples.shop_training"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": path},
        text=True,
    )
    actions = re.findall(r"^  -> (.*) \(", output, re.M)
    assert actions == ["no discount", "offer 10% off", "a person"]
