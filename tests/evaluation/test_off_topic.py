"""Cases that no option fits: how they are labelled, scored and counted in a promise."""

import json
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from decision_cli.main import main
from decision_core.calibration import Calibration
from decision_lab.calibration.api import fit_calibration
from decision_lab.calibration.rules import fit_each, held_out_figures
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.errors import BadInputError
from decision_lab.evaluation.metrics import measure
from decision_lab.evaluation.predictions import read_run
from decision_lab.training.fallback import compare_with_fallback
from tests.evaluation.calibrating import run_calibrate
from tests.evaluation.reading import reader
from tests.evaluation.support import answered, overconfident, prediction, saved, stored

RIGHT = answered({("a", "a"): 200, ("b", "b"): 200})
COUNTED = "It counts off-topic requests at the share that they have in those cases."
UNCOUNTED = "It does not cover off-topic requests. To count them, label those in your sample as"


def off_topic(count, top=0.8, first_number=1000, **fields):
    numbers = range(first_number, first_number + count)
    return [
        replace(prediction([top, 1 - top], 0, n, **fields), expected=OFF_TOPIC) for n in numbers
    ]


@pytest.mark.parametrize(
    ("labels", "flags", "options", "expected"),
    [
        ("a|b|(Off Topic)", "", ["a", "b"], ["a", "b", OFF_TOPIC]),
        ("a|b|oos", "--map-label 'oos=(off topic)'", ["a", "b"], ["a", "b", OFF_TOPIC]),
        ("a|(OFF TOPIC)", "--option a --option b", ["a", "b"], ["a", OFF_TOPIC]),
        ("yes|(off topic)", "--yes-no", ["true", "false"], ["true", OFF_TOPIC]),
        ("1|2|(off topic)", "--level low --level high", ["0", "1"], ["0", "1", OFF_TOPIC]),
        (
            "1|2|0",
            "--level low --level high --map-label '0=(off topic)'",
            ["0", "1"],
            ["0", "1", OFF_TOPIC],
        ),
    ],
)
def test_a_table_labels_it_without_gaining_an_option(tmp_path, labels, flags, options, expected):
    table = "text,label\n" + "".join(f"some text,{label}\n" for label in labels.split("|"))
    found = [case.labels[0] for case in reader(tmp_path)(table, flags=flags)]
    assert [label.expected for label in found] == expected
    assert (list(found[-1].options), found[-1].off_topic) == (options, True)


@pytest.mark.parametrize("name", [OFF_TOPIC, "(Off Topic)"])
def test_an_option_of_that_name_stays_an_option(tmp_path, name):
    [case] = reader(tmp_path)("text,label\nx,(off topic)\n", flags=f"--option a --option '{name}'")
    assert (case.labels[0].expected, case.labels[0].off_topic) == (name, False)


def test_off_topic_labels_alone_give_no_options(tmp_path):
    with pytest.raises(BadInputError, match=r"this has 0.*name each with --option"):
        reader(tmp_path)("text,label\nx,(off topic)\n")


def test_json_cases_expect_it(tmp_path):
    records = [
        {"question": "Which?", "options": [{"id": "a"}, {"id": "b"}], "expected": "(Off topic)"},
        {"questions": {"angry": {"type": "noul"}}, "expected": {"angry": OFF_TOPIC}},
    ]
    lines = "".join(json.dumps(record | {"state": "x"}) + "\n" for record in records)
    assert [case.labels[0].off_topic for case in reader(tmp_path)(lines, "a.jsonl")] == [True] * 2


def test_a_run_stores_the_label_and_the_flag_and_keeps_them_when_resumed(tmp_path, endpoint):
    async def respond(request):
        body = await request.json()
        flags = {"unfamiliar": True, "needs_review": True} if body["state"] == "odd" else {}
        answer = {"probabilities": {"a": 0.9, "b": 0.1}, **flags}
        return web.json_response({"answers": dict.fromkeys(body["questions"], answer)})

    endpoint.play(respond)
    (file := tmp_path / "cases.csv").write_text("text,label\none,a\ntwo,b\nodd,(off topic)\n")
    asked = ["--url", endpoint.url, "--question", "Which?", "--out", str(tmp_path / "run")]
    for _ in range(2):
        assert main(["evaluate", str(file), *asked, "--min-recall=0", "--min-accuracy=0.5"]) == 0
        assert [line["version"] for line in stored(tmp_path / "run")[0]] == [3, 3, 3]
        last = read_run(tmp_path / "run")[-1]
        assert (last.off_topic, last.unfamiliar, last.is_mistake) == (True, True, False)


def test_only_the_automated_answers_count_them():
    own = answered({("a", "a"): 40, ("b", "b"): 32, ("b", "a"): 8})
    passed, failed = off_topic(5), [replace(off_topic(1, 0.8, 3000)[0], probabilities=None)]
    flagged = off_topic(15, 0.99, 2000, needs_review=True, unfamiliar=True)

    plain, mixed = measure(own, {}), measure([*passed, *flagged, *failed, *own], {})

    for name in ("count", "accuracy", "ece", "brier", "questions", "reliability", "failed"):
        assert mixed[name] == plain[name]
    assert plain["off_topic"] is None
    assert [mixed["off_topic"][n] for n in ("count", "failed", "unflagged_share")] == [21, 1, 0.25]
    assert mixed["review"] == {"automated_share": 85 / 101, "automated_accuracy": 72 / 85}
    assert mixed["coverage"] == [{"threshold": 0.8, "coverage": 85 / 101, "accuracy": 72 / 85}]


@pytest.mark.parametrize("own", [RIGHT, []], ids=["mixed", "only off topic"])
def test_reports_and_comparisons_show_the_share_that_passed(tmp_path, capsys, own):
    flagged = off_topic(6, first_number=2000, needs_review=True, family="chat")
    first = saved(tmp_path / "first", [*own, *off_topic(2), *flagged])
    second = saved(tmp_path / "second", [*own, *off_topic(2, needs_review=True), *flagged])

    assert main(["report", first, "--sheet", str(sheet := tmp_path / "mistakes.csv")]) == 0
    for shown in (capsys.readouterr().out, (tmp_path / "first" / "report.html").read_text()):
        assert "25.0% of them passed unflagged" in shown
    assert sheet.read_text().count(OFF_TOPIC) == 2

    assert main(["compare", first, second, "--out", str(tmp_path), "--fail-if-worse"]) == 0
    assert "Off topic, unflagged 25.0% 0.0%" in " ".join(capsys.readouterr().out.split())
    assert "Right only in second: 2." in (tmp_path / "comparison.html").read_text()


def test_off_topic_cases_alone_meet_no_limit_and_calibrate_nothing(tmp_path, endpoint, capsys):
    (file := tmp_path / "cases.csv").write_text("text,label\na one,(off topic)\n")
    command = ["evaluate", str(file), "--url", endpoint.url, "--out", str(tmp_path / "run")]
    command += ["--question", "Which?", "--option=a", "--option=b"]
    assert main(command) == 0
    assert main([*command, "--min-accuracy=0.5", "--max-ece=0.5"]) == 1
    assert "every case is off topic, so no limit can be met" in capsys.readouterr().err
    assert main([*command, f"--min-recall={OFF_TOPIC}=0.5"]) == 2
    assert "which is not an option" in capsys.readouterr().err
    with pytest.raises(BadInputError, match="every case is off topic"):
        fit_calibration(off_topic(30))


@pytest.mark.parametrize("method", [None, "temperature", "platt", "isotonic", "bias"])
def test_the_method_is_fitted_without_them(method):
    own = overconfident(200, options=2)
    plain, mixed = (
        fit_calibration(run, None, method).fits for run in (own, own + off_topic(50, 0.99))
    )
    assert mixed[0].rule == plain[0].rule
    assert held_out_figures(mixed)["count"] == 200


@pytest.mark.parametrize(
    "target",
    [Target(accuracy=0.9), Target(precision={"a": 0.9})],
    ids=["accuracy", "precision"],
)
def test_they_are_wrong_answers_unless_they_are_unfamiliar(target):
    [passing] = fit_each(RIGHT + off_topic(100), target, "none")
    [flagged] = fit_each(RIGHT + off_topic(100, unfamiliar=True), target, "none")
    assert passing.proofs[0].threshold is None
    assert flagged.proofs[0].threshold is not None
    assert flagged.automated_share == pytest.approx(0.8, abs=0.04)
    assert flagged.review_share(flagged.proofs[0]) == pytest.approx(0.2, abs=0.04)


def test_right_answers_that_are_unfamiliar_prove_no_accuracy():
    unfamiliar = [replace(each, unfamiliar=True) for each in RIGHT]
    [fit] = fit_each(unfamiliar, Target(accuracy=0.9), "none")
    assert fit.proofs[0].threshold is None


def test_an_unfamiliar_case_counts_as_reviewed_for_recall():
    missed = [prediction([0.99, 0.01], 1, n, unfamiliar=True) for n in range(1000, 1100)]
    [fit] = fit_each(RIGHT + missed, Target(recall={"b": 0.9}), "none")
    assert fit.rule.recall_thresholds[1] == pytest.approx(0.8, abs=1e-4)


def test_a_fallback_is_tried_on_the_on_topic_cases():
    unsure, flagged = answered({("b", "a"): 10}, needs_review=True), off_topic(5, needs_review=True)
    cases = [SimpleNamespace(id=each.id, state=each.state) for each in unsure + flagged]
    answer = {"decision": SimpleNamespace(probabilities={"a": 0.1, "b": 0.9})}
    fallback = SimpleNamespace(label=lambda states: nullcontext(lambda state: answer))

    assert compare_with_fallback(unsure + flagged, cases, fallback).startswith(
        "Of 10 unsure answers, 0.0% were right, and 100.0% of the fallback's. "
        "That leaves out 5 flagged off-topic cases"
    )
    assert "Only off-topic cases were unsure" in compare_with_fallback(flagged, cases, fallback)


def test_a_test_part_with_no_on_topic_case_has_no_figures(tmp_path, capsys):
    other = off_topic(30, question_hash="1" * 16)
    status, content, _ = run_calibrate(tmp_path, capsys, RIGHT + other, "--target-accuracy=0.9")
    assert (status, content["rules"][1]["held_out"]["accuracy"]) == (0, None)


@pytest.mark.parametrize(("count", "sentence"), [(0, UNCOUNTED), (100, COUNTED)])
def test_a_promise_says_whether_it_counts_them(tmp_path, capsys, count, sentence):
    cases = RIGHT + off_topic(count, 0.6)
    status, content, shown = run_calibrate(tmp_path, capsys, cases, "--target-accuracy=0.9")
    assert (status, content["rules"][0]["off_topic_share"]) == (0, count / (400 + count))
    assert sentence in shown
    assert ("Off topic: 20.0% of cases" in shown) == bool(count)

    # Later traffic has more of them, and surer ones.
    name = Calibration.read(file := tmp_path / "calibration.json").short_hash()
    later = [replace(each, calibration_hash=name) for each in RIGHT + off_topic(100)]
    assert main(["report", saved(tmp_path / "later", later), "--promise", str(file)]) == 0
    page = (tmp_path / "later" / "report.html").read_text()
    assert sentence in page
    assert "The promise did not hold" in page
    assert "400 of 500" in page
