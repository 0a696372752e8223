import json
import random
import re
import zipfile
from collections import Counter

import pytest
from openpyxl import load_workbook

from decision_lab.calibration.api import captured_answers
from decision_lab.calibration.rules import fit_each
from decision_lab.calibration.targets import Target
from decision_lab.errors import BadInputError
from tests.captures.support import TEAM, TEAMS, fill, reply, request, rows_of, save_csv
from tests.evaluation.reading import cases_in
from tests.evaluation.support import overconfident, stored

BILLING, SHIPPING = map(reply, TEAMS)
UNSURE = reply("billing", 0.6, review=True)
AWKWARD = [
    *("=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " \n=1", "＝1", "'quoted", '"a", b', "#N/A"),  # noqa: RUF001
    *("007", "12", "1-2", "1e5", "true", "May 3", "", " ", "\u200b", "_x0041_", "<b>&amp;"),
    *("nul\0 bell\a \x1b[2J \x85", "a\r\nb\r\n", "mixed\r\nends\nand\r", "  padded \n"),
    *("\ufeffmark\n\ufeffagain", "\ud800 \uffff", "日本語 🙂", "Order 12\nis late"),
    *({"subject": "=1", "pages": 12}, ["a", {"b": None}], '{"looks": "like JSON"}'),
]


@pytest.fixture
def export(captured, decisions, tmp_path):
    def run(*flags, name="review.csv"):
        ran = decisions("captures", "export", captured, "--out", tmp_path / name, *flags)
        assert ran.status == 0, ran.err
        return tmp_path / name

    return run


def test_the_random_rows_do_not_depend_on_what_is_hard(captured, export):
    for number in range(400):
        own = UNSURE if number % 4 == 0 else BILLING
        captured.add(request(f"case {number}"), own, SHIPPING if number % 10 == 0 else BILLING)

    def texts(rows, reason):
        return {int(row["text"].split()[1]) for row in rows if row["picked"] == reason}

    rows = rows_of(export("--random=100", "--flagged=20"))
    drawn = texts(rows, "random")

    assert drawn == texts(rows_of(export("--random=100", "--flagged=0", name="b.csv")), "random")
    assert drawn > texts(rows_of(export("--random=10%", name="c.csv")), "random")
    assert len(drawn) == 100
    assert 15 <= sum(number % 4 == 0 for number in drawn) <= 35
    assert texts(rows, "disputed") == set(range(0, 400, 10)) - drawn
    assert len(flagged := texts(rows, "flagged")) == 20
    assert flagged <= set(range(0, 400, 4)) - drawn


def test_a_hard_case_is_shown_once_and_a_random_one_as_often_as_it_came(captured, export):
    for _ in range(10):
        captured.add(request("again"), UNSURE)

    assert [row["picked"] for row in rows_of(export("--random=0"))] == ["flagged"]
    assert [row["picked"] for row in rows_of(export("--random=3", name="b.csv"))] == ["random"] * 3


def test_the_answers_are_shown_only_on_request(captured, export):
    captured.add(request("late"), BILLING, SHIPPING)

    [plain], [shown] = rows_of(export()), rows_of(export("--show-answers", name="b.csv"))

    del plain["case_details"]
    assert list(plain.values()) == [
        *("late", "Which team?", "billing | shipping", "", "random", "2026-03-01T12:00:01Z")
    ]
    assert (shown["label"], shown["production"], shown["candidate"]) == ("", *TEAMS)


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx"])
def test_text_stays_text_and_comes_back_unchanged(captured, export, name):
    question = {"type": "choice", "instructions": "=A1", "criteria": {"=B1": None, "ok": None}}
    for state in AWKWARD:
        answers = {"team": {"probabilities": {"=B1": 1, "ok": 0}}}
        captured.add(request(state, question), {"answers": answers})

    path = export("--show-answers", name=name)

    cells = [cell for row in rows_of(path) for cell in row.values() if cell]
    assert not [
        c for c in cells if re.match(r"\s*[=+\-@\uff1d]", c) or re.search(r"[\0-\b\x1b]|_x0", c)
    ]
    assert {"Order 12\nis late", "a\nb", "padded", "日本語 🙂"} <= set(cells)
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            assert not any(b"<f>" in book.read(part) for part in book.namelist())
        [menu] = (book := load_workbook(path))["review"].data_validations.dataValidation
        assert (menu.formula1, str(menu.sqref)) == ("options!$A$1:$C$1", f"D2:D{len(AWKWARD) + 1}")
        assert list(book["options"].values) == [("=B1", "ok", "(off topic)")]
    found = cases_in(fill(path, lambda row: row["production"]))
    assert {case.labels[0].expected for case in found.cases} == {"=B1"}
    sent = [json.dumps(request(state, question)) for state in AWKWARD]
    assert sorted(json.dumps(case.request) for case in found.cases) == sorted(sent)
    assert found.notes == []


def test_a_row_can_be_labelled_as_off_topic_and_keeps_its_flags(captured, export):
    odd = {"answers": {"team": UNSURE["answers"]["team"] | {"unfamiliar": True}}}
    captured.add(request("what a day"), UNSURE | odd)

    path = fill(export(), lambda _: "(Off topic)")

    assert cases_in(path).cases[0].labels[0].off_topic
    [answer] = captured_answers(str(path))
    assert (answer.off_topic, answer.unfamiliar) == (True, True)


def test_what_a_sheet_cannot_show_is_counted(captured, decisions, export, tmp_path):
    captured.add(request("🙂" * 17_000), BILLING)
    captured.add(request("see") | {"images": ["data:image/png;base64,AAAA"]}, BILLING)
    captured.add(request("short"), BILLING)

    ran = decisions("captures", "export", captured, "--out", tmp_path / "a.xlsx")

    assert "with images: 1." in ran.err
    assert "too long for a cell of xlsx (a .csv holds them): 1." in ran.err
    assert (len(rows_of(tmp_path / "a.xlsx")), len(rows_of(export()))) == (1, 2)


def test_a_sheet_is_never_overwritten(captured, decisions, export):
    captured.add(request("x"), BILLING)
    filled = fill(path := export(), lambda _: "billing").read_bytes()

    ran = decisions("captures", "export", captured, "--out", path)

    assert (ran.status, "may hold labels" in ran.err, path.read_bytes()) == (2, True, filled)


def test_labels_are_read_as_people_type_them(captured, export):
    questions = {
        "team": TEAM,
        "angry": {"type": "noul", "instructions": "Angry?"},
        "urgency": {"type": "score", "instructions": "Urgent?", "criteria": ["low", "high"]},
        "bare": {"type": "score", "instructions": "Bare?", "criteria": [None, None]},
    }
    levels = {"probabilities": {"0": 1, "1": 0}}
    answers = BILLING["answers"] | {"angry": {"noul": 0.1}, "urgency": levels, "bare": levels}
    captured.add({"state": "x", "questions": questions}, {"answers": answers})
    typed = {"Which team?": " Parcels", "Angry?": "Y", "Urgent?": "HIGH ", "Bare?": "level 1"}

    found = cases_in(fill(export(), lambda r: typed[r["question"]]), "--map-label=parcels=shipping")

    expected = {case.labels[0].key: case.labels[0].expected for case in found.cases}
    assert expected == {"team": "shipping", "angry": "true", "urgency": "1", "bare": "1"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": "sales"}, "row 2: the label 'sales' is none of the options"),
        ({"label": ""}, "has a label; fill in the column 'label'"),
        ({"picked": ""}, "row 2: 'picked' must be one of"),
        ({"text": ""}, "row 2: its text is missing"),
        ({"case_details": ""}, "row 2: its 'case_details' is not as it was exported .it is empty"),
        ({"case_details": "[1]"}, "row 2: its 'case_details' is not as it was exported"),
        ({"case_details": '{"version": 1}'}, '"answer" is missing'),
        ({"case_details": '{"version": 2}'}, "upgrade the library"),
    ],
)
def test_a_damaged_row_is_named(captured, export, change, cause):
    captured.add(request("x"), BILLING)
    [row] = rows_of(path := export())

    with pytest.raises(BadInputError, match=cause):
        cases_in(save_csv(path, [row | {"label": "billing"} | change]))


def test_an_edited_text_is_used_and_noted(captured, export):
    captured.add(request("I am Jo Bloggs"), BILLING)
    [row] = rows_of(path := export())

    found = cases_in(save_csv(path, [row | {"label": "billing", "text": "I am NAME"}]))

    assert found.cases[0].state == "I am NAME"
    assert "not as it was captured: 1" in found.notes[0]


def test_a_sheet_keeps_its_marks_beside_an_ordinary_table(captured, export, tmp_path):
    captured.add(request("hard"), UNSURE)
    sheet = fill(export("--random=0"), lambda _: "billing")
    history = save_csv(tmp_path / "old.csv", [{"body": team, "label": team} for team in TEAMS])
    flags = ("--question=Which team?", "--text-column=body")

    found = cases_in(history, sheet, *flags)

    marks = [(case.state, case.picked) for case in found.cases]
    assert marks == [("billing", None), ("shipping", None), ("hard", "flagged")]
    with pytest.raises(BadInputError, match="holds its own questions; leave out --question"):
        cases_in(sheet, "--question=Which team?")


def test_a_sheet_without_its_details_still_marks_the_hard_rows(captured, export):
    captured.add(request("hard"), UNSURE)
    [row] = rows_of(path := fill(export("--random=0"), lambda _: "billing"))
    del row["case_details"]

    found = cases_in(save_csv(path, [row]), "--question=Which?", "--option=billing", "--option=b")

    assert [case.picked for case in found.cases] == ["flagged"]


def test_only_random_rows_make_the_figures(captured, decisions, endpoint, export, tmp_path):
    for number in range(60):
        captured.add(request(f"billing {number}"), UNSURE)
    left = {"random": iter(["billing"] * 18), "flagged": iter(["shipping"] * 30 + ["billing"] * 6)}
    sheet = fill(export("--random=20", name="a.xlsx"), lambda r: next(left[r["picked"]], None))
    run = tmp_path / "run"

    ran = decisions("evaluate", sheet, "--url", endpoint.url, "--out", run, "--min-recall=1")

    lines, metrics = stored(run)
    assert (ran.status, metrics["count"], metrics["accuracy"]) == (0, 18, 1)
    assert metrics["picked"] == {"flagged": {"count": 36, "accuracy": 1 / 6}}
    assert "Left out for having no label: 6." in ran.out
    assert "2 of 20 random rows have no label" in ran.out
    assert "not being a random sample: 36 flagged (16.7% right)" in ran.out
    kinds = Counter((line["version"], line.get("picked")) for line in lines)
    assert kinds == {(3, None): 18, (3, "flagged"): 36}
    assert decisions("report", run).out == ran.out
    assert "Decisions in both runs: 18." in decisions("compare", run, run).out


def test_hard_rows_alone_prove_nothing(captured, decisions, endpoint, export, tmp_path):
    captured.add(request("billing"), UNSURE)
    sheet, run = fill(export("--random=0"), lambda _: "billing"), tmp_path / "run"

    ran = decisions("evaluate", sheet, "--url", endpoint.url, "--out", run, "--min-accuracy=0.5")

    assert (ran.status, "do not describe your traffic" in ran.out) == (1, True)
    for source in (run, sheet):
        refused = decisions("calibrate", source, "--out", tmp_path / "c.json")
        assert (refused.status, "needs cases drawn at random" in refused.err) == (2, True)


def test_a_threshold_is_the_same_with_and_without_hard_rows(captured, decisions, export, tmp_path):
    chance = random.Random(0)
    for number in range(700):
        sureness = chance.uniform(0.5, 1)
        answer, other = chance.sample(TEAMS, 2)
        truth = answer if chance.random() < sureness**0.6 else other
        captured.add(request(f"{truth} {number}"), reply(answer, sureness), reply(truth))

    def calibrated(name, *flags):
        sheet = fill(export(*flags, name=f"{name}.csv"), lambda row: row["text"].split()[0])
        ran = decisions("calibrate", sheet, "--target-accuracy=0.9", "--out", tmp_path / name)
        assert ran.status == 0, ran.err
        return json.loads((tmp_path / name).read_text())

    mixed, fair = calibrated("mixed"), calibrated("fair", "--disputed=0")

    assert mixed["rules"] == fair["rules"]
    assert (mixed["rules"][0]["answers"], 0.5 < mixed["rules"][0]["threshold"] < 1) == (500, True)
    assert "left out for being flagged or disputed" in mixed["warnings"][0]


def test_a_trained_models_promise_rests_on_random_cases_only():
    fair, hard = overconfident(300), overconfident(300, seed=1, picked="flagged")
    target = Target(accuracy=0.7, confidence=0.95)

    assert fit_each([*hard, *fair], target)[0].rule == fit_each(fair, target)[0].rule
    assert not fit_each(hard)[0].rule.has_threshold
    with pytest.raises(BadInputError, match="needs cases drawn at random"):
        fit_each(hard, target)
