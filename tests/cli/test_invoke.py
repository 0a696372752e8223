"""`decisions invoke` and `decisions models`."""

import io
import json
import re
import sys

import pytest

from decision_cli.main import main
from decision_core.provisioning.catalogue import CATALOGUE
from tests.client.scripted import NOT_FOUND, model_error, reply
from tests.support.servers import TYPED_QUESTIONS, decision

ASK = ["--state", "My parcel is late.", "--question", "Which?"]


@pytest.fixture
def invoke(capsys, gateway):
    def run(*flags, status=0, target=("--url", gateway)):
        assert main(["invoke", *target, *map(str, flags)]) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


@pytest.fixture
def deployed(monkeypatch, sagemaker_stand_in):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", sagemaker_stand_in.url)
    return "--endpoint", "router", "--region", "eu-west-1"


def bars(output):
    return {name: float(value) for name, value in re.findall(r"^  (.+?) +([\d.]+)%", output, re.M)}


def test_bars_show_what_json_holds(invoke):
    flags = [*ASK, "--option", "shipping=Parcels, a=b", "--option", "pay", "--orders", 2]
    answer = json.loads(invoke(*flags, "--json"))["answers"]["answer"]
    output = invoke(*flags)
    assert output.startswith(f"answer: {answer['choice']} (confidence")
    percentages = {name: 100 * value for name, value in answer["probabilities"].items()}
    assert bars(output) == pytest.approx(percentages, abs=0.06)


def test_levels_make_a_score_and_no_menu_makes_a_yes_or_no(invoke):
    assert list(bars(invoke(*ASK, "--level", "low", "--level", "high"))) == ["0 low", "1 high"]
    assert set(bars(invoke(*ASK))) == {"yes", "no"}


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ({"decision": decision()}, 3),
        ({"decisions": [decision(id="a"), decision(id="b")]}, 6),
        ({"state": "s", "questions": TYPED_QUESTIONS}, 8),
    ],
)
def test_a_request_in_either_format_comes_from_stdin(invoke, monkeypatch, body, rows):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(body).encode())))
    assert invoke("--request", "-").count("%") == rows


def test_a_ranking_is_shown_with_its_candidates(invoke, deployed, sagemaker_stand_in, tmp_path):
    documents = ["a\nkettle \x1b[2J", {"name": "tént"}, "long " * 50, "left out"]
    (file := tmp_path / "r.json").write_text(
        json.dumps({"query": "camping", "documents": documents, "top_n": 3})
    )
    results = [{"index": i, "relevance_score": s} for i, s in [(1, 0.9), (0, 2e-5), (2, 1e-5)]]
    sagemaker_stand_in.play(reply({"results": results, "answered_by": "fallback"}))
    assert invoke("--request", file, target=deployed).splitlines() == [
        "   score  index  candidate",
        '0.900000      1  {"name": "tént"}',
        r"0.000020      0  a kettle \x1b[2J",
        f"0.000010      2  {documents[2][:79]}…",
        "Ranked by the fallback.",
    ]
    sagemaker_stand_in.play(reply({"results": results[:1]}))
    assert "ranks 1 candidates instead of 3" in invoke("--request", file, target=deployed, status=1)


def test_an_image_is_sent(invoke, seeing_gateway, picture, tmp_path):
    (file := tmp_path / "red.png").write_bytes(picture("red"))
    plain, seen = (
        json.loads(invoke(*ASK, "--json", *flags, target=("--url", seeing_gateway)))["usage"]
        for flags in ([], ["--image", file])
    )
    assert seen["input_tokens"] > plain["input_tokens"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_files_are_read_however_they_were_saved(
    invoke, deployed, sagemaker_stand_in, tmp_path, encoding
):
    sagemaker_stand_in.play(reply())
    (tmp_path / "request").write_bytes('{\r\n"state": "Café €5"\r\n}\r\n'.encode(encoding))
    (tmp_path / "state").write_bytes("Café €5\r\n".encode(encoding))
    invoke("--request", tmp_path / "request", target=deployed)
    invoke("--state-file", tmp_path / "state", "--question", "Is it?", target=deployed)
    assert [json.loads(body)["state"] for body in sagemaker_stand_in.bodies] == ["Café €5"] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"state": 1,\n oops}', "line 2 column 2"),
        (b'{"questions": {"a": 1, "a": 2}}', "'a' twice"),
        (b"\r\n", "is empty"),
        (b"[]", "must hold a JSON object"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a text file"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(invoke, tmp_path, content, message):
    (file := tmp_path / "request.json").write_bytes(content)
    assert re.search(rf"request\.json .*{message}", invoke("--request", file, status=2))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state", "s"], "give a --question"),
        ([*ASK, "--option", "a", "--option", "a=again"], "a name of its own"),
        (["--state", "s", "--questions", "q.json", "--option", "a"], "go with"),
        ([*ASK, "--orders", 99], "orders"),
        ([*ASK, "--image", "missing.png"], "cannot read missing.png"),
        (["--request", "missing.json"], "cannot read missing.json"),
    ],
)
def test_wrong_flags_are_named(invoke, flags, message):
    assert message in invoke(*flags, status=2)


def test_a_failure_of_the_endpoint_has_its_own_status(invoke, deployed, sagemaker_stand_in):
    sagemaker_stand_in.play(NOT_FOUND)
    assert "router in eu-west-1" in invoke(*ASK, status=1, target=deployed)


def test_no_text_commands_the_terminal(invoke, deployed, sagemaker_stand_in):
    clear = "\x1b[2J"
    chat = {"choices": [{"message": {"content": clear}}]}
    sagemaker_stand_in.play(reply(chat), model_error(400, {"error": clear}))
    for output in (
        invoke(*ASK, "--option", clear, "--option", "b"),
        invoke(*ASK, target=deployed),
        invoke(*ASK, status=2, target=deployed),
    ):
        assert clear not in output
        assert r"\x1b[2J" in output


def test_models_lists_the_catalogue(capsys):
    assert main(["models"]) == 0
    table = capsys.readouterr().out
    assert [row.split()[0] for row in table.split("\n\n")[0].splitlines()[1:]] == list(CATALOGUE)
    assert re.search(r"OPENJEV +decision +19\.6 GB +CC-BY-NC-4\.0 .* 52 +yes", table)
    assert main(["models", "--json"]) == 0
    [first, *_] = json.loads(capsys.readouterr().out)
    assert first["weights"]["sha256"] == CATALOGUE[first["name"]].weights.sha256


@pytest.mark.parametrize(
    ("calibrated", "review", "shown"),
    [
        (True, False, "(confidence 0.50, calibrated)"),
        (True, True, "(confidence 0.50, calibrated, needs review)"),
        (False, False, "(confidence 0.50, not calibrated)"),
        (False, True, "(confidence 0.50, not calibrated, needs review)"),
    ],
)
def test_calibration_and_review_are_shown(sagemaker_stand_in, capsys, calibrated, review, shown):
    answer = {"type": "noul", "noul": 0.75, "calibrated": calibrated, "needs_review": review}
    sagemaker_stand_in.play(reply({"answers": {"answer": answer}}))
    assert main(["invoke", "--url", sagemaker_stand_in.url, *ASK]) == 0
    output = capsys.readouterr()
    assert shown in output.out
    assert output.err == ""


def test_an_actionable_answer_says_so(sagemaker_stand_in, capsys):
    answer = {"type": "noul", "noul": 0.75, "calibrated": True, "actionable": True}
    sagemaker_stand_in.play(reply({"answers": {"answer": answer}}))
    assert main(["invoke", "--url", sagemaker_stand_in.url, *ASK]) == 0
    assert "(confidence 0.50, calibrated, actionable)" in capsys.readouterr().out


def test_a_question_file_is_asked_whole(invoke, question_file):
    response = json.loads(invoke("--state", "Late.", "--questions", question_file, "--json"))
    assert list(response["answers"]) == list(TYPED_QUESTIONS)


def test_unfamiliar_fields_are_shown(sagemaker_stand_in, capsys):
    answer = {"type": "noul", "noul": 0.75, "unfamiliar_fields": {"amount": "too large"}}
    sagemaker_stand_in.play(reply({"answers": {"answer": answer}}))
    assert main(["invoke", "--url", sagemaker_stand_in.url, *ASK]) == 0
    assert "Unfamiliar field 'amount': too large" in capsys.readouterr().out
