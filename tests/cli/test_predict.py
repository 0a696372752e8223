"""`decisions predict`: asking, failing and resuming."""

import csv
import json
from pathlib import Path

import pytest

from decision_cli.main import main
from decision_client import Choice, DecisionClient, load_questions
from decision_lab.asking.answers import QuestionSet
from decision_lab.asking.labeller import Labeller
from tests.client.scripted import reply
from tests.evaluation.support import echoing
from tests.support.servers import TYPED_QUESTIONS

ASK = ["--question=Which?", "--option=a", "--option=b"]
DENIED = reply({"error": "expired"}, 403)


@pytest.fixture
def endpoint(sagemaker_stand_in, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("text\na 1\nb 2\na 3\n")
    sagemaker_stand_in.play(echoing())
    return sagemaker_stand_in


def predict(endpoint, *flags, ask=ASK):
    target = [f"--url={endpoint.url}", "--concurrency=1"]
    return main(["predict", "in.csv", *target, "--out=out.csv", *ask, *flags])


def column(name):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def states(endpoint):
    return [json.loads(body)["state"] for body in endpoint.bodies]


def files():
    return sorted(path.name for path in Path().iterdir())


def stop_after_two(endpoint):
    endpoint.play(echoing(), echoing(), DENIED)
    assert predict(endpoint) == 1
    assert files() == ["in.csv", "out.csv.progress"]
    endpoint.play(echoing())


def test_a_real_endpoint_gives_each_row_what_the_client_gets(endpoint, gateway, question_file):
    assert predict(endpoint, f"--url={gateway}", "--orders=2", ask=["--questions=q.json"]) == 0
    with DecisionClient(url=gateway) as client:
        expected = list(client.ask_many(column("text"), load_questions("q.json"), orders=2))
    for name, question in TYPED_QUESTIONS.items():
        answers = [row[name] for row in expected]
        is_score = question["type"] == "score"
        words = [question["criteria"][int(a.top)] if is_score else a.top for a in answers]
        assert column(f"{name}_answer") == words
        probabilities = list(map(float, column(f"{name}_probability")))
        assert probabilities == pytest.approx([a.top_probability for a in answers], abs=1e-3)


def test_the_endpoints_flag_is_passed_on(endpoint, capsys):
    def flagged(review, **more):
        answer = {"probabilities": {"a": 1, "b": 0}, "calibrated": True, "needs_review": review}
        return reply({"answers": {"decision": answer | more}})

    endpoint.play(flagged(False, actionable=True), flagged(True), flagged(False))
    assert predict(endpoint) == 0
    assert column("needs_review") == ["FALSE", "TRUE", "FALSE"]
    assert column("actionable") == ["TRUE", "FALSE", "FALSE"]
    assert "No promise backs 1 of the unflagged answers," in capsys.readouterr().out


def test_a_failed_row_is_marked_and_asked_again_next_time(endpoint, capsys):
    endpoint.play(echoing(refuse="b 2"))
    assert predict(endpoint) == 3
    assert column("answer") == ["a", "", "a"]
    assert column("needs_review") == ["FALSE", "TRUE", "FALSE"]
    assert column("error")[1].startswith("max_tokens_exceeded")
    assert "1 max_tokens_exceeded, first at in.csv, row 3" in capsys.readouterr().out
    endpoint.play(echoing())
    assert predict(endpoint) == 0
    assert states(endpoint) == ["a 1", "b 2"]  # the first shows that the model is the same
    assert column("answer") == ["a", "b", "a"]
    assert files() == [".out.csv.receipt", "in.csv", "out.csv"]


def test_copies_are_asked_once_and_an_empty_text_never(endpoint):
    Path("in.csv").write_text("id,text\n1,a 1\n2,\n3,a 1\n")
    assert predict(endpoint) == 0
    assert states(endpoint) == ["a 1"]
    assert column("answer") == ["a", "", "a"]
    assert column("error")[1].startswith("empty")


def test_answers_follow_their_rows_when_the_input_changes(endpoint, capsys):
    stop_after_two(endpoint)
    Path("in.csv").write_text("text\nb 2\nb edited\na 3\n")
    assert predict(endpoint) == 0
    assert states(endpoint)[1:] == ["b edited", "a 3"]
    assert column("answer") == ["b", "b", "a"]
    assert "The input has changed" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["--option=c", "--orders=2"])
def test_another_question_keeps_no_answer(endpoint, capsys, change):
    stop_after_two(endpoint)
    assert predict(endpoint, change) == 0
    assert states(endpoint) == ["a 1", "b 2", "a 3"]
    assert "every row is asked again" in capsys.readouterr().err


def test_answers_of_two_models_are_not_mixed(endpoint, capsys):
    stop_after_two(endpoint)
    endpoint.play(echoing(model="another"))
    assert predict(endpoint) == 2
    assert "another model" in capsys.readouterr().err
    assert files() == ["in.csv", "out.csv.progress"]


def test_a_file_that_is_saved_during_the_run_does_not_shift_the_answers(endpoint):
    async def save(request):
        Path("in.csv").write_text("text\nb other\n")  # noqa: ASYNC240
        return await echoing()(request)

    endpoint.play(save)
    assert predict(endpoint) == 0
    assert (column("text"), column("answer")) == (["a 1", "b 2", "a 3"], ["a", "b", "a"])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--out=./in.csv", "is one of the inputs"),
        ("--out=link.csv", "is one of the inputs"),
        ("--out=out.xls", "must end in one of .csv"),
        ("--out=in.csv/out.csv", "cannot write"),
        ("--text-column=body", "no header with the column 'body'"),
        ("--orders=0", "must be 1 or more"),
    ],
)
def test_a_slip_is_refused_before_anything_is_asked(endpoint, capsys, flag, message):
    Path("link.csv").hardlink_to("in.csv")
    assert predict(endpoint, flag) == 2
    assert message in capsys.readouterr().err
    assert (endpoint.bodies, files()) == ([], ["in.csv", "link.csv"])


def test_someone_elses_file_is_not_taken_for_progress(endpoint, capsys):
    Path("out.csv.progress").write_text("my notes")
    assert predict(endpoint) == 2
    assert "delete it to start again" in capsys.readouterr().err
    assert Path("out.csv.progress").read_text() == "my notes"


def test_a_caller_gets_every_probability(endpoint):
    asked = QuestionSet.of({"q": Choice("Which?", ["a", "b"])})
    with DecisionClient(url=endpoint.url) as client:
        labeller = Labeller(client=client, asked=asked, out=Path("labels"))
        with labeller.label(["a 1", "b 2"]) as result_of:
            assert result_of("b 2")["q"].probabilities == {"a": 0.25, "b": 0.75}
