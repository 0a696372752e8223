"""One decoder gives the same `Answer` from each of the three formats."""

import pytest

from decision_client import ChoiceAnswer, DecisionClient, ScoreAnswer, YesNoAnswer, answers
from decision_client.answers import read_answer
from decision_client.testing import FakeEndpoint
from decision_core import calibration

FLAGS = {"calibrated": True, "actionable": True, "promises": ["accuracy"]}
SOURCE = {"model": "m", "scoring": {"orders": 1}}
GIVEN, RAW = {"a": 0.25, "b": 0.75}, {"a": 0.125, "b": 0.875}


def listed(probabilities, **labels):
    return [{"value": value, "probability": p, **labels} for value, p in probabilities.items()]


CHOICE = {"type": "choice", "choice": "b", "confidence": 0.5, **FLAGS}
SYSTEM_ONE = CHOICE | {"probabilities": GIVEN, "raw_probabilities": RAW}
OPENAI = CHOICE | {"name": None, "probabilities": listed(GIVEN), "raw_probabilities": listed(RAW)}
SEMIF = FLAGS | {
    "option_ids": ["a", "b"],
    "probabilities": [0.25, 0.75],
    "raw_probabilities": [0.125, 0.875],
    "model": {"source": "m"},
    "scoring": {"orders": 1},
}


@pytest.mark.parametrize(
    ("reply", "position"),
    [
        (SOURCE | {"answers": {"other": {}, "q": SYSTEM_ONE}}, 0),
        ({"model": "the other one", "answers": {"q": SYSTEM_ONE | SOURCE}}, 0),
        (SOURCE | {"answers": [{}, OPENAI]}, 1),
        ({"result": SEMIF}, 0),
        ({"results": [{}, SEMIF]}, 1),
    ],
)
def test_every_format_gives_the_same_answer(reply, position):
    answer = read_answer(reply, "q", position)
    assert answer == ChoiceAnswer(
        choice="b",
        confidence=0.5,
        probabilities=GIVEN,
        raw_probabilities=RAW,
        raw={},
        **FLAGS | {"promises": ("accuracy",)},
    )
    assert {"model": answer.model, "scoring": answer.scoring} == SOURCE


def test_openais_predicates_and_scores_are_typed():
    raw = listed({True: 1.0, False: 1e-30})
    predicate = {"type": "predicate", "probability": 0.75, "raw_probabilities": raw}
    score = {"type": "score", "score": 0.75, "probabilities": listed({0: 0.25, 1: 0.75}, label="x")}
    yes_no, scale = (read_answer({"answers": [predicate, score]}, None, at) for at in (0, 1))
    assert (type(yes_no), yes_no.probability_of_yes) == (YesNoAnswer, 0.75)
    assert yes_no.raw_probabilities == {"yes": 1, "no": 1e-30}  # which 1 - yes would round to 0
    assert (type(scale), scale.score, scale.top) == (ScoreAnswer, 0.75, "1")


@pytest.mark.parametrize(
    "reply",
    [
        {},
        {"answers": []},
        {"answers": {"q": None}},
        {"answers": [OPENAI | {"choice": "c"}]},
        {"result": SEMIF | {"option_ids": ["a"]}},
        {"results": [SEMIF | {"probabilities": [7, 0]}]},
    ],
)
def test_a_malformed_answer_is_a_value_error(reply):
    with pytest.raises(ValueError, match=r"\w"):
        read_answer(reply, "q")


def test_the_client_flags_at_the_same_odds_as_the_runtime():
    assert answers.EVEN_ODDS == calibration.EVEN_ODDS


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({"url": " http://me:secret@127.0.0.1:1/v1/?key=secret "}, "http://127.0.0.1:1/v1"),
        ({"endpoint": "router", "region": "eu-west-1"}, "router"),
        ({"connection": FakeEndpoint()}, "FakeEndpoint"),
    ],
)
def test_a_clients_target_holds_no_secret(settings, target):
    with DecisionClient(**settings) as client:
        assert client.target == target
