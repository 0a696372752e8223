import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from decision_core.calibration import Calibration
from decision_core.calibration_methods import Temperature
from decision_lab.calibration.api import fit_calibration
from decision_lab.calibration.fitting import fit_platt
from decision_lab.calibration.rules import held_out_figures
from decision_lab.calibration.samples import Sample, by_case
from decision_lab.calibration.targets import Target
from tests.evaluation.calibrating import run_calibrate
from tests.evaluation.support import SCORING, overconfident, prediction


def binary(count, hit_rate, seed=0):
    """The top probability is even between 0.5 and 1, and right as often as `hit_rate` says."""
    chance = random.Random(seed)
    tops = [chance.uniform(0.5, 1) for _ in range(count)]
    return [
        prediction([top, 1 - top], int(chance.random() >= hit_rate(top)), number)
        for number, top in enumerate(tops)
    ]


@pytest.fixture
def command(tmp_path, capsys):
    return partial(run_calibrate, tmp_path, capsys)


@pytest.mark.parametrize("temperature", [0.5, 2.5])
def test_it_recovers_a_known_temperature(temperature):
    result = fit_calibration(overconfident(3000, temperature))
    [rule] = result.calibration.rules
    assert rule.method.temperature == pytest.approx(temperature, rel=0.05)
    figures = held_out_figures(result.fits)
    assert figures["after"]["ece"] < 0.03 < 0.1 < figures["before"]["ece"]


def test_platt_matches_logistic_regression():
    samples = [Sample.of(p) for p in overconfident(3000)]
    known = LogisticRegression(C=1e9).fit(
        [[sample.top_logit] for sample in samples], [sample.correct for sample in samples]
    )
    platt = fit_platt(samples)
    assert [platt.slope, platt.intercept] == pytest.approx(
        [known.coef_[0, 0], known.intercept_[0]], abs=0.01
    )


def test_a_step_calls_for_a_small_isotonic_map():
    [rule] = fit_calibration(
        binary(2500, lambda top: 0.55 if top < 0.75 else 0.99)
    ).calibration.rules
    assert len(rule.method.raw) <= 20
    assert [rule.method.apply([p, 1 - p])[0] for p in (0.65, 0.85)] == pytest.approx(
        [0.55, 0.99], abs=0.05
    )


def test_it_says_when_no_method_helps(command):
    status, content, output = command(overconfident(800, temperature=1))
    assert (status, content["rules"][0]["method"]) == (0, "none")
    assert "No method helps" in output


def test_figures_are_held_out():
    """On its own data, an isotonic map of noise would beat a coin's Brier score of 0.5."""
    results = [
        fit_calibration(binary(200, lambda _: 0.5, seed), method="isotonic") for seed in range(10)
    ]
    assert np.mean([held_out_figures(result.fits)["after"]["brier"] for result in results]) > 0.5


def test_a_case_is_never_on_both_sides_of_a_fold():
    samples = [Sample.of(replace(p, group=str(p.row % 30))) for p in overconfident(300)]
    for sides in by_case(samples).folds():
        training, held_out = ({sample.prediction.group for sample in side} for side in sides)
        assert (len(training), len(held_out), training & held_out) == (24, 6, set())


def test_the_threshold_holds_on_fresh_samples_at_the_stated_confidence():
    target, fresh = Target(accuracy=0.9, confidence=0.9), overconfident(30_000, seed=-1, options=3)
    with np.errstate(divide="ignore"):
        logits = np.log([p.probabilities for p in fresh])
    right, misses, shares = np.array([p.correct for p in fresh]), 0, []
    for seed in range(100):
        predictions = overconfident(800, seed=1000 + seed, options=3)
        [rule] = fit_calibration(predictions, target, "temperature").calibration.rules
        weights = np.exp(logits / rule.method.temperature)
        automated = weights.max(axis=1) / weights.sum(axis=1) >= rule.threshold
        misses += automated.any() and right[automated].mean() < 0.9
        shares.append(automated.mean())
    assert misses <= 10
    assert np.median(shares) > 0.4, "a threshold that automates nothing holds trivially"


@pytest.mark.parametrize("copies", [1, 5])
def test_a_model_just_short_of_the_target_is_rarely_passed(copies):
    """Every threshold is wrong here, however many questions repeat each case's luck."""
    passed = 0
    for seed in range(100):
        cases = binary(200, lambda _: 0.89, seed)
        asked = [replace(p, key=str(copy)) for p in cases for copy in range(copies)]
        passed += bool(
            fit_calibration(asked, Target(accuracy=0.9, confidence=0.9), "none")
            .fits[0]
            .automated_share
        )
    assert passed <= 10


def test_the_file_is_one_that_the_runtime_reads(command):
    status, content, output = command(overconfident(1500), "--target-accuracy", "90%")
    [rule] = Calibration.from_json(content).rules
    assert (status, content["scoring"], rule.questions) == (0, SCORING, ["0" * 16])
    assert content["rules"][0]["asked"]["0" * 16]["instructions"] == "Which?"
    assert content["held_out"]["count"] == 900
    assert f"Threshold {rule.threshold:.6g} automates" in output
    assert "With 95% confidence, at least 90% of those are right" in output


@pytest.mark.parametrize("count", [1, 3, 60])
def test_too_little_data_sends_everything_to_review(command, count):
    status, content, output = command(overconfident(count), "--target-accuracy", "0.95")
    assert (status, content["rules"][0]["threshold"]) == (1, 2)
    assert "too little data" in output
    assert "at least 59 test cases" in output
    assert command(overconfident(count), "--overwrite")[0] == 0


def test_a_run_against_a_calibrated_endpoint_gives_the_same_calibration():
    plain = overconfident(400)
    again = [
        replace(
            p,
            raw_probabilities=p.probabilities,
            probabilities=Temperature(9).apply(p.probabilities),
        )
        for p in plain
    ]
    assert fit_calibration(again).calibration == fit_calibration(plain + plain).calibration


def test_rare_questions_are_pooled(command):
    sizes = {"common": 300, "rare": 60, "rarer": 40}
    predictions = [
        p for name, size in sizes.items() for p in overconfident(size, question_hash=name, key=name)
    ]
    _, content, output = command([*predictions, prediction(None)])
    assert [rule["questions"] for rule in content["rules"]] == [["common"], ["rare", "rarer"]]
    assert "2 pooled questions" in output
    assert "having failed, with no probabilities: 1" in output


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda p: {"scoring": None}, [], "did not send the `scoring`"),
        (lambda p: {"scoring": SCORING | {"orders": p.row % 2 + 1}}, [], "differ in orders"),
        (lambda p: {"question_hash": f"{p.row:016}"}, [], "1,500 different questions"),
        (lambda p: {"probabilities": None}, [], "every request failed"),
        (lambda p: {"probabilities": [0.5]}, [], "line 1: it is not as `decisions evaluate` wrote"),
        (lambda p: {}, ["--target-accuracy", "1"], "no sample can prove certainty"),
    ],
)
def test_refusals(command, change, flags, message):
    status, content, output = command(
        [replace(p, **change(p)) for p in overconfident(1500)], *flags
    )
    assert (status, content) == (2, None)
    assert message in output
