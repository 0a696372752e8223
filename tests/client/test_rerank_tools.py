"""Our client, Cohere's SDK, LiteLLM and OpenSearch's connector, against the real ranker."""

import json
import re

import pytest

from decision_client import DecisionClient, InvalidRequestError
from decision_client.testing import FakeEndpoint
from decision_core.limits import MAX_CANDIDATES
from tests.client.manual import examples
from tests.client.proxies import proxy_to
from tests.client.stand_ins.idle_endpoint import idle_endpoint
from tests.client.test_fake_endpoint import shape
from tests.client.test_recipes import run_python
from tests.support.servers import Caller, words

QUERY = 'How many people live in "Berlin"?'
DOCUMENTS = [
    "A kettle boils water in a café.",
    "Berlin had a population of 3,520,031 registered inhabitants.",
    "Berlin is well known for its museums.",
]
ASKED = {"query": QUERY, "documents": DOCUMENTS}
#: Cohere's SageMaker clients have no setting for their host, so it is changed beneath them.
TO_LOOPBACK = """
import os, httpx

send, signed_for = httpx.HTTPTransport.handle_request, set()

def redirected(self, request):
    if request.url.host != "127.0.0.1":
        scope = request.headers["Authorization"].split("/")[2:4]
        signed_for.add((str(request.url), *scope))
        request.url = httpx.URL(os.environ["AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME"] + request.url.path)
        request.headers["Host"] = request.url.netloc.decode()
    return send(self, request)

httpx.HTTPTransport.handle_request = redirected
"""


@pytest.fixture(scope="module")
def proxy(ranker):
    with proxy_to(ranker) as url:
        yield url


@pytest.fixture(scope="module")
def ranking(ranker):
    with DecisionClient("my-endpoint", endpoint_url=ranker) as client:
        return client.rank(QUERY, DOCUMENTS)


@pytest.fixture(scope="module")
def expected(ranking):
    return [[each.index, each.score] for each in ranking]


@pytest.fixture(scope="module")
def from_cohere(ranker, proxy):
    """One run of the recipe and of each other client, since importing the SDK is slow."""
    with idle_endpoint(ranker, None, "unused") as idle:
        idle.become("component", refusals=1, component="my-endpoint")
        then = f"""
import asyncio, json
from decision_client.transport import SageMakerTransport

transport = SageMakerTransport("my-endpoint", endpoint_url={idle.url!r})
clients = dict(
    v1=cohere.Client("unused", base_url={ranker!r}),
    v2=co,
    proxy_v1=cohere.Client("unused", base_url={proxy!r}),
    proxy_v2=cohere.ClientV2("unused", base_url={proxy!r}),
    sagemaker_v1=cohere.SagemakerClient(aws_region="us-east-1"),
    sagemaker_v2=signed,
    transport=cohere.ClientV2("unused", httpx_client=httpx.Client(transport=transport)),
)
asked, rankings, errors = dict(model="my-endpoint", **{ASKED}), dict(), dict()
for name, client in clients.items():
    rankings[name] = client.rerank(**asked).results
    try:
        client.rerank(**asked, top_n=-1)
    except cohere.core.ApiError as error:
        errors[name] = [type(error).__name__, error.status_code, error.body]
awaited = cohere.AsyncClientV2("unused", httpx_client=httpx.AsyncClient(transport=transport))
rankings["async"] = asyncio.run(awaited.rerank(**asked)).results
asked["documents"] = [dict(text=text) for text in asked["documents"]]
[best] = clients["v1"].rerank(**asked, top_n=1, return_documents=True).results
print(json.dumps(dict(
    rankings=dict((k, [(r.index, r.relevance_score) for r in v]) for k, v in rankings.items()),
    errors=errors,
    best=[best.document.text, best.relevance_score],
    signed_for=list(signed_for),
)))
"""
        *recipe, found = run_python("Ranking with Cohere's SDK", then, ranker, first=TO_LOOPBACK)
    return json.loads(found) | {"recipe": recipe}


def test_our_client_finds_the_answer_and_the_double_replies_alike(ranking):
    assert [each.candidate for each in ranking] == [DOCUMENTS[at] for at in (1, 2, 0)]
    assert ranking.model
    assert ranking.request_id
    assert ranking.input_tokens > 0
    fake = DecisionClient(connection=FakeEndpoint([0.1, 0.9, 0.5])).rank(QUERY, DOCUMENTS)
    assert shape(fake.raw) == shape(ranking.raw)


@pytest.mark.parametrize(
    "change",
    [
        {"query": None},
        {"query": " "},
        {"documents": ["a", None]},
        {"documents": ["a", 3]},
        {"documents": ["a"] * (MAX_CANDIDATES + 1)},
    ],
)
def test_the_double_refuses_what_the_ranker_does(ranker, change):
    refusals = []
    for client in DecisionClient(url=ranker), DecisionClient(connection=FakeEndpoint({})):
        with client, pytest.raises(InvalidRequestError, match=next(iter(change))) as raised:
            client.rank(*(ASKED | change).values())
        refusals.append((raised.type, raised.value.status, raised.value.code))
    assert refusals[0] == refusals[1]


def test_every_client_of_coheres_gets_our_ranking(from_cohere, expected):
    assert from_cohere["recipe"] == ["1", "1"]
    assert list(from_cohere["rankings"].values()) == [expected] * 8
    assert from_cohere["best"] == [DOCUMENTS[1], expected[0][1]]
    url = "https://runtime.sagemaker.us-east-1.amazonaws.com/endpoints/my-endpoint/invocations"
    assert from_cohere["signed_for"] == [[url, "us-east-1", "sagemaker"]]


def test_coheres_errors_name_the_cause(from_cohere):
    assert len(from_cohere["errors"]) == 7
    for name, (kind, status, body) in from_cohere["errors"].items():
        if name.startswith("sagemaker"):
            assert (status, "top_n" in body["OriginalMessage"]) == (424, True)
        else:
            assert (kind, "top_n" in body["message"]) == ("BadRequestError", True)


def test_litellm_on_both_routes(ranker, proxy, expected):
    then = f"""
import json
for base in {[ranker, proxy, f"{proxy}/v1/rerank"]}:
    reply = litellm.rerank(model="cohere/any", api_base=base, api_key="unused", **{ASKED})
    print(json.dumps([(r["index"], r["relevance_score"]) for r in reply.results]))
"""
    recipe, *rankings = run_python("Ranking with LiteLLM", then, ranker)
    assert (recipe, list(map(json.loads, rankings))) == ("1", [expected] * 3)


def test_the_reply_is_what_opensearchs_connector_can_read(ranker):
    """The rules are those of ml-commons' CohereRerankPostProcessFunction and its JSON parser."""
    [action] = json.loads(*examples("integrations.md", "OpenSearch", "json"))["actions"]
    # A hit that lacks the field is sent as an empty text, and no hit is too long to be sent.
    hits = [*DOCUMENTS, "", words(2000, 0), *(words(6, seed) for seed in range(20))]
    parameters = {"query": json.dumps(QUERY)[1:-1], "documents": json.dumps(hits)}
    body = re.sub(r"\$\{parameters\.(\w+)\}", lambda at: parameters[at[1]], action["request_body"])
    path = action["url"].partition(".amazonaws.com")[2]

    reply = Caller(ranker).send(action["method"], path, body.encode(), action["headers"])

    assert reply.status == 200, reply.content
    results = json.loads(reply.content, parse_float=lambda text: ("Double", text))["results"]
    # Each index is cast to Integer, and is a place in an array as long as the results.
    assert sorted(result["index"] for result in results) == list(range(len(hits)))
    # Each score is cast to Double. The parser makes an Integer of 0 or 1, and a BigDecimal of
    # a number with more than 18 characters, and either fails the whole search.
    scores = [result["relevance_score"] for result in results]
    assert [s for s in scores if not isinstance(s, tuple) or len(s[1]) > 18] == []
    assert min(float(text) for _, text in scores) < 1e-4  # the longest to write
