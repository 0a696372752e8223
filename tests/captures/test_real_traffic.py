"""With the replies of a real runtime, in each of its formats."""

import json

import pytest

from decision_client import DecisionClient
from decision_lab.captures.decisions import read_request
from decision_lab.captures.records import Record
from decision_runtime.api.images import Images
from decision_runtime.api.openai_input import read_input
from tests.captures.support import fill, reply, request, rows_of
from tests.evaluation.support import stored
from tests.support.openai_questions import OPENAI, SYSTEM_ONE
from tests.support.trained_models import tickets

TEAM = {
    "question": "Which team?",
    "options": [{"id": "pay", "description": ""}, {"id": "shipping", "description": "Boxes"}],
}
TWO_TRUES = {
    "type": "choice",
    "instructions": [{"type": "input_text", "text": "Which?"}],
    "choices": [{"value": True}, {"value": "true"}],
}
PARTS = [{"type": "input_json", "data": {"a": 1}}, {"type": "input_text", "text": "b"}]
TALK = [
    {"role": "user", "content": PARTS},
    {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "no"}]},
    {"type": "function_call", "id": "1", "call_id": "c", "name": "f", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "d", "name": "g", "input": "x"},
    {"type": "function_call_output", "call_id": "c", "output": PARTS[:1]},
]
REQUESTS = [
    {"state": "Late again", "questions": SYSTEM_ONE},
    {"input": [{"role": "user", "content": "Still late"}], "questions": OPENAI},
    {"input": "Lost", "questions": [TWO_TRUES]},
    {"decision": {"id": "ticket-1", "state": "Charged twice", **TEAM}},
    {"decisions": [{"id": "ticket-2", "state": {"text": "Refund"}, **TEAM}]},
]


@pytest.mark.parametrize(
    "given", ["plain", TALK, TALK[:1], [{"role": "user", "content": PARTS[:1]}]]
)
def test_an_input_is_the_state_that_the_runtime_reads(given):
    body = json.dumps({"input": given, "questions": OPENAI}).encode()

    found = read_request(Record(event_id="", time=0, request=body, reply=None))

    assert json.dumps(found.state) == json.dumps(read_input(given, Images({}, {})))


def as_answered(row):
    given = json.loads(row["case_details"])["answer"]["probabilities"]
    return row["options"].split(" | ")[given.index(max(given))]


def test_every_format_goes_round_the_loop(captured, decisions, gateway, tmp_path):
    with DecisionClient(url=gateway) as client:
        for body in REQUESTS:
            captured.add(body, client.invoke(body))
    sheet, run = tmp_path / "review.xlsx", tmp_path / "run"

    flags = ("--against", gateway, "--out", tmp_path / "replay", "--json")
    found = decisions("captures", "replay", captured, *flags).json

    assert (found["paired"], found["agreement"], found["skipped"]) == (9, 1, {})
    asked = {each["question"]: each["production"]["decisions"] for each in found["questions"]}
    assert asked == {"Which team?": 4, "How urgent?": 2, "Angry?": 2, "Which?": 1}
    assert found["production"]["latency_seconds"]["container"]["count"] == 2

    decisions("captures", "export", captured, "--out", sheet)
    fill(sheet, as_answered)
    assert decisions("evaluate", sheet, "--url", gateway, "--out", run).status == 0

    # Each row asks the very question, about the very state, that was captured.
    lines, metrics = stored(run)
    assert (len(lines), metrics["accuracy"]) == (9, 1)
    for line, row in zip(lines, rows_of(sheet), strict=True):
        then = json.loads(row["case_details"])["answer"]
        assert line["question_hash"] == then["question_hash"]
        assert line["probabilities"] == pytest.approx(then["probabilities"], abs=1e-4)
    for source in (run, sheet):
        assert decisions("calibrate", source, "--out", tmp_path / f"{source.stem}.json").status == 0
    by_run, by_sheet = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("run", "review"))
    assert by_run["scoring"] == by_sheet["scoring"]
    assert by_run["rules"][0]["asked"] == by_sheet["rules"][0]["asked"]
    drift = decisions("captures", "drift", captured, "--baseline", run, "--json").json
    assert [each["distance"] for each in drift["questions"]] == [0] * 4
    assert (drift["by_another_model"], drift["not_evaluated"]) == (0, [])


def test_train_learns_from_every_row_and_reports_on_the_random_ones(captured, decisions, tmp_path):
    teams = {row["text"]: row["team"] for row in tickets() if row["team"] != "account"}
    for text in teams:
        captured.add(request(text), reply("billing", review=True))
    sheet = tmp_path / "review.xlsx"
    decisions("captures", "export", captured, "--out", sheet, "--random=40", "--flagged=20")

    ran = decisions("train", fill(sheet, lambda r: teams[r["text"]]), "--out", tmp_path / "t.gguf")

    lines, metrics = stored(report := tmp_path / "t-report")
    assert (ran.status, len(lines), metrics["count"]) == (0, 60, 40)
    assert metrics["accuracy"] > 0.9
    assert "Held out: 40" in ran.out
    assert decisions("captures", "drift", captured, "--baseline", report, "--json").json["drifted"]
