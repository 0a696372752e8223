"""A run's files after an editor or another program has been at them."""

import json

import pytest

from decision_cli.main import main
from tests.evaluation.support import prediction, stored

LINE = json.loads(prediction([0.8, 0.2], seconds=1, run_seconds=1).to_line())
HOSTING = {"instances": {"a": 1}, "hourly_usd": 1, "price": "your price"}
RUN = {"concurrency": 1, "unlabelled": 0, "hosting": HOSTING}
METRICS = {"format": "decision-metrics", "version": 1, "run": RUN}
ODD = [
    "null",
    "true",
    "-1",
    "1.5",
    "1e-320",
    "1e999",
    "NaN",
    "9" * 400,
    '"1"',
    "[]",
    "[null]",
    "{}",
]
ODD += ['{"a": null}', "[" * 700 + "]" * 700, '{"a":' * 700 + "1" + "}" * 700, "[" * 100_000]


def with_value(document, path, text):
    name, *rest = path
    inner = with_value(document.get(name, {}), rest, text) if rest else text
    return json.dumps(document | {name: "@"}).replace('"@"', inner)


@pytest.fixture
def report(tmp_path, capsys):
    def run(line=None, metrics=None, flags=()):
        (tmp_path / "predictions.jsonl").write_text((line or json.dumps(LINE)) + "\n")
        (tmp_path / "metrics.json").write_text(metrics or json.dumps(METRICS))
        return main(["report", str(tmp_path), *flags]), capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "path", [*LINE, "scoring.orders", "scoring.model_sha256", "question.instructions"]
)
def test_any_value_in_a_prediction_works_or_is_refused_by_line(report, path):
    for text in ODD:
        status, error = report(with_value(LINE, path.split("."), text))
        assert (
            status == 0
            or (status == 2 and "predictions.jsonl, line 1" in error)
            or "upgrade" in error
        )
        assert ("upgrade" in error) == (path == "version" and text == "9" * 400)


@pytest.mark.parametrize(
    "path",
    [
        *METRICS,
        *(f"run.{name}" for name in (*RUN, "notes", "learning_curve", "teacher", "later")),
        *(f"run.hosting.{name}" for name in ("instances", "instances.a", "hourly_usd", "price")),
    ],
)
def test_any_value_in_the_metrics_works_or_is_refused_by_name(report, path):
    for text in ODD:
        for flags in ([], ["--hourly-price", "2"]):
            status, error = report(metrics=with_value(METRICS, path.split("."), text), flags=flags)
            assert status == 0 or (status == 2 and "metrics.json" in error)
            assert ("upgrade" in error) == (path == "version" and text == "9" * 400)


@pytest.mark.parametrize("name", ["seconds", "run_seconds", "group", "target"])
def test_a_null_is_a_field_left_out(report, tmp_path, name):
    assert report(json.dumps(LINE | {name: None})) == (0, "")
    assert stored(tmp_path)[1]["accuracy"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(LINE | {"version": "1"}), '"version" must be the number 1'),
        (json.dumps(LINE | {"seconds": "fast"}), '"seconds" must be a number'),
        (json.dumps(LINE | {"state": None}), '"state" is missing'),
        (json.dumps(LINE | {"options": "ab"}), '"options" must be a list'),
        (json.dumps(LINE | {"probabilities": [1, True]}), 'each item of "probabilities" must be a'),
        (json.dumps(LINE | {"row": -1}), '"row" must be greater than or equal to 0'),
        (json.dumps(LINE | {"scoring": {"orders": float("nan")}}), "a number that is not finite"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "must be a JSON object"),
    ],
    ids=range(9),
)
def test_a_refusal_names_its_cause(report, line, cause):
    status, error = report(line)
    assert status == 2
    assert cause in error


def test_a_refusal_names_a_field_inside_the_metrics(report):
    metrics = with_value(METRICS, ["run", "hosting", "hourly_usd"], '"1"')
    assert '("hosting.hourly_usd" must be a number)' in report(metrics=metrics)[1]


def test_a_missing_version_is_not_taken_for_a_later_one(report):
    assert '"version" must be the number 1 or 2' in report(json.dumps(LINE | {"version": None}))[1]
    assert "has format version 99, and" in report(json.dumps(LINE | {"version": 99}))[1]


def test_any_text_that_json_can_hold_is_read(report):
    texts = {"state": "\ud800", "question": {"\ud800": ["\ud800"]}, "options": ["a", "\ud800"]}
    assert report(json.dumps(LINE | texts)) == (0, "")


def test_an_endless_line_is_refused(report):
    assert "longer than 32 MiB" in report("x" * (33 << 20))[1]


def test_a_whole_last_line_is_never_dropped_as_cut_short(tmp_path, capsys):
    lines = [json.dumps(LINE), json.dumps(LINE | {"expected": "neither"})]
    (tmp_path / "predictions.jsonl").write_text("\n".join(lines))
    assert main(["report", str(tmp_path)]) == 2
    assert "line 2" in capsys.readouterr().err
