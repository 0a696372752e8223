"""Cohere's rerank format, on the pinned ranker, on language models and through a fallback."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from decision_lab.local.models import LocalModel, resolve_model
from tests.support.cross_encoders import BERLIN, PASSAGES
from tests.support.fallbacks import send_lines
from tests.support.native_models import native_model
from tests.support.servers import decision, model, server, words
from tests.support.trained_models import trained_model

ASKED = {"query": BERLIN, "documents": PASSAGES}
TEXTS = [words(count, count) for count in (3, 40, 9, 21, 5, 14)]


@pytest.fixture(scope="module")
def ranker():
    with server(None, resolve_model("minilm-ranker"), SEMIF_THREADS=2) as running:
        yield running


def scores(running, documents, query=BERLIN, **more):
    results = running.ok({"query": query, "documents": documents, **more})["results"]
    return [each["relevance_score"] for each in sorted(results, key=lambda each: each["index"])]


@pytest.mark.parametrize("path", ["/invocations", "/v1/rerank", "/v2/rerank"])
def test_the_best_document_comes_first(ranker, path):
    best, worst = ranker.ok(ASKED | {"model": "any", "api_version": 2}, path)["results"]
    assert (best["index"], worst["index"]) == (1, 0)
    assert 0 < worst["relevance_score"] < 0.05 < 0.99 < best["relevance_score"] < 1


def test_top_n_and_the_documents_themselves(ranker):
    documents = [{"text": text, "id": at} for at, text in enumerate(PASSAGES)]
    asked = ASKED | {"documents": documents, "top_n": 1, "return_documents": True}
    [best] = ranker.ok(asked | {"rank_fields": ["text"]})["results"]
    assert best["document"] == documents[1]
    assert best["relevance_score"] == scores(ranker, PASSAGES)[1]


def test_a_score_depends_on_no_other_document_and_no_other_caller(ranker):
    alone = {text: scores(ranker, [text])[0] for text in TEXTS}
    orders = [random.Random(seed).sample(TEXTS, 4) for seed in range(16)]
    with ThreadPoolExecutor(8) as callers:
        found = list(callers.map(lambda order: scores(ranker, order), orders))
    assert found == [[alone[text] for text in order] for order in orders]


def test_a_thousand_documents_are_ranked(ranker):
    documents = [f"item {at}" for at in range(999)] + [PASSAGES[1]]
    results = ranker.ok(ASKED | {"documents": documents})["results"]
    assert (len(results), results[0]["index"]) == (1000, 999)


def test_a_long_document_is_read_to_its_end(ranker):
    filler = words(1500, 0)
    reply = ranker.ok(ASKED | {"documents": [filler, f"{filler}. {PASSAGES[1] * 10}"]})
    assert reply["usage"]["input_tokens"] > 3000
    best, other = (each["relevance_score"] for each in reply["results"])
    assert (reply["results"][0]["index"], best > 100 * other) == (1, True)


def test_a_request_to_cut_documents_gets_a_warning(ranker):
    reply = ranker.ok(ASKED | {"max_tokens_per_doc": 5})
    assert reply["meta"]["warnings"] == [
        "max_tokens_per_doc is ignored: each document is read whole"
    ]
    assert reply["results"] == ranker.ok(ASKED)["results"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"documents": ["a"] * 1001}, "at most 1000 documents, and this one has 1001"),
        ({"documents": ["a", "a " * 4200]}, "documents[1] has 4207 tokens"),
        ({"documents": ["a", 5]}, "documents[1]: Input should be a string"),
        ({"query": "a " * 300}, "query has 300 tokens, and the limit is 254"),
        ({"query": " "}, "query: it must not be empty"),
        ({"top_n": 0}, "top_n: the least that is allowed is 1"),
        ({"criterion": "Is it cheap?"}, "ranks only by relevance"),
        ({"documents": [{"title": "a"}], "rank_fields": ["titel"]}, "no document has any"),
    ],
)
def test_what_cannot_be_ranked_is_refused_with_the_cause(ranker, change, message):
    reply = ranker.post(ASKED | change)
    assert reply.status == 400
    assert message in reply.json["message"]


def test_a_ranker_refuses_a_question_and_a_chat(ranker):
    for body in {"decision": decision()}, {"messages": [{"role": "user", "content": "Hi"}]}:
        reply = ranker.post(body)
        assert (reply.status, b"only ranks" in reply.content) == (400, True)


def test_rankings_come_as_json_lines_too(ranker):
    good, bad = send_lines(ranker, [ASKED | {"id": 7}, ASKED | {"query": ""}])
    assert good["id"] == 7
    assert good["results"] == ranker.ok(ASKED)["results"]
    assert "must not be empty" in str(bad)


def test_a_trained_model_does_not_rank():
    with server(None, LocalModel(path=trained_model(), source="tickets")) as running:
        assert "a trained model does not rank" in running.post(ASKED).json["message"]


def test_a_rankers_fallback_takes_questions_and_criteria():
    fallback = {"SEMIF_FALLBACK_GGUF_PATH": model("hybrid").path}
    with server("packaged", resolve_model("minilm-ranker"), **fallback) as running:
        assert running.ok(ASKED)["answered_by"] == "model"
        assert running.ok(ASKED | {"criterion": "Is it short?"})["answered_by"] == "fallback"
        assert running.decide(decision())["answered_by"] == "fallback"


@pytest.mark.parametrize("layout", ["state-first", "question-first"])
def test_a_language_model_reads_the_query_once(layout):
    query = words(300, "query")
    with server("packaged", SEMIF_LAYOUT=layout) as running:
        usage = running.ok({"query": query, "documents": TEXTS})["usage"]
    assert usage["input_tokens"] - usage["evaluated_tokens"] > (len(TEXTS) - 1) * 300


def test_a_language_models_score_is_its_answer_to_the_criterion(hybrid):
    criterion = "Would this shopper buy it?"
    questions = {
        text: {"type": "noul", "instructions": f"Here is a candidate: {text}\n{criterion}"}
        for text in TEXTS
    }
    answers = hybrid.ok({"state": BERLIN, "questions": questions})["answers"]

    found = scores(hybrid, TEXTS, criterion=criterion)

    assert found == pytest.approx([each["noul"] for each in answers.values()], abs=1e-3)
    assert found != pytest.approx(scores(hybrid, TEXTS), abs=1e-3)


def test_a_ranking_that_cannot_meet_its_deadline_is_refused_for_good():
    documents = [words(200, at) for at in range(200)]
    with server("packaged", "smollm", SEMIF_DEADLINE_SECONDS=5) as running:
        reply = running.post({"query": BERLIN, "documents": documents})
    assert reply.status == 400
    assert "documents is too long for this instance" in reply.json["message"]


@pytest.mark.parametrize("kind", ["kev", "clef", "laya"])
def test_a_native_model_scores_each_document_by_itself(kind):
    with server("recent", native_model(kind)) as running:
        together = scores(running, TEXTS[2:5])
        alone = [scores(running, [text])[0] for text in TEXTS[2:5]]
    assert together == pytest.approx(alone, abs=2e-3)
    assert len(set(together)) == 3
