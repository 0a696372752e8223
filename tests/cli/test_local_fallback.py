"""`decisions local --fallback`, called through the client and `decisions invoke`."""

import json

import pytest

from decision_cli.main import main
from decision_client import Answers, DecisionClient, YesNo
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Identity
from decision_lab.local.engine import engine_for
from tests.cli.test_local import serving
from tests.support.native_models import native_model
from tests.support.servers import ENGINES, model, server

SURE, UNSURE = YesNo("Is it late?"), YesNo("Is it in French?")


def calibration_file(path, weights, question):
    with server("packaged", weights) as running, DecisionClient(url=running.url) as client:
        answers = client.ask("Late.", {"q": question})
    rule = Rule(questions=[answers["q"].raw["question_hash"]], method=Identity(), threshold=0)
    fitted = Calibration(scoring=Scoring(**answers.raw["scoring"]), rules=[rule])
    path.write_text(json.dumps(fitted.to_json()))
    return path


def test_both_models_and_their_calibrations_are_served(tmp_path, capsys):
    flags = [
        f"--calibration={calibration_file(tmp_path / 'first.json', 'smollm', SURE)}",
        f"--fallback={model('hybrid').path}",
        f"--fallback-calibration={calibration_file(tmp_path / 'second.json', 'hybrid', UNSURE)}",
        "--fallback-when-unsure",
    ]
    with serving(*flags, engines=2) as url, DecisionClient(url=url) as client:
        answers = client.ask("Late.", {"sure": SURE, "unsure": UNSURE})
        shown = []
        for question in ("Is it late?", "Is it in French?"):
            assert main(["invoke", f"--url={url}", "--state=Late.", f"--question={question}"]) == 0
            shown.append("answered by the fallback" in capsys.readouterr().out)
    assert [(each.answered_by, each.calibrated) for each in answers.values()] == [
        ("model", True),
        ("fallback", True),
    ]
    assert shown == [False, True]


def test_an_older_endpoints_answers_are_its_models():
    assert Answers({"answers": {"q": {"type": "noul", "noul": 0.5}}})["q"].answered_by == "model"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fallback-when-unsure"], "need a --fallback"),
        (["--fallback=x", "--fallback-calibration=none.json"], "--fallback-calibration none.json"),
        (["--fallback=nothing"], "'nothing' is neither a file nor a known name"),
    ],
)
def test_a_wrong_flag_is_named(flags, message, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["local", "--port=0", f"--model={model('hybrid').path}", *flags]) != 0
    assert message in capsys.readouterr().err


def test_the_engine_is_one_that_runs_both(monkeypatch):
    old, recent = ENGINES["packaged"](), ENGINES["recent"]()
    instruct, native = model("hybrid").path, native_model("laya").path
    monkeypatch.setenv("PATH", str(old.parent))
    assert engine_for(instruct, instruct) == old
    assert engine_for(instruct, native) == engine_for(native, instruct) == recent
