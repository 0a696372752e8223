"""What a Python caller is told about a wrong argument."""

import pandas as pd
import pytest

from decision_client import AsyncDecisionClient, Choice, DecisionClient, DecisionError
from decision_client.testing import FakeEndpoint
from decision_lab import Target, calibrate, evaluate, predict, train

WHICH = Choice("Which?", ["a", "b"])
FRAME = pd.DataFrame({"text": ["one", "two"], "label": ["a", "b"]})
RENAMED = FRAME.rename(columns={"text": "message"})


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return DecisionClient(connection=FakeEndpoint("a"))


def error_of(call, client):
    with pytest.raises(DecisionError) as raised:
        call(client)
    return raised.value


@pytest.mark.parametrize(
    ("call", "note"),
    [
        (
            lambda _: train(RENAMED, WHICH, out="it.gguf"),
            "In Python, --label-column is table=TableOptions(label_column=...)",
        ),
        (
            lambda client: predict(RENAMED, WHICH, client=client),
            "In Python, --text-column is table=TableOptions(text_column=...)",
        ),
        (
            lambda client: calibrate(
                evaluate(FRAME, WHICH, client=client), target=Target(recall={"c": 0.9})
            ),
            "In Python, --target-recall is target=Target(recall=...)",
        ),
        (lambda client: evaluate(FRAME, client=client), "In Python, --question is questions=..."),
        (
            lambda client: evaluate(["It is late."], WHICH, client=client),
            "A string is a file's path. Give texts as rows: [{'text': ...}]",
        ),
    ],
)
def test_a_note_speaks_python_and_stays_out_of_the_commands_message(client, call, note):
    error = error_of(call, client)
    assert note in error.__notes__
    assert note not in str(error)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda _: train(RENAMED, WHICH, out="it.gguf", text_column="message"),
            "write table=TableOptions(text_column=...)",
        ),
        (lambda _: train(FRAME, WHICH, out="it.gguf", table={}), "table must be a TableOptions"),
        (lambda _: train(FRAME, "questions.json", out="it.gguf"), "load_questions('questions."),
        (lambda _: evaluate(FRAME, WHICH, client="it.gguf"), "client must be a DecisionClient"),
        (
            lambda _: predict(FRAME, WHICH, client=AsyncDecisionClient(url="http://127.0.0.1:9")),
            "client must be a DecisionClient",
        ),
        (lambda client: predict(FRAME.text, WHICH, client=client), "give a data frame"),
        (lambda _: calibrate("run", target="0.9"), "target must be a Target"),
        (lambda _: calibrate(FRAME), "what evaluate returns or its folder, and is a DataFrame"),
        (lambda _: calibrate(7), "what evaluate returns"),
        (lambda _: Target(accuracy="0.9"), "must be a number, such as 0.9, and is '0.9'"),
        (lambda _: Target(accuracy=90), "Write 90% as 0.9"),
    ],
)
def test_a_wrong_argument_is_refused_with_the_right_one(client, call, message):
    assert message in str(error_of(call, client))
