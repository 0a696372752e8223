import json
import random
from dataclasses import replace

import pytest
from scipy.stats import binomtest

from decision_cli.main import main
from decision_lab.evaluation.significance import class_changes, differences, paired
from tests.evaluation.support import answered, overconfident, prediction, saved


def run(rights, per_group=1):
    return [
        prediction([0.8, 0.2] if right else [0.2, 0.8], 0, n, group=str(n // per_group))
        for n, right in enumerate(rights)
    ]


@pytest.mark.parametrize(("gained", "lost", "better"), [(8, 4, None), (14, 3, "second")])
def test_accuracy_agrees_with_mcnemars_exact_test(gained, lost, better):
    first, second = run([0] * gained + [1] * (lost + 30)), run([1] * gained + [0] * lost + [1] * 30)
    accuracy = differences(paired(first, second[::-1]))[0]
    assert accuracy.difference == pytest.approx((gained - lost) / len(first))
    assert accuracy.p_value == pytest.approx(binomtest(gained, gained + lost).pvalue, abs=0.03)
    assert accuracy.better == better


def test_many_questions_about_two_states_are_not_much_evidence():
    assert differences(paired(run([0] * 20), run([1] * 20)))[0].better == "second"
    assert differences(paired(run([0] * 20, 10), run([1] * 20, 10)))[0].better is None


def test_the_command_tells_calibration_from_accuracy(tmp_path, capsys):
    rash = saved(tmp_path / "rash", overconfident(600, 4, seconds=1))
    sober = overconfident(550, 1, seconds=1)
    assert main(["compare", rash, saved(tmp_path / "sober", sober), "--out", str(tmp_path)]) == 0
    found = json.loads((tmp_path / "comparison.json").read_text())
    assert {item["measure"]: item["better"] for item in found["differences"]} == {
        "accuracy": None,
        "ece": "second",
        "brier": "second",
        "log_loss": "second",
        "mean_seconds": None,
    }
    output = capsys.readouterr().out
    assert "Decisions in both runs: 550. Left out, being only in rash: 50." in output
    assert "more than noise: sober is better" in output


def test_a_reworded_question_is_compared_and_other_cases_are_not(tmp_path, capsys):
    first = run([1, 0, 1])
    assert len(paired(first, [replace(p, question={"instructions": "New?"}) for p in first])) == 3
    other = saved(tmp_path / "b", [prediction([1.0, 0.0], number=9)])
    assert main(["compare", saved(tmp_path / "a", first), other]) == 2
    assert "no labelled case in common" in capsys.readouterr().err


def moderator(caught, false_alarms=0):
    threats = {("threat", "threat"): caught, ("threat", "routine"): 20 - caught}
    routine = {("routine", "routine"): 380 - false_alarms, ("routine", "threat"): false_alarms}
    return answered(threats | routine)


def gate(tmp_path, first, second):
    places = saved(tmp_path / "old", first), saved(tmp_path / "new", second)
    assert main(["compare", *places]) == 0
    return main(["compare", *places, "--fail-if-worse", "--out", str(tmp_path)])


def test_the_gate_sees_a_lost_class_behind_the_same_accuracy(tmp_path, capsys):
    assert gate(tmp_path, moderator(18, false_alarms=15), moderator(3)) == 1
    assert capsys.readouterr().err == (
        "decisions compare: new is worse. Recall of “threat” fell from 90.0% to 15.0%.\n"
    )
    found = json.loads((tmp_path / "comparison.json").read_text())
    assert found["differences"][0]["difference"] == 0
    threat = next(change for change in found["classes"] if change["option"] == "threat")
    assert threat["p_value"] == pytest.approx(2 * binomtest(0, 15).pvalue)


@pytest.mark.parametrize(("first", "second"), [(18, 18), (18, 15), (3, 18)])
def test_the_gate_passes_noise_and_gains(tmp_path, first, second):
    assert gate(tmp_path, moderator(first), moderator(second)) == 0


def test_the_gate_sees_a_small_loss_in_every_class(tmp_path, capsys):
    names = [f"intent {number}" for number in range(20)]
    first = answered({(name, name): 5 for name in names}, names)
    second = [replace(p, probabilities=None) if p.row % 5 == 0 else p for p in first]
    assert gate(tmp_path, first, second) == 1
    assert capsys.readouterr().err.endswith("worse. Accuracy fell from 100.0% to 80.0%.\n")


def test_the_gate_sees_a_class_that_draws_the_mistakes(tmp_path, capsys):
    others = {("remove", "remove"): 20, ("keep", "keep"): 50}
    first, second = (
        answered(others | {("keep", name): 15}, ["keep", "remove", "warn"])
        for name in ("warn", "remove")
    )
    assert gate(tmp_path, first, second) == 1
    assert "Precision of “remove” fell from 100.0% to 57.1%" in capsys.readouterr().err


def test_a_run_that_was_not_timed_is_not_faster():
    found = differences(paired(overconfident(30, seconds=1), overconfident(30)))
    assert [item.measure for item in found] == ["accuracy", "ece", "brier", "log_loss"]


def test_many_equal_classes_seldom_differ_by_chance():
    names, chance = [str(number) for number in range(77)], random.Random(0)
    sure = {name: [float(name == other) for other in names] for name in names}
    cases = answered({(name, name): 25 for name in names}, names)
    either = [(p, replace(p, probabilities=sure[names[int(p.expected) - 1]])) for p in cases]
    alarms = uncorrected = 0
    for _ in range(40):
        pairs = [(chance.choice(answers), chance.choice(answers)) for answers in either]
        changes = class_changes(pairs)
        alarms += any(change.better for change in changes)
        uncorrected += any(change.first - change.second >= 0.3 for change in changes)
    assert alarms <= 2 < 20 < uncorrected
