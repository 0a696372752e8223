import json
import random
from datetime import timedelta

import pytest

from decision_core.calibration import Calibration, Rule, Scoring
from decision_lab.captures.tally import noise
from tests.captures.support import NOON, TEAM, TEAMS, reply, request
from tests.evaluation.support import SCORING, prediction, saved


@pytest.fixture
def drift(captured, decisions, tmp_path):
    """Against 500 cases, of which a fifth are shipping's and a tenth are unsure."""
    shares = [0.6] * 50 + [0.9] * 350 + [0.1] * 100
    asked = {"options": TEAMS, "question": TEAM}
    fair = [prediction([p, 1 - p], 0, at, **asked) for at, p in enumerate(shares)]
    hard = [prediction([0, 1], 0, 500 + at, picked="disputed", **asked) for at in range(200)]
    run = saved(tmp_path / "run", fair + hard)
    return lambda *flags: decisions("captures", "drift", captured, "--baseline", run, *flags)


def live(captured, count, shipping, reviews=0, day=0, **more):
    for number in range(count):
        answer = reply(TEAMS[number < shipping], review=number < reviews, **more)
        captured.add(request(f"case {number}"), answer, time=NOON + timedelta(days=day))


def test_a_changed_mix_is_found_with_its_day(captured, drift):
    live(captured, 200, shipping=40)
    assert drift("--fail-if-drifted").status == 0

    live(captured, 200, shipping=120, day=1)
    captured.add(request("x", TEAM | {"instructions": "Whose?"}), reply("billing"))
    found = drift("--json").json

    [question] = found["questions"]
    shipping = question["mix"]["shipping"]
    assert (shipping["evaluated"], shipping["live"], shipping["drifted"]) == (0.2, 0.4, True)
    assert [day["distance"] for day in question["days"]] == pytest.approx([0, 0.4])
    status, out, _ = drift("--fail-if-drifted")
    assert (status, drift().status, drift("--fail-if-drifted", "--tolerance=25%").status) == (
        1,
        0,
        0,
    )
    assert "Answers to “Whose?”, which was never evaluated: 1." in out
    assert "another model" not in out


def test_a_few_requests_are_no_drift(captured, drift):
    live(captured, 10, shipping=4, model="new")

    found = drift("--json").json

    assert (found["drifted"], found["by_another_model"]) == (False, 10)


def test_the_review_rate_is_that_of_the_deployed_calibration(captured, drift, tmp_path):
    live(captured, 300, shipping=60, reviews=90, calibrated=True)

    def written(**scoring):
        rules = [Rule(questions=["0" * 16], threshold=0.7)]
        content = Calibration(scoring=Scoring(**SCORING | scoring), rules=rules).to_json()
        (path := tmp_path / "calibration.json").write_text(json.dumps(content))
        return f"--calibration={path}"

    unknown = drift("--fail-if-drifted")
    assert (unknown.status, "name the deployed file" in unknown.out) == (0, True)
    review = drift("--json", written()).json["questions"][0]["review_rate"]
    assert (review["evaluated"], review["live"], review["drifted"]) == (0.1, 0.3, True)
    assert "for another model" in drift(written(model_sha256="d" * 64)).err


def test_an_unfamiliar_case_stays_flagged_under_a_calibration(captured, decisions, tmp_path):
    live(captured, 100, shipping=0, reviews=20, calibrated=True)
    asked = {"options": TEAMS, "question": TEAM}
    cases = [prediction([0.9, 0.1], 0, at, unfamiliar=at < 20, **asked) for at in range(100)]
    rules = [Rule(questions=["0" * 16], threshold=0.7)]
    content = Calibration(scoring=Scoring(**SCORING), rules=rules).to_json()
    (path := tmp_path / "calibration.json").write_text(json.dumps(content))
    flags = ["--baseline", saved(tmp_path / "run", cases), f"--calibration={path}", "--json"]

    review = decisions("captures", "drift", captured, *flags).json["questions"][0]["review_rate"]

    assert (review["evaluated"], review["drifted"]) == (0.2, False)


def test_one_variant_can_be_read_alone(captured, drift):
    captured.add(request("x", TEAM | {"instructions": "Whose?"}), reply("billing"))
    captured.add(request("x"), None, reply("shipping"))

    assert "no captured answer is to a question of the baseline" in drift().err
    assert drift("--json", "--variant=Candidate").json["questions"][0]["live"] == 1


@pytest.mark.parametrize(("share", "counts"), [(0.3, (100, 400)), (0.02, (50, 1000))])
def test_equal_shares_seldom_differ_by_more_than_noise(share, counts):
    chance, alarms = random.Random(0), 0
    for _ in range(1000):
        first, second = (sum(chance.random() < share for _ in range(n)) / n for n in counts)
        alarms += abs(first - second) > noise(first, second, counts, 1)
    assert alarms <= 65


def test_letter_case_and_spacing_do_not_make_another_question(captured, drift):
    for wording in ("Which team?", "which  TEAM?", "Which queue?", "WHICH queue?"):
        captured.add(request("a case", TEAM | {"instructions": wording}), reply("billing"))

    found = drift("--json").json

    assert [(each["question"], each["live"]) for each in found["questions"]] == [("Which team?", 2)]
    assert found["not_evaluated"] == [{"question": "Which queue?", "decisions": 2}]
