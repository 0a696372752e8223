"""Synthesis against real models, real runs and the real runtime, with which it must agree."""

import json
import shutil
import warnings
from dataclasses import replace

import pytest

from decision_cdk import InvalidProps, Layout, Model
from decision_cdk._validation import Problems
from decision_cdk.workloads.review import review_models
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_client import DecisionClient, InvalidRequestError, load_questions
from decision_core.long_values import pack
from decision_core.provisioning.summary import NamedQuestion
from decision_lab import Target, calibrate, evaluate, load
from tests.cdk.synth import Synthesized, refused
from tests.cdk.test_questions import SPAM, host, shown
from tests.cdk.trained_header import on_hub
from tests.support.native_models import native_model
from tests.support.servers import server
from tests.support.trained_models import QUESTIONS, tickets, trained_model

TEAM = QUESTIONS["team"]
NAMES = list(TEAM["criteria"])
VARIANTS = [
    *QUESTIONS.values(),
    TEAM | {"instructions": " which  TEAM?"},
    TEAM | {"instructions": "Which team is it?"},
    *(
        TEAM | {"criteria": dict.fromkeys(names)}
        for names in (NAMES, NAMES[::-1], NAMES[:2], NAMES[1::-1], [*NAMES, "legal"], ["legal"])
    ),
    TEAM | {"criteria": {"Billing": "money", "billing": None}},
    TEAM | {"instructions": "Is it urgent?", "criteria": {"No": None, "Yes": None}},
    QUESTIONS["mood"] | {"criteria": ["calm", "angry"]},
    QUESTIONS["mood"] | {"criteria": ["calm", "livid"]},
    SPAM,
]
LETTERED = TEAM | {"instructions": "Which?\nA. billing", "criteria": {"a": "x\nB. y", "b": None}}


def question_file(folder, question=TEAM):
    (path := folder / "questions.json").write_text(json.dumps({"team": question}))
    return path


def review(model, **settings):
    problems = Problems()
    found = review_models(problems, RuntimeSettings(**settings), [model])
    problems.raise_if_any("Router")
    return found


def passes(model, **settings):
    try:
        return bool(review(model, **settings))
    except InvalidProps:
        return False


def answer(client, question):
    """None if it is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return client.invoke({"state": "I cannot sign in.", "questions": {"q": question}})[
                "answers"
            ]["q"]
    except InvalidRequestError:
        return None


def new_cases(count=None):
    return [{"text": f"Hi. {row['text']}", "label": row["team"]} for row in tickets()][:count]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """The model, a run on new cases, and a calibration from that run."""
    folder = tmp_path_factory.mktemp("team")
    questions = load_questions(question_file(folder))
    run = evaluate(new_cases(), questions, client=load(trained_model()), out=folder / "run")
    calibrate(run, out=folder / "calibration.json", target=Target(accuracy=0.7), method="none")
    return Model.from_file(trained_model()), run, folder / "calibration.json"


def test_a_trained_model_passes_exactly_the_questions_that_it_answers_and_calibrates(
    team, tmp_path
):
    model, _, calibration = team
    plain, calibrated = load(trained_model()), load(trained_model(), calibration=calibration)
    outcomes = set()
    for question in VARIANTS:
        path, given = question_file(tmp_path, question), answer(calibrated, question)
        runtime = (bool(answer(plain, question)), bool(given and given["calibrated"]))
        synthesis = (
            passes(model, questions=path),
            passes(model, questions=path, calibration=calibration),
        )
        assert synthesis == runtime, question
        outcomes.add(runtime)
        for props, client in (({}, plain), ({"calibration": calibration}, calibrated)):
            if all(runtime) and len(question.get("criteria", "ab")) > 1:
                [row] = review(model, questions=path, **props).rows
                promised = answer(client, question)["promises"]
                assert row.summary.is_weakened == ("error_rate" in promised), question
                assert bool(row.summary.promises) == bool(promised), question
    assert outcomes == {(True, True), (True, False), (False, False)}


def test_a_trained_file_brings_the_figures_of_its_report_and_no_case(team, tmp_path):
    endpoint = host(model=team[0], questions=question_file(tmp_path), min_accuracy=0.5)
    metrics = json.loads((trained_model().parent / "tickets-report/metrics.json").read_text())
    [reported] = (each for each in metrics["questions"] if each["key"] == "team")
    low, high = (f"{100 * end:.1f}" for end in reported["accuracy_interval"])

    assert (
        f"accuracy {reported['accuracy']:.1%} ({low} to {high}) on 180 held-out cases | "
        "promises 80% accuracy | "
    ) in shown(endpoint, "QuestionTeam")
    template = json.dumps(Synthesized(endpoint.stack).template)
    assert not any(word in template for word in ("charged twice", "outrageous"))


def test_a_run_replaces_them_and_the_calibration_gives_the_promise(team, tmp_path):
    model, run, calibration = team
    copy = shutil.copy(run.folder / "metrics.json", tmp_path / "team.metrics.json")
    [rule] = json.loads(calibration.read_text())["rules"]
    for place in (run.folder, copy):
        props = {"evaluation": place, "calibration": calibration}
        [row] = review(model, questions=question_file(tmp_path), **props).rows
        assert row.summary.evidence.source == "evaluation"
        assert row.summary.evidence.value == pytest.approx(run.accuracy)
        assert list(map(str, row.summary.promises)) == ["70% accuracy"]
        assert row.summary.automated == rule["automated_share"]
    assert "charged twice" not in copy.read_text()
    assert [row.summary.name for row in review(model, **props).rows] == list(QUESTIONS)


def test_figures_that_a_calibration_would_change_are_not_shown(team, tmp_path):
    model, run, calibration = team
    content = json.loads(calibration.read_text())
    content["rules"][0] |= {"method": "bias", "temperature": 1, "biases": [99, 0, 0]}
    (biased := tmp_path / "biased.json").write_text(json.dumps(content))
    props = {"questions": question_file(tmp_path), "calibration": biased}

    assert review(model, **props).rows[0].summary.evidence is None
    with refused("evaluation was run without calibration, which changes answers"):
        review(model, **props, evaluation=run.folder)
    client, out = load(trained_model(), calibration=biased), tmp_path / "run"
    evaluate(new_cases(), load_questions(props["questions"]), client=client, out=out)
    with refused("min_accuracy (0.5) is not met…accuracy 33.3%"):
        review(model, **props, evaluation=out, min_accuracy=0.5)
    with refused("was run with another calibration"):
        review(model, evaluation=out)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda it: it["run"].update(unfinished=True), "was interrupted"),
        (lambda it: it.update(mixed_models=True), "several models or settings"),
        (lambda it: it.update(only_picked=True), "picked for being hard"),
        (lambda it: it.pop("evidence"), "from an earlier version…`decisions report`"),
        (lambda it: it["evidence"]["questions"][0]["evidence"].update(value=0.999), "was changed"),
        (lambda it: it.clear(), "is not the folder or the metrics.json"),
    ],
)
def test_a_run_that_is_not_whole_is_refused(team, tmp_path, edit, message):
    edit(metrics := json.loads((team[1].folder / "metrics.json").read_text()))
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    with refused(f"evaluation (…{message}"):
        review(team[0], evaluation=tmp_path)


def test_a_run_of_other_weights_questions_or_the_training_cases_is_refused(team, tmp_path):
    model, run, _ = team
    with refused(f"is of weights with SHA-256 {model.sha256}, and model (acme/tiny) has aaaa"):
        review(on_hub(), evaluation=run.folder)
    with refused("evaluation has none of the questions"):
        review(model, evaluation=run.folder, questions=question_file(tmp_path, QUESTIONS["mood"]))
    with refused("has no metrics.json; run `decisions evaluate` to the end"):
        review(model, evaluation=tmp_path)
    with refused("it is a training's report"):
        review(model, evaluation=trained_model().parent / "tickets-report")
    seen = [{"text": row["text"], "label": row["team"]} for row in tickets()]
    questions = load_questions(question_file(tmp_path))
    evaluate(seen, questions, client=load(trained_model()), out=tmp_path / "seen")
    with refused("is of the very cases that model (tickets.gguf) learned from"):
        review(model, evaluation=tmp_path / "seen")


def test_a_ranker_shows_its_ndcg_which_is_no_accuracy(tmp_path):
    graded = [
        {
            "query": f"{colour} {thing}",
            "candidate": f"A {colour} {other}",
            "grade": int(other == thing),
        }
        for colour in ("red", "blue", "green", "old", "new")
        for thing in ("shoe", "lamp")
        for other in ("shoe", "lamp")
    ]
    run = evaluate(graded, client=load("minilm-ranker"), out=tmp_path)
    line = shown(host(model=Model.MINILM_RANKER, evaluation=tmp_path), "QuestionRanking")

    assert line.startswith(f"nDCG@10 {run.ndcg:.3f} (")
    assert line.endswith("on 10 evaluated queries")
    with refused("a ranking has no accuracy"):
        review(Model.MINILM_RANKER, evaluation=tmp_path, min_accuracy=0.5)


@pytest.mark.parametrize("kind", ["hybrid", "lev", "kev"])
def test_a_language_model_gets_the_hashes_that_synthesis_expects_and_lists_the_questions(kind):
    weights = kind if kind == "hybrid" else native_model(kind)
    with server(weights=weights, **pack("SEMIF_QUESTIONS", {"team": TEAM})) as running:
        [served] = review(Model.from_file(running.weights.path)).served
        for question in (*QUESTIONS.values(), LETTERED):
            given = answer(DecisionClient(url=running.url), question)
            assert [*served.hashes(NamedQuestion("q", question).asked)] == [given["question_hash"]]
        assert running.ok({"list_models": True})["data"][0]["questions"] == {"team": TEAM}
    if kind != "hybrid":  # of a remote native model, synthesis cannot read the family
        remote = replace(served, model=on_hub(native=True))
        assert given["question_hash"] in remote.hashes(NamedQuestion("q", LETTERED).asked)


def test_a_language_models_run_and_calibration_hold_only_for_its_settings_and_question(tmp_path):
    path, out, fitted = question_file(tmp_path), tmp_path / "run", tmp_path / "calibration.json"
    with server() as running:
        client = DecisionClient(url=running.url)
        run = evaluate(new_cases(12), load_questions(path), client=client, out=out)
    calibrate(run, out=fitted, target=Target(accuracy=0.99))
    props = {"model": Model.from_file(running.weights.path), "questions": path}
    endpoint = host(**props, evaluation=out)

    assert f"accuracy {run.accuracy:.1%}" in shown(endpoint, "QuestionTeam")
    assert shown(endpoint, "Fleet") == shown(host(**props), "Fleet")
    assert "EVERY ANSWER" in shown(
        host(model=props["model"], calibration=fitted), "QuestionCalibrated"
    )
    for setting in ({"orders": 2}, {"layout": Layout.QUESTION_FIRST}, {"instruction": "Go."}):
        with refused("evaluation (…does not apply here: it was run with"):
            review(**props, evaluation=out, **setting)
    for change, difference in (
        ({"instructions": "Which Team?"}, "the wording 'Which team?'"),
        ({"criteria": dict(reversed(TEAM["criteria"].items()))}, "another order of options"),
        ({"criteria": NAMES}, "other descriptions"),
        ({"criteria": TEAM["criteria"] | {"legal": None}}, "no option 'legal'"),
    ):
        question_file(tmp_path, TEAM | change)
        with refused(f"calibration does not cover question 'team'…has {difference};"):
            review(**props, calibration=fitted)
