import argparse

import pytest

from decision_cli.flags.evaluation import add_limit_flags, limits_of
from decision_client import ConfigurationError
from decision_lab.evaluation.metrics import measure
from tests.evaluation.support import answered

YES_NO = ["true", "false"]
PREDICTIONS = [
    *answered({("a=b", "a=b"): 3, ("a=b", None): 1, ("c", "c"): 9}, ["a=b", "c", "unused"]),
    *answered({("true", "true"): 1, ("true", "false"): 1}, YES_NO, key="hate"),
    *answered({("true", "true"): 2}, YES_NO, key="spam"),
]


def missed_by(limits):
    add_limit_flags(parser := argparse.ArgumentParser())
    flags = parser.parse_args([f"--min-recall={each}" for each in limits])
    return limits_of(flags).missed(PREDICTIONS, measure(PREDICTIONS, {}))


@pytest.mark.parametrize(
    ("limits", "missed"),
    [
        (["0.5"], []),
        (["80%"], ["0.7500 of “a=b” in “Which?” (3 of 4)", "0.5000 of “true” in “hate: Which?”"]),
        (["c=1", "a=b=0.75", "spam:yes=1"], []),
        (["yes=0.6"], ["“true” in “hate: Which?” (1 of 2) is below --min-recall 0.6"]),
        (["0.7", "hate:true=0.5"], []),
        (["a=b=0.9", "a=b=0.1"], ["below --min-recall 0.9"]),
    ],
)
def test_a_recall_limit_is_for_one_option_or_all(limits, missed):
    lines = missed_by(limits)
    assert all(part in line for part, line in zip(missed, lines, strict=True))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("thread=0.9", "'thread', which is not an option; the options are 'a=b', 'c', "),
        ("unused=0.9", "'unused', and no case has that label"),
    ],
)
def test_a_limit_that_nothing_could_meet_is_refused(limit, message):
    with pytest.raises(ConfigurationError, match=message):
        missed_by([limit])


def test_an_option_without_a_share_is_shown_the_form(capsys):
    with pytest.raises(SystemExit):
        missed_by(["spam"])
    assert "spam must be like 0.9 or spam=0.9" in capsys.readouterr().err
