import json
from dataclasses import replace

import pytest
from scipy.stats import binomtest

from decision_cli.evaluation.comparison import differences, paired
from decision_cli.main import main
from tests.evaluation.support import overconfident, prediction, saved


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
    rash, sober = saved(tmp_path / "rash", overconfident(600, 4)), overconfident(550, 1)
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
