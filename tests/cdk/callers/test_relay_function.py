"""What the API's function answers where the endpoint's container does not."""

import json
import sys

import pytest
from backports import zstd

from decision_cdk.callers._functions import api
from tests.cdk.callers.handlers import REQUEST, event, started
from tests.client.scripted import BUSY, NOT_FOUND, aws_error, hang, model_error, reply

OWNERS = "arn:aws:sts::123456789012:assumed-role/Relay is not authorized"


@pytest.fixture
def call(script, monkeypatch):
    monkeypatch.setitem(sys.modules, "compression.zstd", zstd)  # as in Python 3.14
    script.play(reply())

    def call(*arguments, seconds=60, **settings):
        variables = {"DECISION_ENDPOINT": "router", "DECISION_ENDPOINT_REGION": "us-east-1"}
        variables |= {"ANSWER_SECONDS": str(seconds), "AWS_ENDPOINT_URL": script.url}
        with started(variables):
            response = api.handle(event(*arguments, **settings), None)
        return response["statusCode"], response["headers"], json.loads(response["body"])

    return call


@pytest.mark.parametrize(
    ("failure", "status", "code", "retry_after"),
    [
        (BUSY, 503, "busy", "1"),
        (aws_error(400, "ThrottlingException", OWNERS), 429, "ThrottlingException", "1"),
        (aws_error(429, "ModelNotReadyException", OWNERS), 503, "no_capacity", "60"),
        (aws_error(500, "InternalFailure", OWNERS), 500, "InternalFailure", "1"),
        (aws_error(530, "InternalDependencyException", OWNERS), 530, None, None),
        (aws_error(400, "ValidationError", OWNERS), 400, "ValidationError", None),
        (aws_error(403, "AccessDeniedException", OWNERS), 502, "bad_gateway", None),
        (NOT_FOUND, 502, "bad_gateway", None),
        (model_error(0, "timed out"), 504, "no_answer", None),
        (hang, 504, "no_answer", None),
    ],
)
def test_a_failure_says_whether_to_retry_and_nothing_of_the_account(
    call, script, failure, status, code, retry_after
):
    script.play(failure)
    given, headers, body = call(seconds=1 if failure is hang else 60)

    assert (given, body["code"]) == (status, code or "InternalDependencyException")
    assert headers.get("Retry-After") == retry_after
    assert headers["x-should-retry"] == json.dumps(retry_after is not None)
    assert [word for word in ("123456789012", "router", "us-east") if word in str(body)] == []
    assert len(script.bodies) == 1


def test_the_owner_finds_the_cause_and_the_iam_caller_in_the_log(call, script, capsys):
    script.play(aws_error(403, "AccessDeniedException", OWNERS))
    call()
    fault, access = map(json.loads, capsys.readouterr().out.splitlines())
    assert OWNERS in fault["fault"]
    assert fault["gateway_request_id"] == access["gateway_request_id"] == "gateway-1"
    assert (access["caller"], access["status"]) == ("arn:caller", 502)


@pytest.mark.parametrize("path", ["v1/rerank", "v2/rerank"])
def test_a_ranking_is_relayed_and_its_errors_have_coheres_message(call, script, path):
    body = b'{"query": "q", "documents": ["a"]}'
    ranking, refusal = {"results": [{"index": 0, "relevance_score": 0.5}]}, {"message": "long"}
    script.play(reply(ranking), model_error(400, refusal), BUSY, NOT_FOUND)
    ranked, refused, busy, missing = (call(body, path=path)[::2] for _ in range(4))

    assert script.bodies == [body] * 4
    assert (ranked, refused) == ((200, ranking), (400, refusal))
    assert (busy[0], busy[1]["message"], busy[1]["retryable"]) == (503, "the queue is full", True)
    assert (missing[0], "cannot reach its endpoint" in missing[1]["message"]) == (502, True)


def test_a_body_in_zstd_is_sent_on_plain(call, script):
    assert call(zstd.compress(REQUEST))[0] == 200
    assert script.bodies == [REQUEST]


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"body": b'{"messages": [], "stream": true}'}, 400, 'remove "stream"'),
        ({"method": "GET"}, 404, "there is no GET /v1/systemone; use GET /v1/models, or POST"),
        ({"path": "v1/v1/decisions"}, 404, "there is no POST /v1/v1/decisions"),
        ({"body": zstd.compress(bytes(7 << 20))}, 413, "over 6 MiB once it is decompressed"),
        ({"body": zstd.compress(REQUEST)[:-5]}, 400, "not valid zstd"),
        ({"body": zstd.compress(REQUEST) * 2}, 400, "not valid zstd"),
        ({"body": zstd.compress(REQUEST)[:4] + b"\xff" * 20}, 400, "not valid zstd"),
    ],
)
def test_what_cannot_work_is_refused_without_a_call(call, script, request_, status, message):
    given, _, body = call(**request_)
    assert given == status
    assert message in body["error"]["message"]
    assert script.bodies == []
