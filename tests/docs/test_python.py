"""The manual's sections "From Python" run as they are written, on a model that the first trains."""

import json

from decision_cli.scripting import local_endpoint
from tests.client.manual import examples
from tests.support.trained_models import tickets, write_table


def follow(page):
    names = {}
    for example in examples(page, "From Python"):
        exec(example, names)
    return names


def test_training_evaluating_calibrating_and_predicting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"text": each["text"], "label": each["team"]} for each in tickets()]
    write_table(tmp_path / "tickets.csv", rows)

    trained = follow("training.md")
    assert trained["training"].evaluation.accuracy > 0.9
    assert trained["training"].promises_proved
    assert trained["answer"].choice == "billing"

    (tmp_path / "questions.json").write_text(json.dumps({"team": trained["team"].to_json()}))
    with local_endpoint("team.gguf") as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", endpoint.url)
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        evaluated, predicted = follow("evaluating.md"), follow("predicting.md")

    assert evaluated["run"].accuracy > 0.9
    assert (tmp_path / "runs/team/report.html").is_file()
    assert not evaluated["result"].falls_short
    assert (tmp_path / "calibration.json").is_file()
    assert list(predicted["labelled"]["team_answer"]) == ["billing", "shipping"]
