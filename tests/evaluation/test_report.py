"""The pages, as a real browser builds them."""

import html
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from decision_cli.main import main
from decision_lab.evaluation.results import write_run
from tests.evaluation.support import answered, overconfident, prediction, saved, stored

MARKUP = '</pre></title>"><script>document.body.remove()</script><img src=x> &amp;'
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.elements, self.texts = [], []
        browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
        assert browser, "install Chromium, and put it on PATH"
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        profile = f"--user-data-dir={file.with_suffix('.profile')}"
        command = [browser, *FLAGS.split(), *as_root, profile, file.as_uri()]
        self.feed(
            subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
        )

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, name):
        return sum(tag == name for tag, _ in self.elements)

    def assert_inert(self):
        assert self.count("script") == self.count("img") == 0
        links = [value for _, attrs in self.elements for value in map(attrs.get, ("src", "href"))]
        assert set(links) == {None, "data:,"}


def test_the_report_shows_every_part_and_keeps_text_as_text(tmp_path):
    fields = dict.fromkeys(("state", "file", "model", "family"), MARKUP)
    fields["question"] = {"instructions": MARKUP}
    predictions = [
        replace(p, options=["a", "b", "<b>", "d"], expected=p.expected.replace("c", "<b>"))
        for p in overconfident(300, seconds=1, run_seconds=1, **fields)
    ]
    predictions[1] = replace(predictions[1], family="another")
    failure = replace(
        predictions[0], probabilities=None, error=MARKUP + "\0\ud800", error_code="busy"
    )
    assert main(["report", saved(tmp_path, [*predictions, failure]), "--hourly-price", "1"]) == 0
    page = Page(tmp_path / "report.html")
    page.assert_inert()
    assert {
        *("Accuracy", "ECE", "Brier", "Log loss", "Latency p50", "Cost per 1,000", "Reliability"),
        *("Accuracy against coverage", "Confusion matrix", "Worst mistakes", "Failed requests (1)"),
        *("Macro-F1", "Precision", "Most confused", "By family", "Recall of <b>"),
        f"{sum(p.correct for p in predictions) / 301:.1%}",
        str(sum(p.expected == p.predicted == "<b>" for p in predictions)),
        MARKUP,
        "<b>",
    } <= set(page.texts)
    assert (page.count("svg"), page.count("polyline")) == (2, 2)


def test_the_comparison_draws_both_runs(tmp_path):
    first = saved(tmp_path / "<i>", overconfident(50, state=MARKUP))
    second = [replace(p, probabilities=p.probabilities[::-1]) for p in overconfident(50)]
    assert main(["compare", first, saved(tmp_path / "b", second), "--out", str(tmp_path)]) == 0
    page = Page(tmp_path / "comparison.html")
    page.assert_inert()
    assert {"<i> against b", "more than noise: <i> is better", "Classes", MARKUP} <= set(page.texts)
    assert page.count("polyline") == 4


def test_a_large_menu_makes_a_small_matrix(tmp_path):
    options = [f"option {number}" for number in range(200)]
    answers = [prediction([1.0] + [0.0] * 199, n, n, options=options) for n in range(200)]
    assert main(["report", saved(tmp_path, answers)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "the 20 most confused of 200 options" in page
    assert page.count("--share:") == 21 * 21


def private_run(folder, seed):
    private = {
        "target": "https://secret.example:8443",
        "model": "/home/secret/weights.gguf",
        "error_code": "busy",
    }
    predictions = [
        replace(p, state=f"secret {p.id}", file=f"secret-{p.row % 2}.csv", family="ab"[p.row % 2])
        for p in overconfident(60, **private)
    ]
    predictions = [replace(p, probabilities=p.probabilities[::seed]) for p in predictions]
    predictions[0] = replace(predictions[0], probabilities=None, error="secret.example refused")
    own_question = {"question": {"instructions": "Did secret pay?"}, "options": ["secret", "b"]}
    return saved(folder, [*predictions, prediction([0.1, 0.9][::seed], 0, 99, **own_question)])


@pytest.mark.parametrize("page", ["report.html", "comparison.html"])
def test_a_page_for_sharing_holds_no_case_path_or_host(tmp_path, page):
    first, second = (private_run(tmp_path / f"secret{seed}" / "run", seed) for seed in (1, -1))
    command = (
        ["report", first] if page == "report.html" else ["compare", first, second, "--out", first]
    )
    file = tmp_path / "secret1" / "run" / page
    assert main(command) == 0
    assert all(part in file.read_text() for part in ("secret 1", "secret.example", "secret-0.csv"))
    assert main([*command, "--hide-cases"]) == 0
    shared = file.read_text()
    assert "secret" not in shared
    assert tmp_path.name not in shared
    assert "Which?" in shared
    assert "Recall" in shared


def test_a_trainers_notes_curve_and_teacher_outlive_decisions_report(tmp_path, capsys):
    predictions = [
        replace(p, needs_review=p.confidence < 0.6, family="ab"[p.row % 2])
        for p in answered({("a", "a"): 30, ("b", "a"): 5, ("b", None): 1})
    ]
    predictions[0] = replace(predictions[0], needs_review=True)
    curve = [{"labels": 1000, "accuracy": 0.912}, {"labels": 100, "accuracy": 0.734}]
    facts = {"notes": [MARKUP], "learning_curve": curve, "teacher": True}
    folder = saved(tmp_path, predictions)
    summary = write_run(tmp_path, predictions, facts, hide_cases=False)
    first = (tmp_path / "report.html").read_text(), f"{summary}\n"
    assert main(["report", folder]) == 0
    page, output = (tmp_path / "report.html").read_text(), capsys.readouterr().out
    assert (page, output) == first
    assert stored(tmp_path)[1]["run"] == facts
    assert html.escape(MARKUP) in page
    assert MARKUP in output
    assert "Agreement by number of labels" in page
    assert page.index("73.4%") < page.index("91.2%")
    assert "100     73.4%\n1,000   91.2%" in output
    assert main(["compare", folder, folder, "--out", folder]) == 0
    comparison = (tmp_path / "comparison.html").read_text(), capsys.readouterr().out
    for text in (page, output, *comparison):
        words = re.sub(r'<style>.*</style>|class="[^"]*"', "", text, flags=re.DOTALL).lower()
        assert "agreement" in words
        assert not re.findall("accura|right|wrong|mistake", words)
