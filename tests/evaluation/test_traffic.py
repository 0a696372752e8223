"""A promise is about rows as they occur, however often one state repeats."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from decision_lab.calibration.api import fit_calibration
from decision_lab.calibration.rules import fit_each
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import OFF_TOPIC, digest
from decision_lab.evaluation.metrics import measure
from decision_lab.evaluation.predictions import on_topic
from tests.evaluation.calibrating import run_calibrate
from tests.evaluation.support import answered, copied, prediction

STATES = {
    "event": lambda name: {"cart": name, "visitor": "New visitor"},
    "text": lambda name: f"Where is order {name}?",
    "text in an object": lambda name: {"cart": 1, "note": {"body": f"Where is order {name}?"}},
    "unspaced text": lambda name: {"note": f"包裹还没有送到{name}"},
}


def rows(kind, drawn):
    """As `decisions evaluate` stores them, from each row's state, probability of "a" and label."""
    seen, made = Counter(), []
    for number, (name, chance, label) in enumerate(drawn):
        state = STATES[kind](name)
        seen[its_hash := digest(state)] += 1
        text = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False)
        fields = {"state": text, "state_hash": its_hash, "group": f"{its_hash}-{seen[its_hash]}"}
        made.append(prediction([chance, 1 - chance], label, number, **fields))
    return made


def traffic(seed, dominant, count=800):
    """The model is calibrated, except on one state, which gets 0.9 and is right 75% of the time."""
    chance = np.random.default_rng(seed)
    for number in range(1, count + 1):
        if chance.random() < dominant:
            yield 0, 0.9, int(chance.random() >= 0.75)
        else:
            top = chance.uniform(0.7, 1)
            yield number, top, int(chance.random() >= top)


def on_fresh_rows(threshold, dominant):
    """The exact share that is automated, and the share that is automated and right."""
    least, common = np.clip(threshold, 0.7, 1), dominant * (threshold <= 0.9)
    others = (1 - dominant) * (1 - least) / 0.3
    return others + common, others * (1 + least) / 2 + common * 0.75


@pytest.mark.parametrize(("kind", "dominant"), [("event", 0), ("event", 0.5), ("text", 0.5)])
def test_a_promise_holds_on_fresh_rows_at_its_confidence(kind, dominant):
    target, broken, shares = Target(accuracy=0.87), 0, []
    for seed in range(100):
        [rule] = fit_calibration(
            rows(kind, traffic(seed, dominant)), target, "none"
        ).calibration.rules
        automated, right = on_fresh_rows(rule.threshold, dominant)
        broken += right < 0.87 * automated
        shares.append(automated)
    print(f"{kind}, {dominant}: broken {broken}, automated {np.median(shares):.3f}")
    assert broken <= 5
    assert np.median(shares) > 0.1, "a threshold that automates nothing holds trivially"


def test_a_promise_holds_with_off_topic_traffic_only_if_that_is_labelled():
    """A tenth of the rows are off topic, and their answers get from 0.5 to 0.9."""
    target, broken, shares = Target(accuracy=0.87), Counter(), []
    for seed in range(100):
        chance = np.random.default_rng([seed, 1])
        labelled = [
            replace(row, expected=OFF_TOPIC, probabilities=[top, 1 - top]) if draw < 0.1 else row
            for row, draw, top in zip(
                rows("event", traffic(seed, 0)),
                chance.random(800),
                chance.uniform(0.5, 0.9, 800).tolist(),
                strict=True,
            )
        ]
        for name, cases in (("left out", on_topic(labelled)), ("labelled", labelled)):
            [rule] = fit_calibration(cases, target, "none").calibration.rules
            automated, right = (0.9 * share for share in on_fresh_rows(rule.threshold, 0))
            automated += 0.1 * np.clip((0.9 - rule.threshold) / 0.4, 0, 1)
            broken[name] += int(right < 0.87 * automated)
        shares.append(automated)
    print(f"broken {dict(broken)}, automated when labelled {np.median(shares):.3f}")
    assert broken["labelled"] <= 5 < broken["left out"]
    assert np.median(shares) > 0.1, "a threshold that automates nothing holds trivially"


@pytest.mark.parametrize("kind", ["event", "text"])
def test_recall_counts_a_common_state_as_often_as_it_occurs(kind):
    drawn = [(n, 0.1 + n / 1e4, 1) for n in range(1, 300)] + [(0, 0.99, 1)] * 100
    drawn += [(n, 0.9, 0) for n in range(300, 400)]
    target = Target(recall={"b": 0.9})
    [rule] = fit_calibration(rows(kind, drawn), target, "none").calibration.rules
    assert rule.apply([0.99, 0.01]).needs_review


@pytest.mark.parametrize("kind", STATES)
def test_only_events_are_evidence_each_time(kind, tmp_path, capsys):
    ten = rows(kind, [(n % 10, 0.8 - 0.6 * (n % 2), n % 2) for n in range(500)])
    status, _, output = run_calibrate(tmp_path, capsys, ten, "--target-accuracy=0.95")
    expected = (0, 500) if kind == "event" else (1, 10)
    assert (status, measure(ten, {})["distinct_cases"]) == expected
    assert ("each state as often as it occurs" in output) == (kind == "event")


def test_events_of_one_group_are_still_one_piece_of_evidence():
    ten = rows("event", [(n % 10, 0.8, 0) for n in range(500)])
    grouped = [replace(p, group=str(p.row % 10)) for p in ten]
    assert fit_calibration(grouped, Target(accuracy=0.95)).falls_short


def test_the_automated_share_is_of_rows():
    sure = answered({("a", "a"): 150, ("b", "b"): 150})
    unsure = [prediction([0.5, 0.5], 1, 999)]
    [fit] = fit_calibration([*sure, *copied(unsure, 300)], Target(accuracy=0.95), "none").fits
    assert fit.automated_share == pytest.approx(0.5, abs=0.02)


def test_a_threshold_suits_the_answer_that_a_common_state_will_really_get():
    """The held-out answers are from several models, and none of them is the one that is served."""
    drawn = [(n, 0.8 + n / 5000, 0) for n in range(1, 500)]
    drawn += [(0, 0.6 + n % 5 / 100, n // 5 % 2) for n in range(500)]
    held_out, target = rows("event", drawn), Target(accuracy=0.9)
    common = held_out[-1].question_hash, held_out[-1].state_hash

    [fit] = fit_each(held_out, target, "none", served={common: [0.65, 0.35]})

    assert 0.65 < fit.rule.threshold < 0.81
