"""`decisions train`, with the real encoders."""

import asyncio
import json
import random
import shutil
from contextlib import contextmanager

import numpy as np
import pandas
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import decision_lab
from decision_cli.main import main
from decision_client import Choice, ConfigurationError, DecisionClient, load_questions
from decision_core.model_file import read_model_file
from decision_lab.local.models import resolve_model
from decision_lab.training.encoders import find_encoder
from decision_lab.training.ensemble import assign_folds, fit_ensemble
from decision_lab.training.estimators import LabelledFeatures, fit_logistic
from decision_lab.training.fields import infer_schema
from decision_runtime.trained.heads import Features, softmax, unit
from tests.evaluation.support import echoing
from tests.support.servers import model, server
from tests.support.trained_models import QUESTIONS, tickets, trained_model, write_table

TEAM = ["--question=Which team?", "--label-column=team"]
WHICH_TEAM = Choice("Which team?", list(QUESTIONS["team"]["criteria"]))
BUYS = {"buys": {"type": "noul", "instructions": "Will they buy?"}}


@pytest.fixture
def train(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SEMIF_THREADS", "1")

    def run(rows, *flags, status=0):
        table = write_table(tmp_path / "cases.csv", rows)
        outcome = main(["train", str(table), f"--out={tmp_path / 'it.gguf'}", *map(str, flags)])
        shown = "".join(capsys.readouterr())
        assert outcome == status, shown
        return shown

    return run


@contextmanager
def serving(path):
    with server(None, resolve_model(str(path))) as running:
        yield running


def metrics(folder):
    return json.loads((folder / "it-report/metrics.json").read_text())


def test_evaluate_with_the_same_flags_asks_what_was_trained(train, tmp_path):
    shown = train(tickets(), *TEAM)

    assert "Labels  Accuracy" in shown
    assert metrics(tmp_path)["accuracy"] > 0.95
    with serving(tmp_path / "it.gguf") as served:
        flags = [f"--url={served.url}", f"--out={tmp_path / 'run'}", "--min-accuracy=0.95"]
        assert main(["evaluate", str(tmp_path / "cases.csv"), *TEAM, *flags]) == 0
    calibration = tmp_path / "calibration.json"
    assert main(["calibrate", str(tmp_path / "run"), f"--out={calibration}"]) == 0
    assert json.loads(calibration.read_text())["scoring"]["prompt_version"] == "trained-v1"


FEW = tickets()[::3]


def test_a_model_whose_promise_fails_does_not_replace_a_good_one(train, tmp_path):
    train(FEW, *TEAM)
    good = (tmp_path / "it.gguf").read_bytes(), metrics(tmp_path)

    shown = train(FEW, *TEAM, "--target-accuracy=0.99", status=1)

    assert ((tmp_path / "it.gguf").read_bytes(), metrics(tmp_path)) == good
    assert f"Wrote {tmp_path / 'it.new.gguf'}" in shown
    assert read_model_file(tmp_path / "it.new.gguf").classifier.questions[0].rule["threshold"] > 1
    assert (tmp_path / "it.new-report/report.html").exists()


def test_another_file_at_out_is_replaced_only_on_request(train, tmp_path):
    shutil.copyfile(find_encoder("english")[1].path, out := tmp_path / "it.gguf")

    shown = train(FEW, *TEAM, status=2)

    assert ("--overwrite" in shown, "Embedding" in shown) == (True, False)
    assert read_model_file(out).classifier is None
    train(FEW, *TEAM, "--overwrite")
    assert read_model_file(out).classifier.cases == len(FEW)


@pytest.mark.parametrize("recorded", [True, False])
def test_training_again_forgets_no_question_or_setting(train, tmp_path, recorded):
    train(FEW, *TEAM, target := "--target-accuracy=0.7", "--hide-cases")
    first = (tmp_path / "it.gguf").read_bytes()
    if not recorded:  # as when the model comes from git, or from an earlier release
        for receipt in tmp_path.glob(".*"):
            receipt.unlink()

    assert "--target-accuracy" in train(FEW, *TEAM, status=2)
    assert "'Which team?'" in train(
        FEW, "--question=Mood?", "--label-column=mood", target, status=2
    )
    assert (tmp_path / "it.gguf").read_bytes() == first

    train(tickets()[::2], *TEAM, target)
    assert read_model_file(tmp_path / "it.gguf").classifier.cases == len(tickets()[::2])
    assert "cases.csv" not in (tmp_path / "it-report/report.html").read_text()
    kept = [path.read_bytes() == first for path in tmp_path.glob("it.earlier*")]
    assert kept == ([] if recorded else [True])


def test_a_column_that_was_left_out_does_not_come_back_unasked(train):
    flags = ["--question=Will they buy?", "--yes-no", "--other-columns"]
    train(list(visits(60)), *flags, "--ignore-column=receipt")
    assert "--ignore-column receipt" in train(list(visits(60)), *flags, status=2)


def test_a_teachers_answers_outlive_a_training_that_is_interrupted(
    train, tmp_path, monkeypatch, sagemaker_stand_in
):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows = [{"text": f"{row['team']} {row['text']}"} for row in FEW]
    options = [f"--option={name}" for name in QUESTIONS["team"]["criteria"]]
    flags = ["--question=Which team?", *options, f"--teacher={sagemaker_stand_in.url}"]
    sagemaker_stand_in.play(echoing())
    with monkeypatch.context() as patched:
        patched.setattr("decision_lab.training.classifier.embed_all", interrupt)
        train(rows, *flags, status=130)
    sagemaker_stand_in.play(echoing())

    train(rows, *flags)

    assert (len(sagemaker_stand_in.bodies), list(tmp_path.glob("*.progress"))) == (1, [])


def test_labels_that_cannot_be_learned_are_not_flattered_by_copies(train, tmp_path):
    chance = random.Random(1)
    rows = [row | {"team": chance.choice("aab")} for row in tickets()[::2]]

    shown = train([*rows * 3, rows[0] | {"text": "Other.", "team": "rare"}], *TEAM)

    assert metrics(tmp_path)["accuracy"] < 0.75
    assert "no better than" in shown
    assert "too few examples of 'rare'" in shown


def answers_to(path, states, question):
    with serving(path) as served:
        asked = ({"state": state, "questions": {"it": question}} for state in states)
        return [served.ok(request)["answers"]["it"] for request in asked]


BUYING = ["--question=Will they buy?", "--yes-no"]


def test_each_state_of_a_table_of_events_gets_its_own_rate(train, tmp_path):
    states = [
        {"segment": segment, "action": action}
        for segment in ("new", "returning", "lapsed", "vip")
        for action in ("none", "chat", "coupon")
    ]
    rates = [0.1, 0.3, 0.6, 0.5, 0.7, 0.4, 0.03, 0.2, 0.08, 0.84, 0.45, 0.8]
    rows = [
        state | {"label": number < 200 * rate}
        for state, rate in zip(states, rates, strict=True)
        for number in range(200)
    ]
    train(rows, *BUYING, "--other-columns")

    answers = answers_to(tmp_path / "it.gguf", states, BUYS["buys"])
    assert [answer["noul"] for answer in answers] == pytest.approx(rates, abs=0.05)


@pytest.mark.parametrize("name", ["C{}", "The republic of C{}"])
def test_a_lookup_table_is_learned(train, tmp_path, name):
    regions = {name.format(n): ("north", "west", "central")[n % 3] for n in range(18)}
    drawn = random.Random(0).choices(list(regions), k=900)
    train(
        [{"country": c, "label": regions[c]} for c in drawn], "--question=Where?", "--other-columns"
    )

    asked = {"type": "choice", "instructions": "Where?"}
    asked["criteria"] = dict.fromkeys(regions.values())
    answers = answers_to(tmp_path / "it.gguf", [{"country": c} for c in regions], asked)
    assert [answer["choice"] for answer in answers] == list(regions.values())
    assert min(max(answer["probabilities"].values()) for answer in answers) > 0.9


@pytest.mark.parametrize("kind", ["events", "texts"])
def test_a_common_state_that_is_often_wrong_is_not_promised(train, tmp_path, kind):
    if kind == "events":
        common, flags = {"cart": 0}, ["--other-columns"]
        rows = [{"cart": n, "label": n > 200} for n in range(1, 400)]
    else:
        common, flags = {"text": "Hello. My parcel is late."}, []
        rows = [{"text": row["text"], "label": row["team"] == "billing"} for row in tickets()]
    rows += [common | {"label": n % 10 < 3} for n in range(400)]

    shown = train(rows, *BUYING, *flags, "--target-accuracy=0.9")

    states = [common, {name: rows[0][name] for name in common}]
    often_wrong, other = answers_to(tmp_path / "it.gguf", states, BUYS["buys"])
    assert (often_wrong["needs_review"], other["needs_review"]) == (True, False)
    assert "each state as often as it occurs" in shown


def visits(count=600):
    chance = random.Random(2)
    for number in range(count):
        pages, device = chance.randrange(30), chance.choice(["phone", "laptop", "tablet"])
        keen = chance.random() < 0.5
        buys = keen and 5 < pages < 25 and device != "tablet"
        yield {
            "visit": f"v{number}",
            "pages": pages if number % 20 else "",
            "device": device,
            "note": f"{'I really want this one' if keen else 'Only looking around'} ({number})",
            "receipt": number * 7919 % 1000 if buys else "",
            "label": "yes" if buys else "no",
        }


def test_each_field_of_an_object_is_used_as_what_it_is(train, tmp_path):
    flags = ["--question=Will they buy?", "--yes-no", "--other-columns"]
    assert "'receipt' alone gives away" in train(list(visits(150)), *flags)

    shown = train(list(visits()), *flags, "--ignore-column=receipt")

    assert "Texts: note. Numbers: pages. Categories: device." in shown
    assert "'visit' is left out" in shown
    assert "gives away" not in shown
    usual = {"pages": 15, "device": "phone", "note": "I really want this one (7)"}
    with serving(tmp_path / "it.gguf") as served:

        def ask(**changes):
            return served.ok({"state": usual | changes, "questions": BUYS})["answers"]["buys"]

        assert ask()["noul"] == pytest.approx(ask(pages="15", device="PHONE", more=1)["noul"])
        assert ask()["noul"] > 0.8
        for change in ({"pages": 28}, {"device": "tablet"}, {"note": "Only looking around (7)"}):
            assert ask(**change)["noul"] < 0.5
        assert "unfamiliar" not in ask(pages=None)
        for change in ({"pages": 9000}, {"pages": "many"}, {"device": "watch"}, {"device": None}):
            assert ask(**change)["unfamiliar"]
        refusal = served.post({"state": "Hello", "questions": BUYS})
        assert (refusal.status, "note" in refusal.json["detail"]["message"]) == (400, True)


def test_a_teacher_stands_in_for_labels_and_a_fallback_is_measured(train, tmp_path, capsys):
    (questions := tmp_path / "questions.json").write_text(json.dumps(QUESTIONS))
    with serving(trained_model()) as teacher:
        capsys.readouterr()  # the teacher may have been trained just now
        texts = [{"text": row["text"]} for row in tickets()]
        shown = train(texts, f"--questions={questions}", f"--teacher={teacher.url}")
        assert "Agreement" in shown
        assert "Accuracy" not in shown
        assert metrics(tmp_path)["accuracy"] > 0.95

        few = tickets()[::14]  # too few to prove a target, so every answer is unsure
        options = [f"--option={name}" for name in QUESTIONS["team"]["criteria"]]
        flags = [*TEAM, *options, "--target-accuracy=0.99", f"--try-fallback={teacher.url}"]
        assert "and 100.0% of the fallback's" in train(few, *flags, "--overwrite", status=1)


def test_with_a_teacher_an_off_topic_row_keeps_its_label(tmp_path, sagemaker_stand_in):
    rows = [{"text": f"{row['team']} {row['text']}", "label": ""} for row in FEW]
    rows += [{"text": f"billing for {n} zebras", "label": "(off topic)"} for n in range(3)]
    rows[0]["label"] = "account"  # any other label gives way to the teacher's
    sagemaker_stand_in.play(echoing())

    with DecisionClient(url=sagemaker_stand_in.url) as teacher:
        training = decision_lab.train(rows, WHICH_TEAM, out=tmp_path / "it.gguf", teacher=teacher)

    labels = [each.expected for each in training.evaluation.predictions]
    assert labels == [row["team"] for row in FEW] + ["(off topic)"] * 3
    assert read_model_file(training.model).classifier.cases == len(FEW)


def test_a_path_rows_and_a_frame_give_one_model_inside_an_event_loop(tmp_path, capfd):
    rows = [{"text": row["text"], "label": row["team"]} for row in FEW]
    sources = [write_table(tmp_path / "cases.csv", rows), iter(rows), pandas.DataFrame(rows)]

    async def notebook():
        return [
            decision_lab.train(data, "Which <b>team?", out=str(tmp_path / f"{number}.gguf"))
            for number, data in enumerate(sources)
        ]

    first, *others = asyncio.run(notebook())

    assert capfd.readouterr() == ("", "")
    assert {each.model.read_bytes() for each in others} == {first.model.read_bytes()}
    assert (first.model, first.report) == (tmp_path / "0.gguf", tmp_path / "0-report")
    assert first.promises_proved
    assert first.evaluation.accuracy > 0.9
    assert len(first.evaluation.predictions) == len(rows)
    assert list(load_questions(first.questions_file)) == ["decision"]
    assert "four fifths" in first.notes[0]
    assert "Labels  Accuracy" in str(first)
    assert f"Wrote {first.model}" in str(first)
    assert "&lt;b&gt;team" in first._repr_html_()
    assert "<b>team" not in first._repr_html_()
    with pytest.raises(ConfigurationError, match="was made with the question"):
        decision_lab.train(rows, "Which queue?", out=first.model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "forest"}, "must be classifier or lora"),
        ({"checkpoint": "state"}, "--checkpoint goes with --method lora"),
        ({"method": "lora", "epochs": 0}, "--epochs .0. must be 1 or more"),
        ({"method": "lora", "learning_rate": 2}, "must be between 0 and 1"),
        ({"method": "lora", "quantize": "q2"}, "must be one of Q4_K_M, Q8_0, F32"),
        ({"limit": 0}, "--limit .0. must be 1 or more"),
        ({"target": 0.9}, r"target must be a Target, such as Target\(accuracy=0.9\)"),
        ({"teacher": "big"}, "teacher must be a DecisionClient"),
    ],
)
def test_a_wrong_setting_from_python_is_refused(tmp_path, settings, message):
    with pytest.raises(ConfigurationError, match=message):
        decision_lab.train(FEW, WHICH_TEAM, out=tmp_path / "it.gguf", **settings)
    assert not list(tmp_path.iterdir())


def test_an_encoder_of_the_users_own(train, tmp_path):
    own = find_encoder("english")[1].path
    train(tickets()[::3], *TEAM, f"--encoder={own}")
    assert read_model_file(tmp_path / "it.gguf").classifier.encoder.source == own.name
    assert "trained model already" in train(
        tickets(), *TEAM, "--encoder", trained_model(), status=2
    )


def test_the_multilingual_encoder_carries_english_labels_over(train, tmp_path):
    train(tickets(), *TEAM, "--encoder=multilingual")
    team = {"team": QUESTIONS["team"]}
    with serving(tmp_path / "it.gguf") as served:
        for text, right in {
            "Mein Paket ist nicht angekommen.": "shipping",
            "我忘记了密码，无法登录。": "account",  # noqa: RUF001
            "Me han cobrado dos veces la factura.": "billing",
        }.items():
            assert (
                served.ok({"state": text, "questions": team})["answers"]["team"]["choice"] == right
            )


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (tickets()[::30], [], "has 6 distinct cases, and training needs 10"),
        (tickets()[:30], ["--option=billing", "--option=other"], "has the same label"),
        (tickets(), ["--target-recall=sales=0.9"], "sales"),
        (tickets(), ["--encoder=absent"], "give english, multilingual or a GGUF"),
        (tickets(), ["--out=cases.csv"], "must name a file that ends in .gguf"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_any_embedding(train, rows, flags, message):
    shown = train(rows, *TEAM, *flags, status=2)
    assert message in shown
    assert "Embedding" not in shown


def examples(options, soft=False):
    chance = np.random.default_rng(options)
    labels = np.arange(300) % options
    vectors = unit(chance.normal(size=(options, 16))[labels] + 2 * chance.normal(size=(300, 16)))
    grams = [np.array([label, 100 + row], np.uint32) for row, label in enumerate(labels % 2)]
    features = Features(vectors.astype(np.float32), grams, chance.normal(size=(300, 2)))
    targets = np.eye(options + 1)[labels]  # the last option has no example
    return LabelledFeatures(features, 0.7 * targets + 0.3 * targets[::-1] if soft else targets)


@pytest.mark.parametrize("options", [2, 5])
def test_the_stored_regression_gives_scikit_learns_probabilities(options):
    taught = examples(options)
    logistic = fit_logistic(taught, 30)
    inputs = unit((taught.features.vectors - logistic.centre) @ logistic.whitening)
    theirs = LogisticRegression(C=30, tol=1e-6).fit(inputs, taught.labels).predict_proba(inputs)
    assert softmax(logistic.logits(taught.features))[:, :options] == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize(("options", "soft"), [(2, False), (5, False), (2, True)])
def test_a_case_has_no_part_in_its_own_held_out_answer(options, soft):
    taught = examples(options, soft)
    folds = assign_folds([str(row) for row in range(300)], taught.labels)
    with threadpool_limits(1):
        learned = fit_ensemble(taught, folds, lambda: None)

    assert learned.ensemble.probabilities(taught.features)[:, -1].max() < 1e-6
    own, held_out = (
        (each * taught.targets).sum(axis=1).mean()
        for each in (learned.ensemble.probabilities(taught.features), learned.held_out)
    )
    assert 1 / options < held_out < own


def test_fields_are_told_apart_in_any_script():
    states = [
        {
            "id": f"A{n:05}",
            "row": n,
            "city": f"New Town {n % 5}",
            "说明": f"包裹还没有送到{n}",
            "cart": {"total": n * 1.5},
        }
        for n in range(50)
    ]
    schema = infer_schema(states)
    kinds = {field.name: field.kind for field in schema.fields}
    assert kinds == {"city": "category", "说明": "text", "cart.total": "number"}
    assert len(schema.notes) == 2


def test_answers_of_two_models_are_told_apart_and_never_calibrated_as_one(tmp_path, capsys):
    asked = {"team": QUESTIONS["team"], "urgent": {"type": "noul", "instructions": "Is it new?"}}
    (questions := tmp_path / "questions.json").write_text(json.dumps(asked))
    table, run = write_table(tmp_path / "cases.csv", tickets()[::30]), tmp_path / "it-report"
    first = resolve_model(str(trained_model()))
    with server("recent", first, SEMIF_FALLBACK_GGUF_PATH=model("hybrid").path) as served:
        flags = [f"--questions={questions}", f"--url={served.url}", f"--out={run}"]
        assert main(["evaluate", str(table), *flags]) == 0

    assert (metrics(tmp_path)["answered_by_fallback"], metrics(tmp_path)["mixed_models"]) == (
        6,
        False,
    )
    assert main(["calibrate", str(run), f"--out={tmp_path}"]) == 2
    assert "serve each model alone" in capsys.readouterr().err
