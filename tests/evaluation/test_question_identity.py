"""When two questions count as the same one."""

import pytest

from decision_client import ConfigurationError
from decision_core.questions import loose_identity, question_hash, unique_names
from decision_lab.calibration.targets import question_in
from decision_lab.evaluation.metrics import measure
from decision_lab.files.outputs import Output
from tests.evaluation.support import prediction

WORDINGS = ["Which team?", " which  TEAM?", "Which queue?"]


def test_the_exact_identity_keeps_its_values_and_sees_letter_case():
    assert question_hash([False, "Which team?", "billing", "café"]) == "9920f599fbeb5199"
    assert question_hash(["Which team?"]) != question_hash(["which team?"])


def test_the_loose_identity_ignores_case_spacing_and_the_order_of_options():
    identity = loose_identity(WORDINGS[0], ["a", "b"])
    assert identity == loose_identity(WORDINGS[1], ["b", "a"])
    assert identity != loose_identity(WORDINGS[2], ["a", "b"])
    assert identity != loose_identity(WORDINGS[0], ["a", "c"])


def test_repeated_names_are_numbered():
    assert unique_names(["q", "q_2", "q", "r", "q"]) == ["q", "q_2", "q_3", "r", "q_4"]


def test_a_report_joins_the_spellings_of_a_question():
    questions = ({"type": "choice", "instructions": wording} for wording in WORDINGS)
    answers = [prediction([0.9, 0.1], 0, at, question=each) for at, each in enumerate(questions)]

    metrics = measure(answers, {})

    counts = {name: part["count"] for name, part in metrics["by_question"].items()}
    assert counts == {"Which team?": 2, "Which queue?": 1}
    assert [each["question"] for each in metrics["questions"]] == list(counts)


def test_an_output_is_replaced_by_one_that_only_spells_its_question_otherwise(tmp_path):
    first, respelt, other = (
        Output(tmp_path / "out", ["a calibration", question_in({"instructions": wording})])
        for wording in WORDINGS
    )
    for number, output in enumerate((first, respelt)):
        with output.drafting() as draft:
            draft.path.write_text(str(number))

    assert (tmp_path / "out").read_text() == "1"
    with pytest.raises(ConfigurationError, match="which TEAM"):
        other.check()
