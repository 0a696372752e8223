"""What `decisions plan` says of changes to this library's endpoints, on synthesized apps."""

import hashlib
import json
import os
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

import pytest
from aws_cdk import CrossStackReferences, NestedStack, ReferenceStrength, Stack, Stage
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_ssm as ssm

from decision_cdk import Candidate, DecisionEndpoint, Model, Scaling, __version__
from decision_core.calibration import UNREACHABLE, Calibration, Rule, Scoring
from decision_core.questions import question_hash
from decision_core.shown import trained_identity
from tests.cdk import trained_header
from tests.cdk.synth import FEATURE_FLAGS
from tests.cdk.trained_header import TEAM, write_trained
from tests.plan.support import NO_CHANGES, section, synthesized
from tests.released.pin import APP, python_path
from tests.support.assemblies import new_folder

MODELS, COST = "Models and fleets", "Monthly cost"
API = {"api": "true", "api_keys": "web,partner"}
GOOD = "accuracy 91.0% (89.0 to 92.0) on 900 held-out cases"
SMALL = "ml.c7i.2xlarge"


def file(name, content):
    (path := Path(new_folder(), name)).write_text(json.dumps(content))
    return path


def weights(accuracy=0.91, **question):
    path = Path(new_folder(), "team.gguf")
    return write_trained(path, question=TEAM | question, accuracy=accuracy, rule={"threshold": 0.6})


def router(model=None, **props):
    props = {"model": model and Model.from_file(model), "instance_type": SMALL} | props
    return synthesized(lambda app: DecisionEndpoint(Stack(app, "Shop"), "Router", **props))


@cache
def current():
    return router(weights())


@cache
def with_api():
    return synthesized(**API)


def calibrated(threshold, others=(), **figures):
    rule = {"method": "none", "threshold": threshold, **figures}
    rule["questions"] = [question_hash(trained_identity((0, [0, 1, 2])))]
    scoring = Scoring.of_trained(hashlib.sha256((path := weights()).read_bytes()).hexdigest())
    content = Calibration(scoring=scoring, rules=[*others, Rule.from_json(rule)]).to_json()
    content["rules"][-1] |= figures
    return router(path, calibration=file("calibration.json", content))


def test_an_unchanged_app(plan):
    assert plan(current(), router(weights())) == NO_CHANGES
    assert plan(with_api(), synthesized(**API), "--markdown") == (0, "**No changes.**\n")


def test_a_worse_model(plan):
    worse = router(weights(0.34))
    status, text = plan(current(), worse)
    assert status == 1
    assert text.startswith("Found 1 reason to stop. If you mean it, add `--accept quality`.\n")
    assert section(text, "Quality") == [
        f"[stop] Shop/Router: `team` falls, from {GOOD} to accuracy 34.0% (32.0 to 35.0) on 900 "
        "held-out cases; the cases are the same."
    ]
    model, fleet = section(text, MODELS)
    assert model.startswith("Shop/Router: the model changes from `team.gguf (")
    assert fleet == "Shop/Router: a new fleet starts."
    assert text.endswith("no loss of data, no break for callers of endpoints and no new right.\n")
    assert plan(current(), worse, "--accept=quality")[0] == 0
    status, text = plan(worse, current())
    assert (status, "`team` rises, from accuracy 34.0%" in text) == (0, True)


@pytest.mark.parametrize(
    ("accuracy", "status", "words"),
    [
        (0.89, 0, "`team` moves by less than the figures can tell"),
        (0.885, 1, "`team` falls"),  # though the intervals overlap
        (None, 1, f"`team` had {GOOD}, and now has no figure."),
    ],
)
def test_a_small_fall_and_a_lost_figure(plan, accuracy, status, words):
    found, text = plan(current(), router(weights(accuracy)))
    assert (found, words in text) == (status, True)


@pytest.mark.parametrize(
    ("question", "difference"),
    [
        ({"criteria": dict.fromkeys("ab")}, "'Which team?', which does not have c"),
        ({"instructions": "Which team is it?"}, "'Which team is it?', which is worded otherwise"),
    ],
    ids=["a lost option", "a reworded question"],
)
def test_a_question_that_would_be_refused(plan, question, difference):
    status, text = plan(current(), router(weights(**question)))
    assert status == 1
    assert section(text, "Callers") == [
        "[stop] Shop/Router: the question `team` would be refused: "
        f"`it resembles the trained question {difference}`."
    ]


def test_a_model_that_only_adds_a_class_passes(plan):
    status, text = plan(current(), router(weights(criteria=dict.fromkeys("abcd"))))
    assert (status, section(text, "Callers")) == (
        0,
        ["Shop/Router: the question `team` gains `d`."],
    )


def test_an_added_class_that_callers_do_not_offer_is_told(plan):
    asked = file("q.json", {"team": TEAM})
    status, text = plan(current(), router(weights(criteria=dict.fromkeys("abcd")), questions=asked))
    assert status == 0
    assert "callers leave `d` out of `team`, which weakens its promise." in text


def test_callers_break_until_they_have_the_new_questions_too(plan):
    def asking(question):
        return router(weights(**question), questions=file("q.json", {"team": question}))

    status, text = plan(asking(TEAM), asking(TEAM | {"instructions": "Who should answer?"}))
    assert (status, "the question `team` would be refused" in text) == (1, True)


def test_a_fallback_takes_over_a_question(plan):
    after = router(weights(instructions="Who?"), fallback=Model.QWEN3_5_4B, instance_type=None)
    [line] = section(plan(current(), after)[1], "Callers")
    assert line.startswith("Shop/Router: the question `team` would go to the fallback")


def test_a_language_model_makes_way_for_a_trained_one(plan):
    status, text = plan(router(instance_type=None), current())
    assert status == 1
    assert "[stop] Shop/Router: it answered any question, and now all but `team` would be" in text
    assert f"[could not check] Shop/Router: `team` has {GOOD}, and no earlier figure." in text


def test_a_new_model_without_figures_is_not_taken_as_good(plan):
    status, text = plan(with_api(), synthesized(**API, model="KEV_4B"))
    assert (status, section(text, "Callers")) == (3, [])
    assert "whether quality rises or falls cannot be told without an evaluation." in text


@pytest.mark.parametrize(
    ("measure", "status", "words"),
    [("accuracy", 0, "the cases differ"), ("agreement", 3, "which cannot be compared")],
)
def test_figures_of_other_cases_or_of_a_teacher(plan, monkeypatch, measure, status, words):
    before, figures = current(), trained_header.held_out(0.91, measure)
    figures["evidence"]["cases_hash"] = "d" * 20
    monkeypatch.setattr(trained_header, "held_out", lambda *_: figures)
    found, text = plan(before, router(weights()))
    assert (found, words in text) == (status, True)


def test_a_calibration_that_reviews_everything(plan):
    status, text = plan(current(), calibrated(UNREACHABLE))
    assert (status, section(text, "Quality")) == (
        1,
        ["[stop] Shop/Router: every answer to `team` would need review, where 80% needed none."],
    )
    assert "Shop/Router: the container gets other values of `SEMIF_CALIBRATION`." in text


def test_a_calibration_that_automates_less_and_promises_nothing(plan):
    status, text = plan(current(), after := calibrated(0.9, automated_share=0.55))
    assert (status, section(text, "Quality")) == (
        1,
        [
            "[stop] Shop/Router: the automated share of `team` falls from 80% to 55%.",
            "[stop] Shop/Router: `team` loses the promise of `95% accuracy`.",
        ],
    )
    assert "`SEMIF_CALIBRATION` goes" in plan(after, current())[1]


def test_a_change_late_in_a_long_calibration_counts(plan):
    others = [Rule(questions=[f"{number:016}"], threshold=0.5) for number in range(20)]
    before, after = (calibrated(threshold, others) for threshold in (0.6, UNREACHABLE))
    status, text = plan(before, after)
    assert (status, "[stop] Shop/Router: every answer to `team`" in text) == (1, True)


def test_a_lower_floor_is_told(plan):
    before = router(weights(), min_accuracy=0.9)
    status, text = plan(before, router(weights(), min_accuracy=0.3))
    assert (status, "`min_accuracy` was 0.9, and falls to 0.3." in text) == (0, True)
    assert "`min_accuracy` was 0.9, and is removed." in plan(before, current())[1]


def test_a_ranker_counts_wherever_it_is(plan):
    both = router(weights(), fallback=Model.MINILM_RANKER)
    assert section(plan(both, current())[1], "Callers") == [
        "[stop] Shop/Router: a request to rank would be refused."
    ]
    ranker = synthesized(
        lambda app: DecisionEndpoint(Stack(app, "Shop"), "Router", model=Model.MINILM_RANKER)
    )
    assert section(plan(ranker, both)[1], "Callers") == []


def test_a_new_instance_type(plan):
    status, text = plan(current(), router(weights(), instance_type="ml.c6i.2xlarge"))
    assert status == 0
    assert section(text, MODELS) == [
        f"Shop/Router: the instances go from `1 to 2 of {SMALL}` to `1 to 2 of ml.c6i.2xlarge`.",
        "Shop/Router: a new fleet starts.",
    ]
    assert section(text, COST)[0].startswith("312 to 625 USD before, and 298 to 596 USD after")


def test_a_lower_limit_is_told(plan):
    _, text = plan(current(), router(weights(), max_tokens=256))
    assert "`SEMIF_MAX_TOKENS` falls from 4096 to 256, so less is accepted." in text


def test_a_higher_maximum_starts_no_fleet(plan):
    _, text = plan(current(), router(weights(), scaling=Scaling(max_instances=4)))
    assert section(text, MODELS)[1:] == ["No new fleet starts."]
    assert "312 to 1,250 USD after" in text


def test_a_candidate(plan):
    poor = Model.from_file(weights(0.34, criteria=dict.fromkeys("ab")))
    shadow = router(weights(), candidate=Candidate.shadow(poor, instance_type=SMALL))
    status, text = plan(current(), shadow)
    assert (status, section(text, "Callers")) == (0, [])  # its answers reach nobody
    assert section(text, "Quality")[0].startswith("Shop/Router/Candidate: `team` falls")
    candidate, fleet = section(text, MODELS)
    assert candidate.endswith(f"on `1 of {SMALL}`. Its traffic is `100%, as a shadow`.")
    assert fleet == "Shop/Router: a new fleet starts."
    assert "312 to 625 USD before, and 625 to 937 USD after" in text
    assert "Shop/Router/Role: may now `s3:AbortMultipartUpload`" in text

    share = router(weights(), candidate=Candidate.share(poor, percent=10, instance_type=SMALL))
    status, text = plan(shadow, share)
    assert status == 1
    assert "[stop] Shop/Router: the question `team` would be refused by the candidate" in text
    assert "[stop] Shop/Router/Candidate: `team` falls" in text
    assert plan(share, share) == NO_CHANGES
    status, text = plan(share, current())
    assert (status, "Shop/Router/Candidate: the trial of `team.gguf (" in text) == (0, True)


def test_a_removed_api(plan):
    status, text = plan(with_api(), synthesized(api="none"))
    assert status == 1
    assert section(text, "Callers") == [
        f"[stop] DecisionCpu/Api/{what} is deleted, so calls that use it fail."
        for what in (
            "Gateway: the API",
            "Keys/Key-web/Secret: the API key",
            "Keys/Key-partner/Secret: the API key",
        )
    ]
    assert "DecisionCpu/Api/Logs: the log group is deleted" in text


def test_a_setting_that_is_left_out_cannot_be_accepted(plan):
    status, text = plan(with_api(), synthesized(api="true"), "--accept=callers", "--accept=data")
    assert status == 1
    assert section(text, "Stacks")[0].endswith("deploy once with `-c api_keys=none`.")


def test_the_upgrade_from_the_last_release(plan, tmp_path):
    with tarfile.open(APP) as archive:
        archive.extractall(tmp_path, filter="data")
    context = FEATURE_FLAGS | API | {"aws:cdk:enable-path-metadata": True}
    own = {"PYTHONPATH": python_path(tmp_path), "CDK_CONTEXT_JSON": json.dumps(context)}
    own |= {"CDK_OUTDIR": str(tmp_path / "out"), "CDK_VALIDATION": "false"}
    subprocess.run([sys.executable, "app.py"], cwd=tmp_path, env=os.environ | own, check=True)
    status, text = plan(tmp_path / "out", with_api())
    assert status == 0
    assert f"the library goes from `0.1.0` or earlier to `{__version__}`." in text
    assert "DecisionCpu/Endpoint: a new fleet starts." in text
    assert section(text, COST)[0].startswith("1,191 to 2,383 USD, as before")
    assert text.endswith("no loss of data and no break for callers of endpoints.\n")
    assert len(text.splitlines()) <= 25


def shop(name, extra, strength=ReferenceStrength.STRONG):
    """A stage with two endpoints in a nested stack, and a stack that uses one of them."""

    def build(app):
        stage = Stage(app, "Prod")
        inner = NestedStack(stack := Stack(stage, "Models"), "Inner")
        store = s3.Bucket(stack, "Store", bucket_name=name)
        model = Model.from_file(weights())
        first = DecisionEndpoint(inner, "路由", model=model, endpoint_name=name, bucket=store)
        DecisionEndpoint(inner, "分类", model=model, endpoint_name="second", instance_type=SMALL)
        CrossStackReferences.of(callers := Stack(stage, "Callers")).consume(strength)
        s3.CfnBucket(callers, "Named", bucket_name=first.endpoint_name)
        ssm.StringParameter(Stack(app, extra), "Note", string_value="a")

    return synthesized(build)


@pytest.mark.parametrize("strength", [ReferenceStrength.STRONG, ReferenceStrength.WEAK])
def test_an_app_of_ones_own(plan, strength):
    apps = shop("first", "Old", strength), shop("renamed", "New", strength)
    status, text = plan(*apps)
    assert status == 1
    assert section(text, "Stacks") == [
        "Old: is no longer in the app, but runs and bills until you delete it.",
        "New: is new, so this is its first deploy.",
    ]
    assert "Prod/Models/Inner/路由: the endpoint is replaced" in text
    assert "Callers need the new name, `renamed`." in text
    assert "Prod/Callers/Named: the bucket is replaced" in text
    assert "分类" not in "".join(section(text, MODELS))
    assert ("which fails while any stack imports it" in text) == (strength.name == "STRONG")
    assert "No price is known" not in text
    assert plan(apps[0], apps[0]) == NO_CHANGES
    assert "Prod/" not in plan(*apps, "New")[1]


def test_a_first_deploy(plan):
    status, text = plan(with_api(), current(), "Shop")
    assert status == 0
    assert f"Shop/Router: `team` has {GOOD}." in text
    assert f"under the licence `apache-2.0`, on `1 to 2 of {SMALL}`." in text
    assert "0 USD before, and 312 to 625 USD after" in text
    broad, ordinary = section(text, "Rights that grow")
    assert "may now `iam:CreateServiceLinkedRole`" in broad
    assert "new roles may use `application-autoscaling`, `cloudformation`" in ordinary
