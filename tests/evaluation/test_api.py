"""`evaluate` and `calibrate`, as a notebook calls them."""

import asyncio
import html
import json
import logging
import tempfile

import pandas as pd
import pytest

from decision_client import Choice, ConfigurationError, DecisionClient, YesNo
from decision_client.testing import FakeEndpoint
from decision_core.calibration import Calibration
from decision_lab import Hosting, Limits, TableOptions, Target, calibrate, evaluate
from decision_lab.errors import BadInputError
from decision_lab.evaluation.results import write_run
from tests.evaluation.support import overconfident, saved, stored

SCRIPT = "<script>alert(1)</script>"
WHICH = Choice("Which?", ["a", "b"])
ROWS = [
    {"text": "a one", "label": "a"},
    {"text": "b two", "label": "b"},
    {"text": f"a {SCRIPT}", "label": "b"},
    {"text": "b four", "label": "b"},
]


@pytest.fixture
def fake():
    return FakeEndpoint(lambda request: request.state[0])


@pytest.fixture
def client(fake):
    return DecisionClient(connection=fake)


@pytest.fixture
def silent(capfd, caplog):
    """A warning would be printed too, outside pytest."""
    yield
    assert capfd.readouterr() == ("", "")
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.WARNING]


def as_file(folder, rows=ROWS, name="cases.csv"):
    pd.DataFrame(rows).to_csv(folder / name, index=False)
    return folder / name


@pytest.mark.parametrize(
    "data",
    [
        as_file,
        lambda folder: str(as_file(folder)),
        lambda folder: [as_file(folder, ROWS[:1]), as_file(folder, ROWS[1:], "more.csv")],
        lambda _: ROWS,
        lambda _: iter(ROWS),
        lambda _: pd.DataFrame(ROWS),
    ],
    ids=["path", "text", "paths", "rows", "iterator", "frame"],
)
@pytest.mark.parametrize("question", [WHICH, "Which?"], ids=["choice", "wording"])
def test_any_kind_of_data_gives_the_same_run(tmp_path, client, silent, data, question):
    run = evaluate(data(tmp_path), question, client=client)
    assert run.accuracy == 0.75
    assert [each.predicted for each in run.predictions] == ["a", "b", "a", "b"]
    assert str(run).split()[:2] == ["Accuracy", "75.0%"]


def test_without_out_nothing_is_left_on_disk(tmp_path, client, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run = evaluate(ROWS, WHICH, client=client, hide_cases=True)
    assert (run.folder, calibrate(run).path) == (None, None)
    assert "Report:" not in str(run)
    assert not list(tmp_path.iterdir())


def test_a_folder_is_resumed_and_remembers_to_hide_the_cases(tmp_path, client, fake):
    first = evaluate(ROWS, WHICH, client=client, out=str(tmp_path), hide_cases=True)
    assert (first.folder, stored(tmp_path)[1]["accuracy"]) == (tmp_path, 0.75)
    again = evaluate(ROWS, WHICH, client=client, out=tmp_path)
    assert len(fake.requests) == len(ROWS) + 1  # one shows that the model is the same
    assert "alert" not in (tmp_path / "report.html").read_text() + again._repr_html_()
    evaluate(ROWS, WHICH, client=client, out=tmp_path, hide_cases=False)
    assert "alert" in (tmp_path / "report.html").read_text()


def test_a_notebook_gets_the_report_in_a_sandbox(client):
    async def cell():
        return evaluate(ROWS, WHICH, client=client)

    run = asyncio.run(cell())
    shown = run._repr_html_()
    assert shown.startswith(f'<iframe sandbox="" srcdoc="{html.escape(run.page())}"')
    assert html.escape(SCRIPT) in run.page()
    assert "alert" not in repr(run)


def test_the_settings_do_what_their_flags_do():
    rows = [
        {"body": "a", "Queue": "a", "urgent": "yes"},
        {"body": "b", "Queue": "b", "urgent": "no"},
    ]
    run = evaluate(
        rows,
        {"team": WHICH, "urgent": YesNo("Urgent?")},
        client=DecisionClient(connection=FakeEndpoint({"team": "a", "urgent": True})),
        table=TableOptions(text_column="body", label_column={"team": "Queue"}),
        hosting=Hosting(instances=2, hourly_price=1.5),
        limits=Limits(min_accuracy=0.6, min_recall={"team:b": 0.5, "yes": 1}),
    )
    assert run.metrics["run"]["hosting"]["hourly_usd"] == 3
    assert run.missed_limits == [
        "accuracy 0.5000 is below --min-accuracy 0.6",
        "recall 0.0000 of “b” in “team: Which?” (0 of 1) is below --min-recall 0.5",
    ]


def test_one_share_is_the_least_recall_of_every_option(client):
    [missed] = evaluate(ROWS, WHICH, client=client, limits=Limits(min_recall=0.9)).missed_limits
    assert "of “b” (2 of 3)" in missed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: evaluate(ROWS, WHICH, client=client, limit=0), "--limit .0. must be 1"),
        (lambda client: evaluate(ROWS, ["a"], client=client), "questions must be a Choice"),
        (
            lambda client: evaluate(ROWS, WHICH, client=client, limits=Limits(min_recall={"c": 1})),
            "'c', which is not an option",
        ),
        (lambda _: Limits(min_accuracy=95), "must be between 0 and 1"),
        (lambda _: Hosting(hourly_price=0), "must be above 0"),
        (lambda _: Target(), "goes with --target-accuracy"),
        (lambda _: Target(recall=0.9), "recall must give a share for each option"),
        (lambda _: Target(precision={"a": 1}), "no sample can prove certainty"),
        (lambda _: calibrate([]), "no run"),
        (lambda _: calibrate("run", method="best"), "must be one of none, "),
    ],
)
def test_a_bad_setting_is_refused_before_any_request(client, fake, call, message):
    with pytest.raises(ConfigurationError, match=message):
        call(client)
    assert not fake.requests


@pytest.mark.parametrize(
    ("rows", "question", "message"),
    [
        ([*ROWS, {"text": "a five", "label": None}], WHICH, "5: it has no label"),
        (ROWS, None, "give the --question"),
        ([], WHICH, "found: nothing"),
    ],
)
def test_bad_rows_are_refused_by_their_cause(client, rows, question, message):
    with pytest.raises(BadInputError, match=message):
        evaluate(rows, question, client=client)


def test_a_run_and_its_folder_give_the_same_calibration(tmp_path, silent):
    answers, target = overconfident(400), Target(accuracy=0.7, recall={"a": 0.6})
    run = write_run(None, answers, {}, hide_cases=False)
    result = calibrate(run, out=tmp_path, target=target)
    from_folder = calibrate([saved(tmp_path / "run", answers)], target=target)
    assert not result.falls_short
    assert from_folder.calibration == result.calibration
    assert Calibration.read(result.path).short_hash() == result.calibration.short_hash()
    content = json.loads((tmp_path / "calibration.json").read_text())
    assert content["target"] == {
        "accuracy": 0.7,
        "recall": [["a", 0.6]],
        "precision": [],
        "confidence": 0.95,
    }
    with pytest.raises(ConfigurationError, match="was made with --target-accuracy"):
        calibrate(run, out=result.path)
    assert calibrate(run, out=result.path, overwrite=True).path == result.path


def test_a_calibration_shows_its_warnings_and_keeps_text_as_text(client):
    run = evaluate(ROWS, Choice(SCRIPT, ["a", "b"]), client=client)
    result = calibrate(run, target=Target(accuracy=0.99))
    assert result.falls_short
    assert f"Warning: {SCRIPT!r}: no threshold meets the target" in str(result)
    assert html.escape(SCRIPT) in result._repr_html_()
    assert SCRIPT not in result._repr_html_()
