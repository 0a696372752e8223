"""Rows and data frames, in `decision_lab.predict` and in the client."""

import asyncio
import datetime
import io
import json
from decimal import Decimal
from pathlib import Path

import boto3
import numpy as np
import openpyxl
import pandas as pd
import pytest
from botocore.awsrequest import AWSResponse

import decision_lab
from decision_client import Choice, ConfigurationError, DecisionClient, InvalidRequestError, YesNo
from decision_client.testing import FakeEndpoint
from decision_lab.asking.runner import OWN_REQUEST
from decision_lab.cases.reading import read_cases
from decision_lab.evaluation.results import hides_cases, write_run
from decision_lab.training.destination import made_with
from decision_lab.training.settings import TrainingSettings

TEAM = Choice("Which team?", ["billing", "shipping"])
TICKETS = [{"id": 1, "text": "billing <b>"}, {"id": 2, "text": None}, {"id": 3, "text": "shipping"}]
FRAME = pd.DataFrame(
    {
        "count": np.array([3, 4], "int64"),
        "price": [2.5, np.nan],
        "maybe": pd.array([None, 7], "Int64"),
        "new": pd.array([True, None], "boolean"),
        "at": pd.to_datetime(["2024-02-01 09:30", None]),
        "day": [None, datetime.date(2024, 2, 1)],
        "exact": [Decimal("1.50"), Decimal("2.00")],
        "plan": pd.Categorical([None, "gold"]),
        "note": pd.array(["late", None], "string"),
        "tags": [np.array([1, 2]), None],
    }
)
STATES = [
    '{"count": 3, "price": 2.5, "new": true, "at": "2024-02-01 09:30:00", "exact": 1.5, '
    '"note": "late", "tags": [1, 2]}',
    '{"count": 4, "maybe": 7, "day": "2024-02-01", "exact": 2, "plan": "gold"}',
]
ALL_COLUMNS = decision_lab.TableOptions(other_columns=True)


@pytest.fixture
def endpoint():
    return FakeEndpoint(lambda asked: "shipping" if asked.state == "shipping" else "billing")


@pytest.fixture
def client(endpoint, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with DecisionClient(connection=endpoint) as client:
        yield client


def sent(endpoint):
    return [json.dumps(request.state) for request in endpoint.requests]


def test_the_client_sends_a_frames_row_as_a_tables_cells_are_sent(client, endpoint):
    for at in range(2):
        client.decide({name: FRAME[name][at] for name in FRAME if name in STATES[at]}, TEAM)
    missing = {"a": np.nan, "b": pd.NA, "c": pd.NaT, "d": np.datetime64("NaT", "ns")}
    client.decide(missing | {"at": np.datetime64("2024-02-01", "ns"), "in": [np.nan]}, TEAM)
    assert sent(endpoint) == [*STATES, '{"at": "2024-02-01 00:00:00", "in": [null]}']


def test_the_client_takes_a_row_as_pandas_gives_it(client, endpoint):
    client.decide(FRAME.drop(columns="day").iloc[0], TEAM)
    assert sent(endpoint) == STATES[:1]


def test_the_client_changes_nothing_that_json_can_hold(client, endpoint):
    client.decide({"a": 3.0, "b": None, "c": " 12 "}, TEAM)
    assert sent(endpoint) == ['{"a": 3.0, "b": null, "c": " 12 "}']


@pytest.mark.parametrize("kind", ["frame", "rows", "parquet"])
def test_a_frame_gives_the_requests_of_the_same_table_in_a_file(client, endpoint, kind):
    FRAME.to_parquet("in.parquet")
    rows = ({name: FRAME[name][at] for name in FRAME} for at in range(2))
    data = {"frame": FRAME, "rows": rows, "parquet": "in.parquet"}[kind]
    decision_lab.predict(data, TEAM, client=client, table=ALL_COLUMNS, concurrency=1)
    assert sent(endpoint) == STATES


@pytest.mark.parametrize("kind", ["path", "rows", "frame"])
def test_predict_gives_each_row_with_its_answer(client, tmp_path, capsys, kind):
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, TICKETS)))
    data = {"path": path, "rows": TICKETS, "frame": pd.DataFrame(TICKETS)}[kind]
    result = decision_lab.predict(data, {"team": TEAM}, client=client)
    assert [(row["id"], row["team_answer"]) for row in result.rows] == [
        (1, "billing"),
        (2, None),
        (3, "shipping"),
    ]
    assert list(pd.DataFrame(result.rows)) == ["id", "text", *result.added_columns]
    assert (result.answered, result.failed, result.errors) == (2, 0, {"empty": 1})
    assert str(result).startswith("3 rows: 2 answered (0 to review) and 1 not\n")
    assert "<td>billing &lt;b&gt;</td>" in result._repr_html_()
    assert capsys.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == [path]


def test_a_blank_row_keeps_its_place(client):
    frame = pd.DataFrame({"text": [np.nan, "shipping"]})
    rows = decision_lab.predict(frame, TEAM, client=client).rows
    assert [row["answer"] for row in rows] == [None, "shipping"]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.jsonl", "out.parquet"])
def test_a_frame_is_written_to_any_kind_of_file(client, endpoint, tmp_path, out):
    frame = FRAME[["count", "price", "maybe", "new", "at", "plan"]]
    options = decision_lab.TableOptions(text_column=list(frame))
    for data, path in ((frame, tmp_path / out), (out, None)):
        result = decision_lab.predict(data, TEAM, client=client, table=options, out=path)
        assert [row["answer"] for row in result.rows] == ["billing"] * 2
    first, again = (sorted(sent(endpoint)[at : at + 2]) for at in (0, 2))
    assert [each.lower() for each in first] == [each.lower() for each in again]


def test_someone_elses_file_is_not_replaced(client, endpoint, tmp_path):
    (out := tmp_path / "out.csv").write_text("my labels")
    with pytest.raises(ConfigurationError, match="add --overwrite"):
        decision_lab.predict(TICKETS, TEAM, client=client, out=out)
    assert (out.read_text(), endpoint.requests) == ("my labels", [])
    assert decision_lab.predict(TICKETS, TEAM, client=client, out=out, overwrite=True).out == out


def test_predict_works_inside_an_event_loop(client):
    async def cell():
        return decision_lab.predict(TICKETS, TEAM, client=client)

    assert asyncio.run(cell()).answered == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": ["late"]}, "row 1 is a str, and each row must be a mapping"),
        ({"data": {"text": ["late"]}}, "each row must be a mapping"),
        ({"data": 7}, "must be a path, rows or a data frame"),
        ({"data": []}, "no header with the column 'text'"),
        ({"data": FRAME}, "the data frame has no header with the column 'text'.*'count'"),
        ({"questions": "Which team?"}, "must be a Choice, a Score or a YesNo"),
        ({"concurrency": 0}, "--concurrency"),
    ],
)
def test_a_mistake_is_named_before_anything_is_asked(client, endpoint, arguments, message):
    with pytest.raises((InvalidRequestError, ConfigurationError), match=message):
        decision_lab.predict(**{"data": TICKETS, "questions": TEAM} | arguments, client=client)
    assert not endpoint.requests


def test_a_trainings_table_options_send_no_label_or_group(client, endpoint):
    table = decision_lab.TableOptions(other_columns=True, label_column="queue", group_column="user")
    decision_lab.predict(
        [{"n": 1, "queue": "billing", "user": "u"}], TEAM, client=client, table=table
    )
    decision_lab.predict([{"n": 2}], TEAM, client=client, table=table)
    assert sent(endpoint) == ['{"n": 1}', '{"n": 2}']


def test_a_named_index_is_a_column(client):
    frame = pd.DataFrame({"text": list("abcd"), "label": "billing", "group": "one"})
    frame = frame.set_index("group")
    assert decision_lab.predict(frame, TEAM, client=client).rows[0]["group"] == "one"
    assert decision_lab.evaluate(frame, TEAM, client=client).metrics["distinct_cases"] == 1


def test_a_frames_row_with_nothing_in_it_is_counted_and_flagged(client):
    result = decision_lab.predict(pd.DataFrame({"text": ["x", None, ""]}), TEAM, client=client)
    assert result.errors == {"empty": 2}
    assert [row["needs_review"] for row in result.rows[1:]] == [True, True]


def test_an_infinity_is_written_as_json_allows(client):
    decision_lab.predict([{"text": "x", "n": float("inf")}], TEAM, client=client, out="out.jsonl")
    assert '"n": null' in Path("out.jsonl").read_text()


def test_requests_from_python_are_told_from_traffic_in_captures():
    session = boto3.Session(region_name="us-east-1")
    ids = []

    def answer(params, **_):
        ids.append(params["headers"].get("X-Amzn-SageMaker-Inference-Id"))
        body = json.dumps({"answers": {"decision": {"type": "noul", "noul": 1}}}).encode()
        return AWSResponse("", 200, {}, None), {"Body": io.BytesIO(body), "ResponseMetadata": {}}

    session.events.register("before-call.sagemaker-runtime.InvokeEndpoint", answer)
    with DecisionClient("router", session=session) as client:
        decision_lab.predict([{"text": "x"}], YesNo("So?"), client=client)
        client.decide("x", YesNo("So?"))
    assert (ids[0].startswith(OWN_REQUEST), ids[1]) == (True, None)


def test_a_model_that_was_tuned_on_rows_is_not_replaced_by_one_of_another_question():
    def holds(question):
        found = read_cases([{"text": "x", "label": "yes"}], YesNo(question))
        return made_with([], found, TrainingSettings(method="lora"), decision_lab.TableOptions())

    assert set(holds("Late?")) - set(holds("Spam?"))


def test_a_stray_cell_on_another_sheet_does_not_stop_a_workbook(client, caplog):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "text", "x"
    notes = book.create_sheet("notes")
    notes["A1"] = notes["XFD1048576"] = "stray"
    book.save("in.xlsx")
    assert decision_lab.predict("in.xlsx", TEAM, client=client).answered == 1
    assert "sheet 'notes'" in caplog.text


def test_a_report_that_hid_its_cases_goes_on_hiding_them(client, tmp_path):
    run = decision_lab.evaluate([{"text": "x", "label": "billing"}], TEAM, client=client)
    write_run(tmp_path / "part", run.predictions, {}, hide_cases=True)
    assert hides_cases(tmp_path / "part", None)
