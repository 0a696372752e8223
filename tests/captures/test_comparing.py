import json
import time
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from aiohttp import web
from botocore.stub import Stubber

from decision_lab.captures.folders import LocalFolder, files_in
from decision_lab.captures.latency import measured_by_sagemaker
from decision_lab.captures.span import Span, parse_time
from tests.captures.support import NOON, TEAM, TEAMS, reply, request
from tests.support.stand_ins.capture import write_capture

BILLING, SHIPPING = map(reply, TEAMS)


@pytest.fixture
def compare(captured, decisions):
    return lambda *flags: decisions("captures", "compare", captured, *flags)


def test_a_shadow_is_compared_on_the_requests_that_both_answered(captured, compare):
    for number in range(6):
        captured.add(request(f"same {number}"), BILLING, reply("billing", model="new"))
    captured.add(request("unsure"), reply("billing", 0.6, review=True), reply("shipping", 0.99))
    captured.add(request("sure \x1b[2J"), reply("billing", 0.8), reply("shipping", 0.7))
    captured.add(request("not copied"), reply("shipping", review=True))
    captured.add(request("fails"), BILLING, {"error": "busy"})

    found = compare("--json").json

    assert (found["paired"], found["agreement"], found["not_copied"]) == (8, 0.75, 1)
    assert found["agreement_interval"] == pytest.approx([0.409, 0.929], abs=1e-3)
    counts = ("requests", "failed", "decisions", "review_rate")
    assert [found["production"][name] for name in counts] == [10, 0, 8, 1 / 8]
    assert [found["candidate"][name] for name in counts] == [9, 1, 8, 0]
    assert [case["state"] for case in found["differences"]] == ["sure \x1b[2J", "unsure"]
    [question] = found["questions"]
    assert question["changes"] == [{"production": "billing", "candidate": "shipping", "count": 2}]
    assert question["candidate"]["mix"] == {"billing": 0.75, "shipping": 0.25}

    status, out, _ = compare("--show", "1", "--min-agreement", "0.8")
    assert (status, compare("--min-agreement", "75%").status) == (1, 0)
    assert "Agreement: 75.0% of 8 decisions" in out
    assert "sure \\x1b[2J\n    “Which team?”: billing 80% against shipping 70%" in out
    assert "unsure" not in out
    assert "The model of Candidate changed" in out


def test_a_share_is_compared_by_its_totals(captured, compare):
    for number in range(300):
        captured.add(request(f"own {number}"), SHIPPING if number % 10 == 0 else BILLING)
        if number % 3 == 0:
            captured.add(request(f"other {number}"), None, SHIPPING if number % 2 else BILLING)
    captured.add(request("own 299"), None, BILLING)
    captured.add(request("before the trial"), SHIPPING, time=NOON - timedelta(hours=1))

    found = compare("--json").json

    assert (found["shadow"], found["paired"], found["agreement"]) == (False, 0, None)
    [question] = found["questions"]
    assert question["production"]["mix"]["shipping"] == 0.1
    assert question["candidate"]["mix"]["shipping"] == 50 / 101
    assert (question["answers_that_differ"], question["review_rate_differs"]) == (TEAMS, False)
    status, out, err = compare("--min-agreement", "0.5")
    assert (status, "captures replay" in out, "both variants answered" in err) == (1, True, True)


@pytest.mark.parametrize(
    ("event", "keeps_request", "more"),
    [
        ("own", False, {}),
        ("own", True, {"as_json": False}),
        ("copy", True, {}),
        ("copy", True, {"invocationSource": "ShadowExperiment"}),
    ],
)
def test_a_copy_is_found_however_it_was_captured(captured, compare, event, keeps_request, more):
    for number, state in enumerate(["a", "b", "a", "ü"]):
        when = NOON + timedelta(minutes=59, seconds=59 * number)
        captured.record("AllTraffic", f"own {number}", request(state), BILLING, time=when)
        copy = (request(state) if keeps_request else None, SHIPPING if state == "b" else BILLING)
        later = when + timedelta(seconds=2)
        captured.record("Candidate", f"{event} {number}", *copy, time=later, **more)

    found = compare("--json").json

    assert (found["paired"], [case["state"] for case in found["differences"]]) == (4, ["b"])


def test_inference_ids_tell_equal_requests_apart(captured, compare):
    for variant, order in (("AllTraffic", TEAMS), ("Candidate", TEAMS[::-1])):
        for team in order:
            captured.record(variant, variant + team, request("x"), reply(team), inferenceId=team)

    assert compare("--json").json["agreement"] == 1


def test_what_is_no_answered_decision_is_counted_and_skipped(captured, compare):
    captured.add(request("good"), BILLING, BILLING)
    captured.record("AllTraffic", "event-1", request("good"), BILLING)  # a file that came twice
    captured.add({"messages": []}, b"data: {}\n\n", b"data: {}\n\n")
    captured.add({"list_models": True}, {"data": []})
    captured.add(b"--boundary", BILLING)
    captured.add(request("x", {"type": "choice", "criteria": 3}), {"detail": []})
    captured.add(request("x"), {"detail": {"message": "too long"}})
    captured.add(request("x"), reply("billing", float("nan")))
    captured.record("AllTraffic", "a", None, BILLING)
    captured.record("AllTraffic", "b", request("x"), None)
    captured.line("AllTraffic", '\n[1]\n{"captureData": {}}\n{"captureData": {"endp')

    found = compare("--json").json

    assert (found["paired"], found["production"]["failed"]) == (1, 2)
    assert found["skipped"] == {
        "unreadable": 3,
        "chat": 1,
        "not a decision": 3,
        "failed": 2,
        "request not captured": 1,
        "reply not captured": 1,
    }
    assert "Skipped chat requests: 1." in compare().out


def test_rankings_are_counted_apart_and_never_pass_for_agreement(captured, compare):
    ranking = {"results": [{"index": 0, "relevance_score": 0.9}]}
    captured.add({"query": "camping", "documents": ["a tent"]}, ranking, ranking)

    ran = compare("--min-agreement=0.5")

    assert (ran.status, "Skipped rankings" in ran.out, "Agreement" in ran.out) == (1, True, False)
    captured.add(request("x"), BILLING, BILLING)
    found = compare("--json").json
    assert (found["paired"], found["skipped"]) == (1, {"ranking": 1})


def test_latency_comes_from_the_replies_that_state_it(captured, compare):
    options = [{"id": name, "description": ""} for name in TEAMS]
    for number in range(1, 101):
        asked = {"id": str(number), "state": "x", "question": "Which team?", "options": options}
        result = {"option_ids": TEAMS, "probabilities": [1, 0]}
        own, copy = ({"result": result | {"total_seconds": number / n}} for n in (100, 1000))
        captured.add({"decision": asked}, own, copy)
    captured.add(request("x"), BILLING, BILLING)

    found = compare("--json").json

    assert [found[side]["latency_seconds"] for side in ("production", "candidate")] == [
        {"container": {"p50": 0.5, "p95": 0.95, "count": 100}},
        {"container": {"p50": 0.05, "p95": 0.095, "count": 100}},
    ]
    assert [question["production"]["decisions"] for question in found["questions"]] == [101]


def test_cloudwatch_is_asked_for_one_period_that_covers_the_trial():
    cloudwatch, start = boto3.client("cloudwatch"), int(time.time()) // 60 * 60 - 3600
    asked = {
        "Namespace": "AWS/SageMaker",
        "Dimensions": [
            {"Name": "EndpointName", "Value": "router"},
            {"Name": "VariantName", "Value": "Candidate"},
        ],
        "StartTime": datetime.fromtimestamp(start, UTC),
        "EndTime": datetime.fromtimestamp(start + 660, UTC),
        "Period": 660,
    }
    with Stubber(cloudwatch) as stub:
        stub.add_response(
            "get_metric_statistics",
            {"Datapoints": [{"Sum": 3.0}]},
            asked | {"MetricName": "Invocation5XXErrors", "Statistics": ["Sum"]},
        )
        stub.add_response(
            "get_metric_statistics",
            {"Datapoints": [{"ExtendedStatistics": {"p50": 120_000.0, "p95": 2e6}}]},
            asked | {"MetricName": "ModelLatency", "ExtendedStatistics": ["p50", "p95"]},
        )
        found = measured_by_sagemaker(cloudwatch, "router", "Candidate", start + 5, start + 605)

    assert found == {"server_errors": 3, "latency": {"p50": 0.12, "p95": 2}}


def test_only_the_span_is_read(captured, compare):
    for days in (-400, -30, -1, 0, 1):
        for minutes in (0, 30):
            when = NOON + timedelta(days=days, minutes=minutes)
            captured.add(request("x"), BILLING, BILLING, time=when)

    def paired(*flags):
        return compare("--json", *flags).json["paired"]

    assert paired() == 10
    assert paired("--since", "2026-03-01") == 4
    assert paired("--since", "2026-02-28T13:15+01:00", "--until", "2026-03-01T12:30") == 2
    span = Span(parse_time("2026-03-01"), parse_time("2026-03-02"))
    assert len(list(files_in(LocalFolder(captured.folder), span))) == 2
    assert time.time() - parse_time("1.5h") == pytest.approx(5400, abs=600)


def test_made_up_questions_do_not_fill_the_memory(captured, compare, monkeypatch):
    monkeypatch.setattr("decision_lab.captures.comparison.MOST_QUESTIONS", 3)
    for number in range(5):
        captured.add(request("x", TEAM | {"instructions": f"Q{number}"}), BILLING, SHIPPING)

    found = compare("--json").json

    assert (found["paired"], found["agreement"], len(found["questions"])) == (5, 0, 3)


def test_each_refusal_names_its_cause(captured, compare, decisions):
    def refusal(ran):
        assert ran.status == 2
        return ran.err

    assert "No such file" in refusal(compare())
    captured.add(request("x"), BILLING)
    assert "only 'AllTraffic' answered" in refusal(compare())
    assert "no captured request from 2030-01-01T00:00:00Z" in refusal(compare("--since=2030-01-01"))
    assert "must be before" in refusal(compare("--since=1h", "--until=2h"))
    for variant in ("Blue", "Green"):
        captured.record(variant, variant, request("x"), BILLING)
    assert "'AllTraffic', 'Blue', 'Green'" in refusal(compare())
    (other := captured.folder.with_name("other")).mkdir()
    (captured.folder / "Blue").rename(other / "AllTraffic")
    assert "'other', 'router'" in refusal(decisions("captures", "compare", other.parent))


def test_an_endpoints_captures_are_found_in_s3(emulator, s3, script, decisions, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator)
    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER", script.url)
    config = {
        "InitialSamplingPercentage": 100,
        "DestinationS3Uri": "s3://data/kept",
        "CaptureOptions": [{"CaptureMode": "Input"}, {"CaptureMode": "Output"}],
    }

    async def describe(call):
        [name] = (await call.json()).values()
        capture = {"DataCaptureConfig": config} if name == "trial-config" else {}
        return web.json_response({"EndpointConfigName": f"{name}-config", **capture})

    script.play(describe)
    for name in ("trial", "trial-2"):
        for variant, answer in (("AllTraffic", BILLING), ("Candidate", SHIPPING)):
            bodies = {"request": request("x"), "response": answer}
            write_capture(
                *(s3, config),
                **{"endpoint": name, "variant": variant, "event_id": name},
                **{key: json.dumps(body).encode() for key, body in bodies.items()},
                is_shadow=variant == "Candidate",
            )

    for source in ("--endpoint=trial", "s3://data/kept/trial"):
        found = decisions("captures", "compare", source, "--json").json
        assert (found["paired"], found["agreement"]) == (1, 0)
    assert "captures no data" in decisions("captures", "compare", "--endpoint=plain").err
    itself = decisions("captures", "replay", "--endpoint=trial", "--against=trial", "--out=unused")
    assert (itself.status, "itself" in itself.err) == (2, True)
