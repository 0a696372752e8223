"""What `decisions calibrate` says and promises about single classes."""

import json
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

from decision_core.calibration import Calibration, Rule
from decision_lab.calibration.fitting import fit_bias
from decision_lab.calibration.promises import divide, prove
from decision_lab.calibration.rules import fit_each
from decision_lab.calibration.samples import Sample
from decision_lab.calibration.targets import Promise, Target
from decision_lab.cases.case import YES_NO
from tests.evaluation.calibrating import run_calibrate
from tests.evaluation.support import answered, copied, overconfident, prediction


@pytest.fixture
def command(tmp_path, capsys):
    return partial(run_calibrate, tmp_path, capsys)


def test_a_moderator_that_catches_nothing_is_no_success(command):
    blind = answered({("routine", "routine"): 594, ("threat", "routine"): 6})
    status, content, output = command(blind, "--target-accuracy", "0.95")
    assert "miss “threat” (6 of 6" in output
    assert "threat" in content["warnings"][0]
    assert status == 1


@pytest.mark.parametrize("restyle", [lambda state, _: state, lambda state, n: state + " " * n])
def test_copies_certify_nothing(command, restyle):
    ten = answered({("a", "a"): 5, ("b", "b"): 5})
    status, content, output = command(copied(ten, 50, restyle), "--target-accuracy", "0.95")
    assert (status, content["rules"][0]["threshold"]) == (1, 2)
    assert content["held_out"]["count"] == 6
    assert "copies of other cases: 490" in output


def rare(count, seed, gap=4.0):
    """For a 2% class: the probability of yes from a model that leans to no, and the truth."""
    chance = np.random.default_rng(seed)
    truth = chance.random(count) < 0.02
    return expit(chance.normal(gap * truth - 7, 1)), truth


def yes_no(chances, truth, **fields):
    fields = {"options": YES_NO, "question": {"type": "noul", "instructions": "Threat?"}} | fields
    return [
        prediction([yes, 1 - yes], int(not label), number, **fields)
        for number, (yes, label) in enumerate(zip(chances.tolist(), truth, strict=True))
    ]


def on_fresh_cases(rule, gap=4.0):
    """The exact figures of a rule on the population that `rare` draws from."""
    edges = np.linspace(-13, 4, 1500)
    yes, no = (
        share * np.diff(norm.cdf(edges, mean)) for share, mean in ((0.02, gap - 7), (0.98, -7))
    )
    served = [rule.apply([p, 1 - p]) for p in expit((edges[1:] + edges[:-1]) / 2).tolist()]
    flagged = np.array([answer.needs_review for answer in served])
    says_yes = np.array([answer.probabilities[0] > 0.5 for answer in served])
    auto_yes, auto_no = says_yes & ~flagged, ~says_yes & ~flagged
    return {
        "recall": 1 - yes[auto_no].sum() / 0.02,
        "precision": yes[auto_yes].sum() / (yes + no)[auto_yes].sum() if auto_yes.any() else 1,
        "accuracy": 1
        - (no[auto_yes].sum() + yes[auto_no].sum()) / max((yes + no)[~flagged].sum(), 1e-9),
        "reviews": (yes + no)[flagged].sum(),
    }


@pytest.mark.parametrize(
    "shares",
    [{"recall": 0.9}, {"precision": 0.85}, {"recall": 0.9, "precision": 0.8, "accuracy": 0.99}],
    ids="+".join,
)
def test_promises_hold_on_fresh_cases_at_the_stated_confidence(shares):
    promises = [
        Promise(measure=measure, share=share, option=None if measure == "accuracy" else 0)
        for measure, share in shares.items()
    ]
    seeds, risk, broken, proved, reviews = 100, 0.1, 0, 0, []
    pool = [Sample.of(p) for p in yes_no(*rare(4000, 0))]
    for seed in range(seeds):
        samples = [
            Sample(
                prediction=old.prediction,
                raw=[p, 1 - p],
                expected=int(not label),
                correct=False,
                top_logit=0,
            )
            for old, p, label in zip(
                pool, *(part.tolist() for part in rare(4000, seed)), strict=True
            )
        ]
        parts = divide(samples, promises)
        bare = Rule(questions=[], method=fit_bias(parts.fitting))
        rule, proofs = prove(bare, parts, promises, risk / len(promises))
        fresh = on_fresh_cases(rule)
        broken += any(fresh[measure] < share for measure, share in shares.items())
        proved += all(proof.threshold is not None for proof in proofs)
        reviews.append(fresh["reviews"])
    print(f"{shares}: broken {broken}, proved {proved}, reviews {np.median(reviews):.4f}")
    assert broken <= risk * seeds
    assert proved > seeds / 2, "a promise that sends everything to review holds trivially"
    assert np.median(reviews) < 0.1


def test_a_class_that_is_ranked_first_and_never_picked_is_picked(command):
    def ranked(seed):
        chance = np.random.default_rng(seed)
        truth = chance.random(1500) < 0.02
        return np.where(truth, chance.uniform(0.2, 0.4, 1500), chance.uniform(0, 0.15, 1500)), truth

    status, content, output = command(yes_no(*ranked(0)))
    [rule] = Calibration.from_json(content).rules
    chances, truth = ranked(1)
    picked = np.array([rule.apply([p, 1 - p]).probabilities[0] > 0.5 for p in chances.tolist()])
    assert (status, content["version"], picked.tolist()) == (0, 2, truth.tolist())
    assert "Method: bias" in output
    assert "miss" not in output


def test_biases_undo_a_lean_among_many_options_and_survive_zeros():
    chance, names = np.random.default_rng(0), [str(number) for number in range(255)]
    labels = chance.integers(255, size=600)
    logits = chance.normal(size=(600, 255)) + 8 * np.eye(255)[labels] + 10 * np.eye(255)[7]
    raw = softmax(logits, axis=1).round(6)
    samples = [
        Sample.of(prediction(row, label, number, options=names))
        for number, (row, label) in enumerate(zip(raw.tolist(), labels, strict=True))
    ]
    method = fit_bias(samples[:400])
    after = np.mean([np.argmax(method.apply(s.raw)) == s.expected for s in samples[400:]])
    assert (raw == 0).any()
    assert np.mean([sample.correct for sample in samples]) < 0.2 < 0.95 < after
    assert len(json.dumps(method.biases)) < 2500


@pytest.mark.parametrize(
    ("flag", "message", "key", "safe"),
    [
        ("--target-recall", "at least 59 different cases of “yes”", "recall_thresholds", 0),
        ("--target-precision", "at least 59 test cases with that", "precision_thresholds", 2),
    ],
)
def test_too_few_cases_of_a_class_give_a_safe_file(command, flag, message, key, safe):
    status, content, output = command(copied(yes_no(*rare(500, 0)), 10), flag, "yes=95%")
    assert (status, content["rules"][0][key]) == (1, {"0": safe})
    assert message in output


def test_the_confidence_is_shared_and_each_promise_has_its_cost(command):
    flags = ["--target-recall=TRUE=0.9", "--target-precision=Threat?:yes=0.7", "--method=bias"]
    status, content, output = command(yes_no(*rare(4000, 1)), *flags)
    [rule] = content["rules"]
    costs = [promise["review_share"] for promise in rule["promises"]]
    assert (status, sum(costs)) == (0, pytest.approx(1 - rule["automated_share"], abs=2e-4))
    assert f"get that answer or a review. This sends {costs[0]:.1%} of all cases" in output
    assert "at least 36 different cases" in command(yes_no(*rare(500, 1)), *flags)[2]


def test_precision_is_never_tested_on_cases_that_set_the_recall_of_another_option():
    wanted = (("recall", 0), ("precision", 1), ("accuracy", None))
    promises = [Promise(measure=measure, share=0.9, option=at) for measure, at in wanted]
    parts = divide([Sample.of(p) for p in overconfident(80)], promises)
    rows = [s.prediction.row for s in (*parts.recall, *parts.precision, *parts.accuracy)]
    assert (sorted(rows), parts.fitting) == (list(range(2, 82)), parts.recall)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("Yes", {"a": 0, "b": 0}),
        ("hate:false", {"b": 1}),
        ("high", {"c": 1}),
        ("risk:0", {"c": 0}),
    ],
)
def test_a_target_finds_its_class(name, found):
    noul, levels = {"type": "noul"}, {"type": "score", "criteria": ["low", "high: act now"]}
    questions = {
        "a": [prediction([1, 0], key="threat", options=YES_NO, question=noul)],
        "b": [prediction([1, 0], key="hate", options=YES_NO, question=noul)],
        "c": [prediction([1, 0], key="risk", options="01", question=levels)],
    }
    promises = Target(recall={name: 0.9}).class_promises(questions)
    assert {question: promise.option for question, [promise] in promises.items()} == found


def test_an_unknown_option_is_refused(command):
    status, content, output = command(overconfident(30), "--target-recall", "spam=0.9")
    assert (status, content) == (2, None)
    assert "names 'spam', which is not an option; the options are 'a', 'b'" in output


def test_a_model_with_rules_of_its_own_gets_one_for_each_question():
    asked = [p for name in "xy" for p in overconfident(50, question_hash=name, scoring=None)]
    assert [fit.rule.questions for fit in fit_each(asked)] == [["x"], ["y"]]
