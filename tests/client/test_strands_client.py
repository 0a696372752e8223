"""The real Strands, in its own environment, on an endpoint that needs a component's name."""

import json
import os
import subprocess
from pathlib import Path

from tests.client.scripted import BUSY
from tests.client.stand_ins.idle_endpoint import idle_endpoint

ROOT = Path(__file__).parents[2]

PROGRAM = """
import asyncio, json, sys
from contextlib import closing
from strands.decisions import SageMakerDecisionModel
from decision_client.strands import StrandsClient

async def outcome(url, state, choices="boolean"):
    with closing(StrandsClient(endpoint_url=url)) as client:
        model = SageMakerDecisionModel("router", client=client, default_min_confidence=0)
        try:
            result = await model.ask(state, {"q": {"question": "Angry?", "choices": choices}})
        except Exception as error:
            return [type(error).__name__, str(error)]
        return [type(result.answers["q"]).__name__]

idle, busy = sys.argv[1:]
calls = [(idle, "Late."), (idle, "a b " * 5000), (idle, "x" * 300_000), (busy, "Late.")]
print(json.dumps([asyncio.run(outcome(*call)) for call in calls]))
"""


def test_strands_is_answered_and_knows_each_refusal(gateway, sagemaker_stand_in):
    sagemaker_stand_in.play(BUSY)
    with idle_endpoint(gateway, None, "unused") as endpoint:
        endpoint.become("component", refusals=1)
        python = ROOT / ".venv-frameworks/bin/python"
        output = subprocess.check_output(
            [python, "-c", PROGRAM, endpoint.url, sagemaker_stand_in.url],
            env=os.environ | {"PYTHONPATH": str(ROOT / "client")},
            timeout=300,
        )
    answered, long, large, busy = json.loads(output)
    assert answered == ["bool"]
    assert long[0] == large[0] == "ContextWindowOverflowException"
    assert "shorten the state" in long[1]
    assert busy[0] == "ModelThrottledException"
