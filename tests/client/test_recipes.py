"""The recipes of docs/integrations.md, as printed, against a real runtime with a calibration."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from decision_client import Choice, DecisionClient, YesNo, load_questions
from decision_core.calibration import UNREACHABLE, Calibration, Rule, Scoring
from decision_core.calibration_methods import Temperature
from decision_core.long_values import pack
from tests.client.conftest import behind_a_gateway
from tests.client.manual import ROOT, examples
from tests.client.scripted import reply
from tests.client.stand_ins.idle_endpoint import idle_endpoint
from tests.support.servers import words

TEAM = Choice("Which team?", ["billing", "shipping"])
URGENT = YesNo("Is it urgent?")
#: The one that the recipes print comes first.
TICKETS = ["I was charged twice.", *(words(8, seed) for seed in range(5))]
AWAITED = f"for ticket in {TICKETS[1:]}: print(asyncio.run(route(ticket)))"


def run(command, code, url, folder=ROOT):
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("proxy")}
    environment = kept | {
        "AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME": url,
        "DECISIONS_URL": url,
        "DECISIONS_KEY": "unused",
        "PYTHONPATH": str(ROOT / "client"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MODE": "PRODUCTION",  # or it would load a developer's .env file
    }
    done = subprocess.run(
        command, input=code, env=environment, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def run_python(section, then, url, first=""):
    python = ROOT / ".venv-frameworks" / "bin" / "python"
    code = "\n".join([first, *examples("integrations.md", section), then])
    return run([python, "-P", Path(__file__).with_name("run_recipe.py")], code, url)


@pytest.fixture(scope="module")
def pydantics_question(sagemaker_stand_in, tmp_path_factory):
    """Obtained as the page advises."""
    answer = {"type": "choice", "choice": "billing"}
    sagemaker_stand_in.play(reply({"answers": {"team": answer}}))
    then = "try: agent.run_sync('Late.')\nexcept NeedsReview as asked: print(asked)"
    file = tmp_path_factory.mktemp("recipes") / "questions.json"
    file.write_text(run_python("pydantic-ai", then, sagemaker_stand_in.url)[-1])
    return load_questions(file)["team"]


@pytest.fixture(scope="module")
def calibrated(gateway, pydantics_question):
    """Half of the tickets need review for a team, and all of them for their urgency."""
    with DecisionClient(url=gateway) as client:
        urgent = client.ask("s", {"urgent": URGENT})
        rules = [Rule(questions=[urgent["urgent"].raw["question_hash"]], threshold=UNREACHABLE)]
        for question in (TEAM, pydantics_question):
            answers = list(client.decide_many(TICKETS, question))
            tops = sorted(answer.top_probability for answer in answers)
            covered = [answers[0].raw["question_hash"]]
            threshold = (tops[2] + tops[3]) / 2
            rules.append(Rule(questions=covered, method=Temperature(1), threshold=threshold))
    file = Calibration(scoring=Scoring(**urgent.raw["scoring"]), rules=rules).to_json()
    yield from behind_a_gateway(**pack("SEMIF_CALIBRATION", file))


@pytest.fixture
def routes(calibrated):
    def expected(question=TEAM):
        with DecisionClient(url=calibrated) as client:
            answers = list(client.decide_many(TICKETS, question))
        assert [answer.actionable for answer in answers].count(True) == 3
        return [answer.choice if answer.actionable else "a person" for answer in answers]

    return expected


def test_strands_through_an_inference_component_that_is_at_zero(calibrated, routes):
    asked = {"question": URGENT.instructions, "choices": "boolean"}
    questions = {"free": asked, "forced": asked | {"uncertainty": False}}
    then = f"{AWAITED}\nprint(*asyncio.run(ReviewedModel().ask('s', {questions})).answers.values())"
    with idle_endpoint(calibrated, None, "unused") as endpoint:
        endpoint.become("component", refusals=1, component="my-endpoint")
        *teams, urgency = run_python("Strands", then, endpoint.url)
    assert teams == routes()
    with DecisionClient(url=calibrated) as client:
        urgent = client.decide("s", URGENT).probability_of_yes >= 0.5
    assert urgency == f"Uncertain(needs review) {urgent}"


def test_strands_own_model_finds_a_component_and_knows_a_long_prompt(gateway):
    questions = {"team": {"question": "Which team?", "choices": TEAM.options, "uncertainty": False}}
    then = f"""
import asyncio
print(asyncio.run(model.ask("Late.", {questions})).answers["team"])
try: asyncio.run(model.ask({words(5000, 1)!r}, {questions}))
except Exception as error: print(type(error).__name__)
"""
    with idle_endpoint(gateway, None, "unused") as endpoint, DecisionClient(url=gateway) as client:
        endpoint.become("component", refusals=1, component="my-endpoint")
        printed = run_python("Keeping `SageMakerDecisionModel`", then, endpoint.url)
        assert printed == [client.decide("Late.", TEAM).choice, "ContextWindowOverflowException"]


def test_pydantic_ai_through_the_transport_and_by_url(calibrated, routes, pydantics_question):
    by_url = f"""
http = httpx2.AsyncClient(timeout=70, event_hooks=http.event_hooks)
provider = SystemOneProvider(base_url={calibrated!r}, api_key="unused", http_client=http)
agent = Agent(SystemOneModel("any", provider=provider), output_type=Routing)
async def main():
    for ticket in {TICKETS}: print(await route(ticket))
asyncio.run(main())
"""
    printed = run_python("pydantic-ai", AWAITED + by_url, calibrated)
    assert printed == 2 * routes(pydantics_question)


def test_litellm(calibrated, routes):
    choices = [{"value": name} for name in TEAM.options]
    questions = [{"type": "choice", "instructions": TEAM.instructions, "choices": choices}]
    then = f"""
for ticket in {TICKETS[1:]}: print(route(ticket))
where = dict(api_base={calibrated!r}, api_key="unused")
[answer] = litellm.decisions("openai/any", {TICKETS[0]!r}, {questions}, **where).answers
print(answer.model_dump_json())
"""
    *teams, in_openais_format = run_python("LiteLLM", then, calibrated)
    assert teams == routes()
    with DecisionClient(url=calibrated) as client:
        assert json.loads(in_openais_format)["choice"] == client.decide(TICKETS[0], TEAM).choice
    assert "actionable" not in in_openais_format


def test_javascript_runs_and_satisfies_typescript(calibrated, routes, tmp_path):
    [recipe] = examples("integrations.md", "JavaScript", "js")
    then = f"for (const ticket of {json.dumps(TICKETS[1:])}) console.log(await route(ticket));"
    (tmp_path / "recipe.mjs").write_text(recipe + then)
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    assert run(["node", "recipe.mjs"], "", calibrated, tmp_path) == routes()
    strict = "--noEmit --strict --allowJs --checkJs --skipLibCheck --module nodenext --types node"
    tsc = ROOT / "node_modules" / ".bin" / "tsc"
    assert run([tsc, *strict.split(), "recipe.mjs"], "", calibrated, tmp_path) == []
