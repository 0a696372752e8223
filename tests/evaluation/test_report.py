"""The pages, as a real browser builds them."""

import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

from decision_cli.main import main
from tests.evaluation.support import overconfident, prediction, saved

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
        for p in overconfident(300, **fields)
    ]
    failure = replace(
        predictions[0], probabilities=None, error=MARKUP + "\0\ud800", error_code="busy"
    )
    assert main(["report", saved(tmp_path, [*predictions, failure]), "--hourly-price", "1"]) == 0
    page = Page(tmp_path / "report.html")
    page.assert_inert()
    assert {
        *("Accuracy", "ECE", "Brier", "Log loss", "Latency p50", "Cost per 1,000", "Reliability"),
        *("Accuracy against coverage", "Confusion matrix", "Worst mistakes", "Failed requests (1)"),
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
    assert {"<i> against b", "more than noise: <i> is better", MARKUP} <= set(page.texts)
    assert page.count("polyline") == 4


def test_a_large_menu_makes_a_small_matrix(tmp_path):
    options = [f"option {number}" for number in range(200)]
    answers = [prediction([1.0] + [0.0] * 199, n, n, options=options) for n in range(200)]
    assert main(["report", saved(tmp_path, answers)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "the 20 most confused of 200 options" in page
    assert page.count("--share:") == 21 * 21
