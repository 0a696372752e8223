"""A field that is ignored, but looks like a slip, is answered with a warning."""

import json

import pytest

from decision_cli.main import main
from decision_client import DecisionClient, EndpointWarning
from tests.support.servers import TYPED_QUESTIONS, decision

CHOICE = {"type": "choice", "criteria": {"a": None, "b": None}}
MISSPELT = {"state": "s", "questions": {"q": CHOICE | {"instruction": "Which?"}}}
MISPLACED = "is ignored; to average over option orders, put orders at the top of the request"


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        (MISSPELT, "questions.q.instruction is ignored; did you mean instructions?"),
        (
            {"state": "s", "questions": {"q": CHOICE}, "order": 2},
            "order is ignored; did you mean orders?",
        ),
        (
            {
                "state": "s",
                "questions": {"q": {"type": "noul", "instructions": "?", "Criteria": 1}},
            },
            "questions.q.Criteria is ignored; did you mean criteria?",
        ),
        (
            {"state": "s", "questions": {"q": CHOICE | {"orders": 2}}},
            f"questions.q.orders {MISPLACED}",
        ),
        ({"decision": decision() | {"order": 2}}, f"decision.order {MISPLACED}"),
        ({"decisions": [decision() | {"orders": 2}]}, f"decisions[0].orders {MISPLACED}"),
    ],
)
def test_a_slip_is_answered_and_named(hybrid, body, warning):
    assert hybrid.ok(body)["warnings"] == [warning]


@pytest.mark.parametrize(
    "body",
    [
        {"state": "s", "questions": TYPED_QUESTIONS, "orders": 2, "metadata": {}, "images": []},
        {"decision": decision() | {"label": "o1", "expected": "o1", "ids": [1]}},
    ],
)
def test_other_fields_pass_in_silence(hybrid, body):
    assert "warnings" not in hybrid.ok(body)


def test_the_client_and_the_command_pass_the_warning_on(hybrid, tmp_path, capsys):
    with (
        DecisionClient(url=hybrid.url) as client,
        pytest.warns(EndpointWarning, match="did you mean instructions"),
    ):
        assert "q" in client.invoke(MISSPELT)["answers"]
    (request := tmp_path / "request.json").write_text(json.dumps(MISSPELT))
    assert main(["invoke", "--url", hybrid.url, "--request", str(request)]) == 0
    assert "warning: questions.q.instruction is ignored" in capsys.readouterr().err
