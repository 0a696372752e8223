import json

import pytest

from tests.captures.support import Captures, reply, request, rows_of
from tests.client.scripted import aws_error
from tests.evaluation.support import echoing


@pytest.fixture
def replay(captured, decisions, endpoint, tmp_path):
    for number in range(20):
        captured.add(
            request(f"{'shipping' if number < 5 else 'billing'} {number}"), reply("billing")
        )
    captured.add({"messages": []}, {"choices": []})
    captured.add(request("the candidate's own"), None, reply("billing"))

    def run(*flags, url=endpoint.url, source=captured):
        out = tmp_path / "replay"
        return decisions("captures", "replay", source, "--against", url, "--out", out, *flags)

    return run


def test_a_replay_is_read_like_a_shadow(replay, decisions, endpoint, tmp_path):
    found = replay("--json").json

    assert (found["paired"], found["agreement"], found["skipped"]) == (20, 0.75, {"chat": 1})
    assert found["candidate"]["latency_seconds"]["round_trip"]["count"] == 20
    assert request("billing 7") in map(json.loads, endpoint.bodies)
    sheet = tmp_path / "review.csv"
    decisions("captures", "export", tmp_path / "replay", "--out", sheet, "--random=0")
    assert sorted(row["text"] for row in rows_of(sheet)) == [f"shipping {n}" for n in range(5)]


def test_only_what_has_no_answer_is_sent_again(replay, endpoint, tmp_path):
    assert replay("--json", "--limit=8").json["paired"] == len(endpoint.bodies) == 8
    with (tmp_path / "replay/Candidate/replay.jsonl").open("a") as killed:
        killed.write('{"captureData": {"end')

    endpoint.play(echoing(), echoing(refuse="billing"))
    failed = replay("--json").json["candidate"]["failed"]
    assert (len(endpoint.bodies), failed > 0) == (1 + 12, True)  # one shows the model

    endpoint.play(echoing())
    found = replay("--json").json
    assert len(endpoint.bodies) == 1 + failed
    assert (found["paired"], found["candidate"]["failed"]) == (20, 0)


def test_a_replay_that_only_fails_is_a_failure(replay, endpoint):
    endpoint.play(echoing(refuse="ing"))

    ran = replay()

    assert (ran.status, "First failure: no" in ran.err) == (1, True)
    assert "20 failed]" in ran.err  # at the end of the progress bar


def test_a_folder_of_something_else_is_refused(replay, closed_url, tmp_path):
    replay("--limit=1")
    assert "holds a replay against http://127.0.0.1" in replay(url=closed_url).err
    (tmp_path / "replay/replay.json").unlink()
    assert "holds other files" in replay().err


def test_a_key_in_the_environment_is_sent_to_a_url(replay, endpoint, monkeypatch):
    for limit, key in enumerate(("", "secret"), 1):
        monkeypatch.setenv("DECISIONS_KEY", key)
        replay(f"--limit={limit}")
    assert [sent.get("Authorization") for sent in endpoint.headers] == [
        None,
        *["Bearer secret"] * 2,
    ]

    monkeypatch.setenv("DECISIONS_KEY", "Bearer secret")
    ran = replay()
    assert (ran.status, "DECISIONS_KEY must be" in ran.err, "secret" in ran.err) == (2, True, False)


def test_answers_of_a_model_that_has_been_replaced_are_refused(replay, endpoint):
    replay()
    endpoint.play(echoing(model="another"))

    ran = replay("--json")

    assert (ran.status, ran.out, len(endpoint.bodies)) == (2, "", 1)
    assert "another model, prompt or calibration" in ran.err


@pytest.mark.parametrize("flag", ["--limit=5", "--since=2026-03-01T12:00:16"])
def test_only_this_runs_requests_are_reported_and_no_answer_is_lost(
    replay, decisions, endpoint, tmp_path, flag
):
    replay()

    assert replay("--json", flag).json["paired"] == 5

    assert decisions("captures", "compare", tmp_path / "replay", "--json").json["paired"] == 5
    endpoint.play(echoing())
    assert (replay("--json").json["paired"], len(endpoint.bodies)) == (20, 1)


def test_other_captures_are_not_merged_even_if_they_have_the_same_ids(replay, tmp_path):
    replay()
    (other := Captures(tmp_path / "other")).add(request("shipping again"), reply("billing"))
    other.add(request("billing again"), reply("billing"))

    found = replay("--json", source=other).json

    assert (found["paired"], found["agreement"]) == (2, 0.5)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_a_request_keeps_its_encoding(replay, captured, encoding):
    body = json.dumps(request("billing café"), ensure_ascii=False).encode(encoding)
    captured.record("AllTraffic", "odd", body, reply("billing"), as_json=False)

    for _ in range(2):
        found = replay("--json").json
        assert (found["paired"], found["skipped"]) == (21, {"chat": 1})


@pytest.fixture
def aws(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.url)
    return ["--region=us-east-1"]


def test_downloaded_captures_are_not_sent_to_their_own_endpoint(replay, endpoint, aws):
    ran = replay(*aws, url="router")

    assert (ran.status, "router itself" in ran.err, endpoint.bodies) == (2, True, [])


@pytest.mark.parametrize("command", ["evaluate", "predict", "replay"])
def test_the_commands_own_requests_are_no_part_of_the_traffic(
    replay, decisions, endpoint, aws, tmp_path, command
):
    async def respond(sent):
        return await (echoing() if "invocations" in sent.path else aws_error(400, "Denied"))(sent)

    endpoint.play(respond)
    if command == "replay":
        replay(*aws, "--limit=1", url="live")
    else:
        (table := tmp_path / "cases.csv").write_text("text,label\nbilling test,billing\n")
        asked = ["--question=Which team?", "--option=billing", "--option=shipping"]
        decisions(command, table, "--endpoint=live", *aws, *asked, f"--out={tmp_path / 'o.csv'}")
    (live := Captures(tmp_path / "live")).add(request("a caller's"), reply("billing"))
    for headers in endpoint.headers:
        if "X-Amz-Target" not in headers:
            name = headers.get("X-Amzn-SageMaker-Inference-Id")
            live.record("AllTraffic", "own", request("ours"), reply("billing"), inferenceId=name)

    ran = decisions("captures", "export", live, "--out", sheet := tmp_path / "review.csv")

    assert [row["text"] for row in rows_of(sheet)] == ["a caller's"]
    assert "Skipped requests of the `decisions` commands: 1." in ran.err
