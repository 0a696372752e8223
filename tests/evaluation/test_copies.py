"""Copies of a text are not new evidence."""

import json
from dataclasses import replace

import pytest

from decision_cli.main import main
from decision_lab.cases.case import digest
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.metrics import measure
from tests.evaluation.support import answered, copied, overconfident, prediction, saved


def intervals(value):
    if isinstance(value, list):
        return [end for item in value for end in intervals(item)]
    items = value.items() if isinstance(value, dict) else ()
    return [end for k, v in items for end in (v or () if "interval" in k else intervals(v))]


def test_ten_cases_fifty_times_are_ten_cases():
    found = measure(copied(answered({("a", "a"): 5, ("b", "b"): 5}), 50), {})
    assert found["accuracy_interval"] == pytest.approx([0.7225, 1], abs=1e-4)
    assert (found["distinct_cases"], found["cases"]) == (10, 500)


@pytest.mark.parametrize(
    "restyle", [lambda state, _: state, lambda state, copy: state.upper() + " " * copy]
)
def test_copies_narrow_no_interval(restyle):
    once = [replace(p, family="xy"[p.row % 2]) for p in overconfident(40)]
    expected = intervals(measure(once, {}))
    assert intervals(measure(copied(once, 9, restyle), {})) == pytest.approx(expected)


def test_copies_decide_no_comparison(tmp_path, capsys):
    first, second = ({("a", "a"): right, ("a", "b"): 10 - right} for right in (10, 7))
    places = [
        saved(tmp_path / str(n), copied(answered(c), 50)) for n, c in enumerate((first, second))
    ]
    assert main(["compare", *places]) == 0
    output = capsys.readouterr().out
    assert "is better" not in output
    assert "Distinct cases: 10." in output


def stating(state, group):
    text = state if isinstance(state, str) else json.dumps(state)
    return prediction([1, 0], state=text[:400], state_hash=digest(state), group=group)


def test_groups_and_copies_chain_in_any_order():
    rows = [("Hi there", "d"), ("hi\n there", "c"), ("other", "c"), ("other", "b"), ("alone", "e")]
    rows += [({"note": "Say hi to Ann"}, "f"), ({"note": "Say hi to ANN"}, "g")]
    predictions = [stating(*row) for row in rows]
    assert [p.group for p in clustered(predictions)] == list("bbbbeff")
    assert [p.group for p in clustered(predictions[::-1])] == list("ffebbbb")


def test_long_states_with_the_same_start_are_distinct():
    predictions = [stating("Dear team, " * 50 + ending, ending) for ending in "ab"]
    assert [p.group for p in clustered(predictions)] == ["a", "b"]
