"""`--model`: a command runs the model itself, in its own process or behind a local endpoint."""

import argparse
import json
import os
import shutil

import psutil
import pytest

from decision_cli import scripting
from decision_cli.main import main
from decision_client import load_questions
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Bias
from decision_lab import train
from decision_lab.evaluation.predictions import PREDICTIONS, read_predictions
from tests.support.servers import ENGINES, decision, model
from tests.support.trained_models import QUESTIONS, tickets, trained_model, write_table

ASK = ["--questions=questions.json", "--model=team.gguf"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(trained_model(), tmp_path / "team.gguf")
    (tmp_path / "questions.json").write_text(json.dumps({"team": QUESTIONS["team"]}))
    rows = [{"text": row["text"], "label": row["team"]} for row in tickets()[::18]]
    write_table(tmp_path / "cases.csv", rows)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(ENGINES["packaged"]().parent), prepend=os.pathsep)
    return tmp_path


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    """The same question under the same name, from other cases."""
    folder = tmp_path_factory.mktemp("retrained")
    (questions := folder / "questions.json").write_text(json.dumps({"team": QUESTIONS["team"]}))
    rows = [{"text": row["text"], "label": row["team"]} for row in tickets()[::4]]
    return train(rows, load_questions(questions), out=folder / "team.gguf").model


def test_a_trained_model_starts_no_process_and_a_run_resumes_with_only_that_file(
    folder, retrained, monkeypatch, capsys
):
    monkeypatch.delattr("decision_cli.serving.model_client.local_endpoint")
    evaluate = ["evaluate", "cases.csv", *ASK, "--out=run"]
    assert main([*evaluate, "--limit=4"]) == 0
    assert main(evaluate) == 0
    assert "Keeping the earlier answers to 4 cases" in capsys.readouterr().err
    stored = read_predictions(folder / "run" / PREDICTIONS)
    assert [each.target for each in stored] == ["team.gguf"] * 10

    shutil.copy(retrained, "team.gguf")
    assert main(evaluate) == 2
    assert "holds answers from another model" in capsys.readouterr().err
    assert read_predictions(folder / "run" / PREDICTIONS) == stored


def test_an_interrupted_prediction_is_not_finished_by_another_file(retrained, monkeypatch, capsys):
    def interrupt(*_arguments):
        raise KeyboardInterrupt

    predict = ["predict", "cases.csv", *ASK, "--out=out.csv"]
    with monkeypatch.context() as patch:
        patch.setattr("tqdm.tqdm.update", interrupt)
        assert main(predict) == 130
    shutil.copy(retrained, "team.gguf")
    assert main(predict) == 2
    assert "holds answers from another model" in capsys.readouterr().err


def test_a_language_model_is_served_for_as_long_as_the_client_is_open(folder):
    parser = argparse.ArgumentParser()
    scripting.add_target(parser, model=True)
    flags = [f"--model={model('hybrid').path}"]
    before = set(psutil.Process().children(recursive=True))

    with scripting.client_for(parser.parse_args(flags)) as client:
        plain = client.invoke({"decision": decision()})["result"]
        assert client.target == model("hybrid").path.name
    assert set(psutil.Process().children(recursive=True)) <= before

    rule = Rule(questions=[plain["question_hash"]], method=Bias(1, [30, 0, 0]))
    fitted = Calibration(scoring=Scoring(**plain["scoring"]), rules=[rule])
    (folder / "fitted.json").write_text(json.dumps(fitted.to_json()))
    with scripting.client_for(parser.parse_args([*flags, "--calibration=fitted.json"])) as client:
        assert client.invoke({"decision": decision()})["result"]["probabilities"][0] > 0.99
    assert plain["probabilities"][0] < 0.99


def test_a_scripts_own_model_flag_is_left_alone():
    parser = argparse.ArgumentParser()
    scripting.add_target(parser)
    parser.add_argument("--model")
    arguments = parser.parse_args(["--url=http://127.0.0.1:1", "--model=mine"])
    with scripting.client_for(arguments) as client:
        assert client.target == "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model=absent.gguf", "'absent.gguf' is neither a file nor a known name"),
        ("--model=cases.csv", "GGUF"),
        ("--model=team.gguf --region=us-east-1", "leave out --region"),
        ("--model=team.gguf --calibration=cases.csv", "--calibration cases.csv is not JSON"),
        ("--url=http://127.0.0.1:1 --calibration=a.json", "--calibration goes with --model"),
    ],
)
def test_a_mistake_is_named(capsys, flags, message):
    assert main(["invoke", *flags.split(), "--state=s", "--questions=questions.json"]) == 2
    assert message in capsys.readouterr().err
