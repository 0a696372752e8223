import json
from functools import partial

import pytest

from decision_cli.flags import endpoint as target
from decision_cli.main import main
from decision_client import DecisionClient, Retry
from decision_core.provisioning.prices import hourly_price
from tests.client.scripted import aws_error, hang_up, reply
from tests.evaluation.support import echoing, stored

DOWN = reply({"error": "down", "code": "unavailable"}, 503)
TABLE = "text,label\na one,a\nb two,b\na three,b\nb too long,b\n"


@pytest.fixture
def evaluate(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(target, "DecisionClient", partial(DecisionClient, retry=Retry(attempts=1)))

    def run(*flags, table=TABLE, where=("--url", endpoint.url)):
        (file := tmp_path / "cases.csv").write_text(table)
        asked = ["--question", "Which?", "--concurrency", "1", "--out", str(tmp_path / "run")]
        return main(["evaluate", str(file), *where, *asked, *flags])

    return run


def test_failures_are_counted_shown_and_retried(evaluate, endpoint, tmp_path, capsys):
    assert evaluate() == 0
    predictions, metrics = stored(tmp_path / "run")
    assert [line["predicted"] for line in predictions] == ["a", "b", "a", None]
    assert (metrics["count"], metrics["failed"], metrics["accuracy"]) == (4, 1, 0.5)
    assert metrics["errors"] == {"max_tokens_exceeded": 1}
    assert "First failure, at cases.csv:5" in capsys.readouterr().out
    assert "b too long" in (tmp_path / "run" / "report.html").read_text()
    endpoint.play(echoing(refuse="nothing"))
    assert evaluate() == 0
    assert [json.loads(body)["state"] for body in endpoint.bodies] == ["a one", "b too long"]
    assert stored(tmp_path / "run")[1]["accuracy"] == 0.75


def test_it_resumes_after_being_killed_in_mid_line(evaluate, endpoint, tmp_path):
    evaluate()
    file = tmp_path / "run" / "predictions.jsonl"
    first, second, third, _ = file.read_text().splitlines(keepends=True)
    file.write_text(first + second + third[:5])
    endpoint.play(echoing())
    assert evaluate() == 0
    assert "b two" not in [json.loads(body)["state"] for body in endpoint.bodies]
    assert [line["row"] for line in stored(tmp_path / "run")[0]] == [2, 3, 4, 5]


def test_answers_outlive_a_smaller_limit_and_a_corrected_label(evaluate, endpoint, tmp_path):
    table = TABLE.replace("too long", "four")
    evaluate(table=table)
    evaluate("--limit", "1", table=table)
    assert stored(tmp_path / "run")[1]["count"] == 1
    endpoint.play(echoing())
    evaluate(table=table.replace("three,b", "three,a"))
    assert (len(endpoint.bodies), stored(tmp_path / "run")[1]["accuracy"]) == (1, 1.0)


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [("new", [], "another model"), ("echo", ["--orders", "2"], "other --orders")],
)
def test_two_runs_are_never_mixed(evaluate, endpoint, tmp_path, capsys, model, flags, message):
    evaluate()
    before = stored(tmp_path / "run")
    endpoint.play(echoing(model))
    assert evaluate(*flags) == 2
    assert message in capsys.readouterr().err
    assert stored(tmp_path / "run") == before


@pytest.mark.parametrize("outage", [DOWN, hang_up])
def test_an_outage_stops_the_run_and_loses_nothing(evaluate, endpoint, tmp_path, capsys, outage):
    table = "text,label\n" + "".join(f"a {n},{'ab'[n % 2]}\n" for n in range(40))
    endpoint.play(echoing(), echoing(), outage)
    assert evaluate(table=table) == 1
    assert "The same command resumes" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "run")]) == 0
    assert "This run was interrupted" in capsys.readouterr().out
    assert evaluate(table=table) == 1  # still down
    endpoint.play(echoing())
    assert evaluate(table=table) == 0
    assert "Keeping the earlier answers to 2 cases" in capsys.readouterr().err
    assert stored(tmp_path / "run")[1]["failed"] == 0


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--min-accuracy", "0.5", "--max-ece", "0.32"], 0),
        (["--min-accuracy", "51%"], 1),
        (["--max-ece", "0.3"], 1),  # 0.083 over three answers, and 1 for the failure
    ],
)
def test_limits_set_the_status(evaluate, flags, status):
    assert evaluate(*flags) == status


@pytest.mark.parametrize(
    ("given", "failed"),
    [({"a": 0.51, "b": 0.5}, 0), ({"a": 0.6, "b": 0.5}, 4), ({"a": 1}, 4), ({"a": 2, "b": -1}, 4)],
)
def test_malformed_answers_are_failures(evaluate, endpoint, tmp_path, given, failed):
    endpoint.play(reply({"answers": {"decision": {"probabilities": given}}}))
    assert evaluate() == bool(failed)
    assert stored(tmp_path / "run")[1]["failed"] == failed


def test_json_lines_need_no_question(endpoint, tmp_path):
    options = [{"id": name, "description": ""} for name in "ab"]
    for name in "ab":
        decision = {"state": "a", "question": "Which?", "options": options, "expected": name}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(decision))
    files = [str(tmp_path / f"{name}.jsonl") for name in "ab"]
    assert main(["evaluate", *files, "--url", endpoint.url, "--out", str(tmp_path)]) == 0
    by_file = stored(tmp_path)[1]["by_file"]
    assert {name: part["correct"] for name, part in by_file.items()} == {"a.jsonl": 1, "b.jsonl": 0}


def described(live, planned):
    variants = [[{"VariantName": "v", **variant}] for variant in (live, planned)]
    return [reply({"EndpointConfigName": "c", "ProductionVariants": each}) for each in variants]


TWO = {"InstanceType": "ml.g6.xlarge", "CurrentInstanceCount": 2}


@pytest.mark.parametrize(
    ("steps", "instances"),
    [
        (described({"CurrentInstanceCount": 2}, {"InstanceType": "ml.g6.xlarge"}), 2),
        (described({"InstancePools": [TWO]}, {}), 2),
        (described({}, {}), 0),
        ([aws_error(400, "AccessDeniedException")], 0),
    ],
)
def test_the_price_of_a_deployed_endpoint(
    evaluate, endpoint, tmp_path, monkeypatch, steps, instances
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.url)
    endpoint.play(*steps, echoing(refuse="nothing"))
    assert evaluate(where=["--endpoint", "router", "--region", "us-east-1"]) == 0
    metrics, hourly = stored(tmp_path / "run")[1], instances * hourly_price("ml.g6.xlarge").usd
    cost = pytest.approx(hourly / 3.6 / metrics["decisions_per_second"]) if instances else None
    assert metrics["usd_per_1000"] == cost


def test_answers_are_not_kept_once_the_instance_type_has_changed(
    evaluate, endpoint, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.url)

    def on(kind, count):
        steps = iter(described({"CurrentInstanceCount": count}, {"InstanceType": kind}))

        async def respond(request):
            return await (echoing() if "invocations" in request.path else next(steps))(request)

        endpoint.play(respond)
        return evaluate(where=["--endpoint", "router", "--region", "us-east-1"])

    assert [on("ml.g6.xlarge", 1), on("ml.g6.xlarge", 2), on("ml.c6i.large", 2)] == [0, 0, 2]
    assert "holds a run on ml.g6.xlarge" in capsys.readouterr().err


def test_the_report_is_written_again_with_a_price(evaluate, tmp_path):
    evaluate("--instance-type", "ml.unknown.large", "--instances", "3")
    assert stored(tmp_path / "run")[1]["usd_per_1000"] is None
    assert main(["report", str(tmp_path / "run"), "--hourly-price", "2"]) == 0
    assert stored(tmp_path / "run")[1]["run"]["hosting"]["hourly_usd"] == 6
    assert "3 x ml.unknown.large" in (tmp_path / "run" / "report.html").read_text()


def test_version_1_is_read_and_a_later_one_is_refused(tmp_path, capsys):
    line = (
        '{"version": 1, "id": "1", "key": "decision", "file": "a.csv", "row": 2, "group": "g", '
        '"state": "s", "state_hash": "h", "request_hash": "r", "question": {}, '
        '"options": ["a", "b"], "expected": "b", "probabilities": [0.2, 0.8], "added_later": 1}\n'
    )
    (tmp_path / "predictions.jsonl").write_text(line)
    assert main(["report", str(tmp_path)]) == 0
    assert stored(tmp_path)[1]["accuracy"] == 1
    (tmp_path / "predictions.jsonl").write_text(line.replace(": 1,", ": 4,", 1))
    assert main(["report", str(tmp_path)]) == 2
    assert "format version 4, and this release reads 3" in capsys.readouterr().err


def test_cases_that_always_bring_the_engine_down_are_no_outage(evaluate, endpoint, tmp_path):
    async def respond(request):
        return await (DOWN if b"fatal" in await request.read() else echoing())(request)

    endpoint.play(respond)
    assert evaluate(table="text,label\na one,a\n" + "fatal,b\n" * 9) == 0
    assert stored(tmp_path / "run")[1]["errors"] == {"unavailable": 9}


def test_a_model_that_misses_the_rare_class_is_named_and_stopped(evaluate, capsys):
    rows = (f"routine {n},{'routine' if n % 20 else 'threat'}\n" for n in range(60))
    table = "text,label\n" + "".join(rows)
    assert evaluate("--min-accuracy", "0.9", table=table) == 0
    assert "The model never catches “threat” (0 of 3)." in capsys.readouterr().out
    assert evaluate("--min-recall", "threat=0.5", table=table) == 1
    assert "recall 0.0000 of “threat” (0 of 3) is below" in capsys.readouterr().err
    assert evaluate("--min-recall", "thread=0.5", table=table) == 2
    assert "'thread', which is not an option" in capsys.readouterr().err


def test_repeated_rows_count_once_and_can_be_hidden(evaluate, endpoint, tmp_path):
    table = "text,label\n" + "a private,a\na  Private,a\nb private,a\nb too long,b\n" * 5
    assert evaluate("--hide-cases", table=table) == 0
    metrics, page = stored(tmp_path / "run")[1], (tmp_path / "run" / "report.html").read_text()
    assert (metrics["cases"], metrics["distinct_cases"]) == (20, 3)
    assert not [part for part in ("private", "too long", "cases.csv", "127.0.0.1") if part in page]
    assert "max_tokens_exceeded" in page
