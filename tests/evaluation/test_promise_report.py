"""The report's promise, its sheet of mistakes, and its fit on a phone."""

import csv
import json
import random
from dataclasses import replace

import pytest
from openpyxl import load_workbook

from decision_cli.main import main
from decision_core.calibration import Calibration
from decision_core.long_values import pack
from decision_lab.local.models import resolve_model
from tests.evaluation.support import answered, overconfident, saved
from tests.evaluation.test_report import MARKUP, private_run
from tests.support.browser import running_browser
from tests.support.servers import server
from tests.support.trained_models import QUESTIONS, tickets, trained_model, write_table

PHONE = {"width": 390, "height": 800}
LEAD = "main > :is(section, dl) >> nth=0"


@pytest.fixture(scope="module")
def browser():
    with running_browser() as running:
        yield running


def lead(browser, folder):
    browser.open((folder / "report.html").as_uri())
    return browser.texts(LEAD)[0]


def test_the_promise_leads_the_report_and_says_whether_it_held(browser, tmp_path, capsys):
    (questions := tmp_path / "q.json").write_text(json.dumps({"team": QUESTIONS["team"]}))
    file, rows, chance = tmp_path / "calibration.json", tickets(), random.Random(0)

    def evaluate(url, name, rows, *flags):
        table = str(write_table(tmp_path / f"{name}.csv", rows))
        place = [f"--url={url}", f"--questions={questions}", f"--out={tmp_path / name}"]
        return main(["evaluate", table, *place, *flags])

    weights = resolve_model(str(trained_model()))
    with server("recent", weights) as plain:
        assert evaluate(plain.url, "first", rows) == 0
    targets = ["--target-accuracy=0.8", "--target-recall=billing=0.7"]
    assert main(["calibrate", str(tmp_path / "first"), f"--out={file}", *targets]) == 0
    assert main(["report", str(tmp_path / "first"), f"--promise={file}"]) == 2
    assert "backs none of this run's answers" in capsys.readouterr().err

    calibration = Calibration.read(file)
    drifted = [row | {"team": chance.choice(["billing", "shipping"])} for row in rows]
    settings = pack("SEMIF_CALIBRATION", calibration.to_json())
    with server("recent", weights, **settings) as promised:
        assert evaluate(promised.url, "same", rows, f"--promise={file}") == 0
        assert evaluate(promised.url, "same", rows) == 0
        assert evaluate(promised.url, "drifted", drifted) == 0

    text = lead(browser, tmp_path / "same")
    assert text.startswith("The promises held")
    assert "at least 80% of the automated answers are right" in text
    assert f"The threshold is {calibration.rules[0].threshold:.6g}." in text
    assert "at least 70% of the cases that are “billing” get that answer or a review" in text

    assert lead(browser, tmp_path / "drifted").startswith("No promise is on record")
    capsys.readouterr()
    assert main(["report", str(tmp_path / "drifted"), f"--promise={file}", "--hide-cases"]) == 0
    assert "Did not hold." in capsys.readouterr().out
    assert main(["report", str(tmp_path / "drifted")]) == 0
    assert lead(browser, tmp_path / "drifted").startswith("A promise did not hold")


@pytest.mark.parametrize(
    ("share", "status", "title"),
    [(80, 0, "The promise held"), (99.9, 1, "The promise could not be proved")],
)
def test_a_trained_models_promise_leads_its_reports(browser, tmp_path, share, status, title):
    table, model = str(write_table(tmp_path / "cases.csv", tickets())), tmp_path / "team.gguf"
    flags = [table, "--question=Which team?", "--label-column=team"]
    assert main(["train", *flags, f"--out={model}", f"--target-accuracy={share}%"]) == status
    with server("recent", resolve_model(str(model))) as served:
        place = [f"--url={served.url}", f"--out={tmp_path / 'run'}"]
        assert main(["evaluate", *flags, *place, f"--promise={model}"]) == 0
    for folder in ("team-report", "run"):
        text = lead(browser, tmp_path / folder)
        assert text.startswith(title)
        assert f"at least {share}% of the automated answers are right" in text
        assert ("every answer needs review" if status else "The threshold is") in text


def test_a_run_that_automates_nothing_says_why(browser, tmp_path):
    assert main(["report", saved(tmp_path, overconfident(30, needs_review=True))]) == 0
    assert "Every answer needs review" in lead(browser, tmp_path)
    assert browser.texts(".figures div:has-text('Automated') small") == [
        "every answer needs review"
    ]


@pytest.mark.parametrize(
    "content",
    ["{}", "[1]", '{"format": "decision-calibration", "version": 1, "rules": [1]}', None],
)
def test_a_file_that_holds_no_promise_is_refused(tmp_path, capsys, content):
    if content:
        (tmp_path / "other.json").write_text(content)
    folder = saved(tmp_path / "run", overconfident(5))
    assert main(["report", folder, f"--promise={tmp_path / 'other.json'}"]) == 2
    assert "other.json" in capsys.readouterr().err


def mistaken_run(folder):
    texts = ["=1+1", MARKUP, "007"]
    made = [
        replace(p, state=texts[p.row % 3], needs_review=p.row % 4 == 0) for p in overconfident(300)
    ]
    wrong = sorted((p for p in made if not p.correct), key=lambda p: -p.confidence)
    assert len(wrong) > 25
    return saved(folder, made), wrong


def test_every_mistake_can_be_had_as_a_sheet_and_the_page_marks_the_flagged(browser, tmp_path):
    (folder, wrong), sheet = mistaken_run(tmp_path), tmp_path / "mistakes.xlsx"
    assert main(["report", folder, f"--sheet={sheet}"]) == 0
    header, *rows = load_workbook(sheet).active.iter_rows()
    names = ["file", "row", "text", "question", "label", "answer", "probability", "needs_review"]
    assert [cell.value for cell in header] == names
    assert [[cell.value for cell in row] for row in rows] == [
        [
            *(p.file, p.row, p.state, "Which?", p.expected, p.predicted),
            *(round(p.confidence, 4), p.needs_review),
        ]
        for p in wrong
    ]
    assert {row[2].data_type for row in rows} == {"s"}
    assert sheet.stat().st_mode & 0o777 == 0o600

    browser.open((tmp_path / "report.html").as_uri())
    worst = "section:has(h2:text('Worst mistakes'))"
    marks = browser.texts(f"{worst} td:last-child")
    assert marks == ["needs review" if p.needs_review else "automated" for p in wrong[:25]]
    assert len(set(marks)) == 2
    assert "--sheet" in browser.texts(f"{worst} .note")[0]


def test_a_sheet_is_never_replaced_unasked_and_holds_no_formula(tmp_path, capsys):
    (folder, _), sheet = mistaken_run(tmp_path), tmp_path / "mistakes.csv"
    command = ["report", folder, f"--sheet={sheet}"]
    assert main(command) == 0
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        assert {row["text"] for row in csv.DictReader(file)} == {"'=1+1", MARKUP, "'007"}
    sheet.write_text("my corrections")
    assert main(command) == 2
    assert "choose another --sheet, or add --overwrite" in capsys.readouterr().err
    assert sheet.read_text() == "my corrections"
    assert main([*command, "--overwrite"]) == 0
    assert "probability" in sheet.read_text()
    assert main(["report", folder, f"--sheet={tmp_path / 'predictions.jsonl'}", "--overwrite"]) == 2


def test_a_folder_that_hides_its_cases_has_none_in_its_sheet(tmp_path):
    folder, sheet = private_run(tmp_path / "run", 1), tmp_path / "mistakes.csv"
    assert main(["report", folder, f"--sheet={sheet}"]) == 0
    shown = sheet.read_text()
    assert "Did secret pay?" in shown
    assert main(["report", folder, "--hide-cases"]) == 0
    assert main(["report", folder, f"--sheet={sheet}", "--overwrite"]) == 0
    assert "secret" not in sheet.read_text()
    assert sheet.read_text().count("\n") == shown.count("\n")


@pytest.mark.parametrize("page", ["report.html", "comparison.html"])
def test_no_table_overflows_a_phone(browser, tmp_path, page):
    names = [f"card_payment_wrong_exchange_rate_{number}" for number in range(5)]
    counts = {(label, answer): 3 for label in names for answer in names} | {(names[0], None): 2}
    first = [
        replace(p, file=f"export-of-the-tickets-{p.row % 2}.csv", family="ab"[p.row % 2])
        for p in answered(counts, needs_review=True, state="w" * 300, error_code="body_too_large")
    ]
    second = [replace(p, probabilities=[0.6, 0.1, 0.1, 0.1, 0.1]) for p in first]
    runs = saved(tmp_path, first), saved(tmp_path / "the-candidate-of-last-week", second)
    command = ["report", runs[0]] if page == "report.html" else ["compare", *runs, "--out", runs[0]]
    assert main(command) == 0
    browser.open((tmp_path / page).as_uri(), viewport=PHONE)
    overflowing = """[document.documentElement, ...document.querySelectorAll(".scroll")]
        .filter((box) => box.scrollWidth > box.clientWidth)
        .map((box) => box.innerText.slice(0, 60))"""
    assert browser.on("table", "count") > 1
    assert browser.page("evaluate", overflowing) == []
