import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from decision_lab.evaluation import scores
from decision_lab.evaluation.hosting import priced
from decision_lab.evaluation.metrics import measure
from tests.evaluation.support import overconfident, prediction


def test_scores_match_scikit_learn_and_scipy():
    predictions = overconfident(500, temperature=1.5)
    labels, rows = [p.expected for p in predictions], [p.probabilities for p in predictions]
    found = scores.summary(predictions)
    answers = ["abcd"[index] for index in np.argmax(rows, axis=1)]
    assert found["accuracy"] == sklearn.accuracy_score(labels, answers)
    assert found["brier"] == pytest.approx(sklearn.brier_score_loss(labels, rows))
    assert found["log_loss"] == pytest.approx(sklearn.log_loss(labels, rows))
    wilson = binomtest(found["correct"], 500).proportion_ci(method="wilson")
    assert found["accuracy_interval"] == pytest.approx(list(wilson))
    tops = np.max(rows, axis=1)
    hits, means = calibration_curve(np.array(labels) == np.array(answers), tops, n_bins=10)
    bins = scores.reliability(predictions)
    assert [item["accuracy"] for item in bins] == pytest.approx(hits)
    assert [item["confidence"] for item in bins] == pytest.approx(means)
    counts = np.histogram(tops, np.linspace(0, 1, 11))[0]
    assert found["ece"] == pytest.approx(np.average(abs(hits - means), weights=counts[counts > 0]))


def test_a_worked_example_with_a_failure():
    answers = [([1.0, 0.0], 0), ([0.9, 0.1], 1), ([0.4, 0.6], 1), ([0.6, 0.4], 0), (None, 0)]
    predictions = [
        prediction(*answer, number, seconds=number + 1, run_seconds=0.5)
        for number, answer in enumerate(answers)
    ]
    found = measure(predictions, {"hosting": priced({"any": 2}, 3.6)})
    assert (found["count"], found["failed"], found["accuracy"]) == (5, 1, 0.6)
    assert found["ece"] == pytest.approx((2 * 0.45 + 2 * 0.4) / 4)
    assert found["brier"] == pytest.approx((0 + 1.62 + 0.32 + 0.32) / 4)
    assert found["latency_seconds"] == pytest.approx({"p50": 2.5, "p95": 3.85})
    assert found["usd_per_1000"] == pytest.approx(1.0)  # 500 s of two instances at $0.001 a second
    assert found["coverage"] == [
        {"threshold": 1.0, "coverage": 0.2, "accuracy": 1.0},
        {"threshold": 0.9, "coverage": 0.4, "accuracy": 0.5},
        {"threshold": 0.6, "coverage": 0.8, "accuracy": 0.75},
    ]


def test_answers_that_rise_and_fall_together_count_as_one():
    once = overconfident(100)
    assert scores.accuracy_interval(once * 8) == pytest.approx(scores.accuracy_interval(once))


def test_a_right_answer_with_no_probability_has_a_finite_loss():
    assert scores.summary([prediction([1.0, 0.0], 1)])["log_loss"] == pytest.approx(34.54, abs=0.01)


def test_an_even_chance_is_a_no():
    assert prediction([0.5, 0.5], options=["true", "false"]).predicted == "false"
