"""`rank` of both clients, on the test double and on replies that no runtime should send."""

import asyncio
import datetime
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from decision_client import (
    AsyncDecisionClient,
    BusyError,
    DecisionClient,
    EndpointWarning,
    InvalidRequestError,
    Reply,
    Retry,
    ServerError,
)
from decision_client.testing import FakeAnswer, FakeEndpoint
from decision_core.limits import MAX_CANDIDATES


@pytest.fixture(params=["blocking", "asyncio"])
def rank(request):
    def call(fake, *arguments, **options):
        settings = {"connection": fake, "retry": Retry(first_delay_seconds=0)}
        if request.param == "blocking":
            return DecisionClient(**settings).rank(*arguments, **options)
        return asyncio.run(AsyncDecisionClient(**settings).rank(*arguments, **options))

    return call


def replying(*pairs, **fields):
    results = [{"index": index, "relevance_score": score} for index, score in pairs]
    return FakeEndpoint(Reply(json.dumps({"results": results} | fields).encode(), request_id="r"))


def test_the_callers_own_objects_come_back_best_first(rank):
    products = ["a kettle", {"name": "tent"}, "a stove"]
    fake = FakeEndpoint(BusyError, FakeAnswer([0.1, 0.9, 0.5], answered_by="fallback"))
    ranking = rank(fake, "camping", iter(products), top_n=2, criterion="Would they buy it?")

    assert [(each.index, each.score) for each in ranking] == [(1, 0.9), (2, 0.5)]
    assert ranking[0].candidate is products[1]
    assert ranking[1:] == [ranking[-1]]
    assert (ranking.model, ranking.answered_by, ranking.request_id) == (
        "fake",
        "fallback",
        "fake-2",
    )
    assert (ranking.input_tokens, ranking.scoring) == (0, ranking.raw["scoring"])
    sent = {"query": "camping", "documents": products, "top_n": 2}
    assert [r.body for r in fake.requests] == [sent | {"criterion": "Would they buy it?"}] * 2


def test_no_candidates_send_no_request(rank):
    ranking = rank(fake := FakeEndpoint(), "camping", [], top_n=3)
    assert (list(ranking), bool(ranking), fake.requests) == ([], False, [])


def test_the_values_of_a_data_frame_are_sent_as_a_states_are(rank):
    frame = pd.DataFrame({"name": ["tent", "stove"], "price": [99.5, np.nan]})
    rows = [row for _, row in frame.iterrows()]
    query = {"since": datetime.date(2026, 3, 1), "most": Decimal("100"), "people": np.int64(2)}
    fake = FakeEndpoint([0.2, 0.7])

    assert rank(fake, query, rows, top_n=np.int64(1))[0].candidate is rows[1]
    assert fake.requests[0].query == {"since": "2026-03-01", "most": 100, "people": 2}
    assert fake.requests[0].candidates == [{"name": "tent", "price": 99.5}, {"name": "stove"}]
    for column in frame["name"][::-1], np.array(["stove", "tent"]):
        assert rank(fake, "q", column)[0].candidate == "tent"


def test_candidates_are_read_on_the_callers_thread(rank):
    with closing(sqlite3.connect(":memory:")) as database:
        names = (name for [name] in database.execute("VALUES ('stove'), ('tent')"))
        assert rank(FakeEndpoint({"tent": 0.8}), "q", names)[0].candidate == "tent"


@pytest.mark.parametrize(
    ("candidates", "top_n", "message"),
    [
        ("a tent", None, "not one string"),
        ({"name": "tent"}, None, "not one object"),
        (None, None, "not one object"),
        (pd.DataFrame({"name": ["tent"]}), None, "not a table"),
        ([object()], None, "cannot be written as JSON"),
        *((["a tent"], top_n, "whole number, 1 or more") for top_n in (0, -1, 1.5, "2", True)),
    ],
)
def test_a_slip_is_named_and_nothing_is_sent(rank, candidates, top_n, message):
    with pytest.raises(InvalidRequestError, match=message):
        rank(fake := FakeEndpoint(), "camping", candidates, top_n=top_n)
    assert fake.requests == []


@pytest.mark.parametrize(
    ("fake", "message"),
    [
        *((replying((0, 0.5), (index, 0.4)), "not sent") for index in (2, -1, 1.0, True, "1", [])),
        (replying((0, 0.5), (0, 0.4)), "candidate 0 twice"),
        (replying((1, 0.5)), "ranks 1 candidates instead of 2"),
        *(
            (replying((0, 0.5), (1, score)), "not a number from 0 to 1")
            for score in (8.61, -0.1, float("nan"), 10**400, None, "0.4", True)
        ),
        *(
            (replying(results=results), "not a ranking")
            for results in (None, 3, "text", [None], [[0, 0.5]], [{"index": 0}], {"0": 0.5})
        ),
        (replying((0, 0.5), (1, 0.4), usage=3), "not a ranking"),
        (FakeEndpoint(Reply(b'{"answers": {}}', request_id="r")), "not a ranking"),
    ],
)
def test_a_malformed_reply_is_a_server_error(fake, message):
    with pytest.raises(ServerError, match=message) as raised:
        DecisionClient(connection=fake).rank("q", ["a", "b"])
    assert (raised.value.code, raised.value.request_id) == ("invalid_response", "r")


def test_another_server_may_neither_sort_nor_cut(rank):
    ranking = rank(replying((0, 0), (1, 1), (2, 0.5)), "q", list("abc"), top_n=2)
    assert [(each.candidate, each.score) for each in ranking] == [("b", 1.0), ("c", 0.5)]
    assert (ranking.model, ranking.scoring, ranking.input_tokens) == ("", None, None)


def test_the_endpoints_warning_is_issued(rank):
    with pytest.warns(EndpointWarning, match="it was cut"):
        rank(replying((0, 0.5), warnings=["it was cut"]), "q", ["a"])


def test_the_double_has_the_runtimes_limit():
    client = DecisionClient(connection=FakeEndpoint({}))
    assert len(client.rank("q", ["a"] * MAX_CANDIDATES, top_n=5000)) == MAX_CANDIDATES
    with pytest.raises(InvalidRequestError, match="documents"):
        client.rank("q", ["a"] * (MAX_CANDIDATES + 1))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ([0.5], "a score for each"),
        ("ab", "a score for each"),
        ([0.5, 2], "from 0 to 1"),
        ({"c": 0.5}, "'c', which is not a candidate"),
    ],
)
def test_a_script_that_does_not_fit_fails_the_test(step, message):
    with pytest.raises(AssertionError, match=message):
        DecisionClient(connection=FakeEndpoint(step)).rank("q", ["a", "b"])
