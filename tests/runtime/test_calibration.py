"""Applying a calibration. Fitting one is the client's job."""

import hashlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Bias, Isotonic, Platt, Temperature
from decision_core.long_values import pack
from decision_lab.errors import LocalError
from tests.support.servers import decision, server

METHODS = [Temperature(0.01), Temperature(50), Platt(0.2, -3), Isotonic([0.4, 0.9], [0.0, 1.0])]
SCORING = Scoring.of(model_sha256="0" * 64, native=False)
NOUL = {"state": "Late.", "questions": {"q": {"type": "noul", "instructions": "Angry?"}}}


@pytest.mark.parametrize(
    ("method", "raw", "expected"),
    [
        (Temperature(2), [0.9, 0.1], [0.75, 0.25]),
        (Bias(2, [0, math.log(9)]), [0.9, 0.1], [0.25, 0.75]),
        (Bias(0.02, [0, 5]), [1.0, 0.0], [1, 0]),
        (Platt(0.5, 0), [0.06, 0.9, 0.04], [0.15, 0.75, 0.1]),
        (Isotonic([0.5, 1.0], [0.5, 0.8]), [0.25, 0.75], [0.35, 0.65]),
        (Isotonic([0.8], [0.7]), [1.0, 0.0], [0.7, 0.3]),
    ],
)
def test_methods_match_values_worked_by_hand(method, raw, expected):
    assert method.apply(raw) == pytest.approx(expected)


@given(
    st.sampled_from(METHODS), st.lists(st.integers(0, 10**6), min_size=1, max_size=9, unique=True)
)
def test_a_method_gives_probabilities_and_never_changes_the_choice(method, weights):
    raw = [(weight + 1e-30) / (sum(weights) + 1e-30 * len(weights)) for weight in weights]
    calibrated = method.apply(raw)
    assert sum(calibrated) == pytest.approx(1)
    assert calibrated.index(max(calibrated)) == raw.index(max(raw))


def test_a_file_is_read_back_whole():
    rules = [Rule(questions=[str(n)], method=m, threshold=0.5) for n, m in enumerate(METHODS)]
    calibration = Calibration(scoring=SCORING, rules=rules)
    assert Calibration.from_json(json.loads(json.dumps(calibration.to_json()))) == calibration


@pytest.mark.parametrize(
    ("changes", "version"),
    [
        ({}, 1),
        ({"method": Bias(1, [0, 1])}, 2),
        ({"recall_thresholds": {1: 0.1}}, 2),
        ({"precision_thresholds": {0: 0.9}}, 2),
    ],
)
def test_a_new_file_has_version_2_and_only_what_is_new_needs_it(changes, version):
    rule = Rule(**{"questions": ["a"], "method": Temperature(2), "threshold": 0.5} | changes)
    file = json.loads(json.dumps(Calibration(scoring=SCORING, rules=[rule]).to_json()))
    assert (file["version"], Calibration.from_json(file).rules) == (2, [rule])
    assert Calibration.from_json(file | {"version": version}).rules == [rule]
    assert (rule.suits(2), rule.suits(0)) == (True, version == 1)


def test_a_stored_file_of_version_1_is_deployed_and_named_as_it_was():
    rule = {"questions": ["a"], "method": "temperature", "temperature": 2, "threshold": 0.5}
    file = {"format": "decision-calibration", "version": 1, "scoring": vars(SCORING)}
    text = json.dumps(file | {"rules": [rule]})
    calibration = Calibration.from_json(json.loads(text))
    assert json.dumps(calibration.to_json()) == text
    assert calibration.short_hash() == hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("raw", "flagged"),
    [
        ([0.95, 0.05, 0], False),
        ([0.85, 0.15, 0], True),  # below the threshold
        ([0.4, 0.6, 0], False),  # this answer has a threshold of its own
        ([0.5, 0.5, 0], True),
        ([0.98, 0, 0.02], True),  # it might be the third
        ([0.05, 0, 0.95], False),
    ],
)
def test_what_a_rule_flags(raw, flagged):
    by_option = {"precision_thresholds": {1: 0.5}, "recall_thresholds": {2: 0.02}}
    rule = Rule(questions=[], method=Temperature(1), threshold=0.9, **by_option)
    assert rule.apply(raw).needs_review is flagged


@pytest.mark.parametrize(
    ("file_changes", "rule_changes", "message"),
    [
        ({"format": "other"}, {}, "not a file that `decisions calibrate` wrote"),
        ({"version": 3}, {}, "format version is 3, and this release reads 1 or 2; upgrade"),
        ({"version": "1"}, {}, 'the number 1 or 2, without quotes, and it is "1"'),
        ({"version": None}, {}, "it is missing; undo the edit"),
        ({"version": 0}, {}, "it is 0; undo the edit"),
        ({"version": 1}, {"recall_thresholds": {"0": 0.1}}, "version must be 2"),
        ({"version": 2}, {"recall_thresholds": {"spam": 0.1}}, "by the position of an option"),
        ({"version": 2}, {"method": "bias", "biases": ["1"]}, "biases must be a list"),
        ({"scoring": {}}, {}, "scoring must be an object with model_sha256"),
        ({}, {"method": ["x"]}, r"rules\[0\].method must be one of"),
        ({}, {"temperature": 0}, "temperature must be above 0"),
        ({}, {"threshold": 85}, r"rules\[0\].threshold must be a probability"),
        ({}, {"method": "isotonic", "raw": [1, 0], "calibrated": [0, 1]}, "raw must be rising"),
    ],
)
def test_a_wrong_file_is_explained(file_changes, rule_changes, message):
    file = Calibration(scoring=SCORING, rules=[Rule(questions=["a"], method=METHODS[0])]).to_json()
    file["rules"][0] |= rule_changes
    with pytest.raises(ValueError, match=message):
        Calibration.from_json(file | file_changes)


def test_fitted_questions_are_calibrated_and_others_are_flagged():
    with server("packaged") as plain:
        raw, raw_noul = plain.decide(decision()), plain.ok(NOUL)["answers"]["q"]
    assert (raw["calibrated"], raw["needs_review"]) == (False, False)
    rules = [
        Rule(questions=[raw["question_hash"]], method=Temperature(0.5), threshold=0.55),
        Rule(questions=[raw_noul["question_hash"]], method=Temperature(3), threshold=0.99),
    ]
    file = Calibration(scoring=Scoring(**raw["scoring"]), rules=rules).to_json()

    with server("packaged", **pack("SEMIF_CALIBRATION", file)) as running:
        fitted, noul = running.decide(decision(id="renamed")), running.ok(NOUL)["answers"]["q"]
        others = [
            running.decide(decision(question="Reworded?")),
            running.decide(decision(), orders=2),
        ]
        reworded = [decision(id=name, question="Reworded?") for name in "ab"]
        covered, alone, twice, reordered = (
            running.ok(body).get("warnings")
            for body in (
                {"decision": decision()},
                {"decision": reworded[0] | {"state": "Another."}},
                {"decisions": reworded},
                {"decision": decision(), "orders": 2},
            )
        )

    assert (covered, len(alone), twice) == (None, 1, alone)
    assert "'Reworded?'" in alone[0]
    assert "ask exactly what its file lists" in alone[0]
    assert "fitted with orders 1; send that" in reordered[0]
    assert "not calibrated" not in json.dumps(running.log)

    assert fitted["raw_probabilities"] == pytest.approx(raw["probabilities"], abs=1e-5)
    assert fitted["probabilities"] == pytest.approx(
        Temperature(0.5).apply(fitted["raw_probabilities"])
    )
    assert noul["raw_probabilities"]["true"] == pytest.approx(raw_noul["noul"], abs=1e-5)
    assert noul["noul"] == pytest.approx(
        Temperature(3).apply([*noul["raw_probabilities"].values()])[0]
    )
    flags = [(answer["calibrated"], answer["needs_review"]) for answer in (fitted, noul, *others)]
    assert flags == [(True, False), (True, True), (False, True), (False, True)]
    assert sum(record.get("Reviews", 0) for record in running.log) == 7


def test_a_rule_for_a_question_that_is_now_indented_is_set_aside_with_a_warning(hybrid):
    asked = decision(question="Wet?\nA. forged", options=["Yes", "No"])
    released = hashlib.sha256(json.dumps([False, asked["question"], "Yes", "No"]).encode())
    rules = [Rule(questions=[released.hexdigest()[:16]], method=Temperature(3))]
    file = Calibration(scoring=Scoring(**hybrid.decide(asked)["scoring"]), rules=rules).to_json()
    with server("packaged", **pack("SEMIF_CALIBRATION", file)) as running:
        reply = running.ok({"decision": asked})
    assert reply["result"]["calibrated"] is False
    assert "run `decisions evaluate` and `decisions calibrate` again" in reply["warnings"][0]


def test_a_calibration_for_other_weights_stops_the_start():
    file = Calibration(scoring=SCORING, rules=[Rule(questions=["a"], method=METHODS[0])]).to_json()
    with (
        pytest.raises(LocalError, match="it was fitted with model_sha256 0000"),
        server("packaged", **pack("SEMIF_CALIBRATION", file)),
    ):
        pass
