"""`evaluate`, `report`, `compare` and `predict` on tables of queries and candidates."""

import csv
import json
import random
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from aiohttp import web
from sklearn.metrics import ndcg_score

from decision_cli.main import main
from decision_client import DecisionClient, DecisionError, YesNo
from decision_client.testing import FakeEndpoint
from decision_lab import Limits, TableOptions, calibrate, evaluate, predict
from tests.evaluation.support import answered, saved, stored

HEADER = "query,candidate,grade\n"
SMALL = HEADER + "shoes,boot 0.2,0\nshoes,clog 0.9,2\nhats,cap 0.8,0\nhats,fez 0.4,1\n"


def said(candidate):
    """A candidate ends in the score that it is to get."""
    text = candidate if isinstance(candidate, str) else list(candidate.values())[-1]
    return float(text.split()[-1])


def ranker(score=said, model="ranker", refuse="too long"):
    async def respond(request):
        body = await request.json()
        if refuse in json.dumps(body):
            return web.json_response({"error": "no", "code": "max_tokens_exceeded"}, status=400)
        scores = enumerate(map(score, body["documents"]))
        results = [{"index": at, "relevance_score": value} for at, value in scores]
        return web.json_response({"results": results, "model": model})

    return respond


def judged(count=30, size=12, seed=0):
    """Rows whose scores follow their grades loosely, with many ties."""
    chance = random.Random(seed)
    grades = ((q, c, c % 3) for q in range(count) for c in range(size))
    return [
        {
            "query": f"query {q}",
            "candidate": f"item-{q}-{c} {(grade + chance.randrange(4)) / 5}",
            "grade": grade,
        }
        for q, c, grade in grades
    ]


def write(rows, name="t.csv"):
    Path(name).write_text(rows if isinstance(rows, str) else pd.DataFrame(rows).to_csv(index=False))


@pytest.fixture
def endpoint(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script.play(ranker())
    return script


@pytest.fixture
def decisions(endpoint, capsys):
    """Runs a command, checks its status, and gives all that it printed."""

    def run(command, status=0):
        words = shlex.split(command)
        target = ["--url", endpoint.url] if words[0] in ("evaluate", "predict") else []
        found, printed = main([*words, *target]), capsys.readouterr()
        assert found == status, printed
        return printed.out + printed.err

    return run


@pytest.fixture
def scored(decisions):
    def run(rows, flags=""):
        write(rows)
        shutil.rmtree("run", ignore_errors=True)
        decisions(f"evaluate t.csv --out run {flags}")
        return stored(Path("run"))

    return run


def sent(endpoint):
    return [json.loads(body) for body in endpoint.bodies]


def test_scattered_rows_give_scikit_learns_ndcg_for_the_model_and_the_files_order(scored):
    random.Random(1).shuffle(rows := judged())
    lines, metrics = scored(rows)
    queries = [each for _, each in pd.DataFrame(rows).groupby("query")]
    grades = [list(each.grade) for each in queries]
    for figures, scores in [
        (metrics, [list(map(said, each.candidate)) for each in queries]),
        (metrics["file_order"], [range(12, 0, -1)] * 30),
        (metrics["random_order"], [[0] * 12] * 30),
    ]:
        assert figures["ndcg"] == pytest.approx(ndcg_score(grades, scores, k=10))
        assert figures["ndcg_interval"][0] < figures["ndcg"] < figures["ndcg_interval"][1]
    assert (metrics["count"], metrics["candidates"], metrics["failed"]) == (30, 360, 0)
    assert {(line["format"], line["version"]) for line in lines} == {("decision-ranking", 1)}
    assert metrics["file_order"]["against_model"]["better"] == "second"


def test_a_file_sorted_by_grade_does_not_flatter_a_constant_scorer(endpoint, decisions):
    endpoint.play(ranker(lambda _: 0.5))
    write(sorted(judged(), key=lambda row: -row["grade"]))
    printed, (_, metrics) = decisions("evaluate t.csv --out run"), stored(Path("run"))
    for name in ("ndcg", "mrr", "top_hit"):
        assert metrics[name] == metrics["random_order"][name] < 0.8 < metrics["file_order"][name]
    assert "sorted by grade" in printed
    assert "not clearly better than a random order" in printed
    assert "every candidate got the same score: 30." in printed


def test_the_endpoint_sees_neither_the_grades_nor_the_files_order(endpoint, scored):
    scored(judged(1))
    scored(judged(1)[::-1])
    first, second = sent(endpoint)
    assert first == second
    assert first.keys() == {"query", "documents"}


def test_other_columns_make_objects_and_a_criterion_is_sent(endpoint, scored):
    table = "Ask,Shop,Title,Text,Stars,answer\nq,s,A,a 0.1,1,secret\nq,s,B,b 0.2,5,secret\n"
    flags = "--query-column ask --query-column shop --candidate-column title "
    _, metrics = scored(
        table, flags + "--candidate-column text --label-column stars --criterion Buy?"
    )
    [body] = sent(endpoint)
    assert (body["query"], body["criterion"]) == ({"ask": "q", "shop": "s"}, "Buy?")
    assert {"title": "A", "text": "a 0.1"} in body["documents"]
    assert "secret" not in json.dumps(body)
    assert (metrics["ndcg"], metrics["criterion"]) == (1, "Buy?")


@pytest.mark.parametrize(
    ("column", "flags", "count"),
    [
        ("qid", "", 2),
        ("Query ID", "", 2),
        ("group", "", 2),
        ("asin", "--group-column asin", 2),
        ("group", "--ignore-column group", 1),
    ],
)
def test_one_text_about_two_products_is_two_queries(scored, column, flags, count):
    rows = "1,Fits?,a 0.9,1\n2,Fits?,c 0.2,1\n1,Fits?,b 0.8,0\n2,Fits?,d 0.1,0\n"
    _, metrics = scored(f"{column},{HEADER}{rows}", flags)
    assert (metrics["count"], metrics["ndcg"] == 1) == (count, count == 2)


def test_a_query_is_not_split_by_what_cannot_be_seen(scored):
    spellings = ["café au lait", "cafe\u0301 au lait", "café\u00a0au  lait", "café au lait\u200b"]
    [line], _ = scored(HEADER + "".join(f"{q},c 0.{n},{n}\n" for n, q in enumerate(spellings)))
    assert (line["query"], line["grades"]) == (spellings[0], [0, 1, 2, 3])


def test_what_cannot_be_scored_is_left_out_unasked_and_counted(endpoint, scored):
    more = "zeros,a 0,0\nzeros,b 0,0\ntwos,a 0,2\ntwos,b 0,2\none,a 0,1\nhats, ,2\nhats,new 1,\n"
    _, metrics = scored(SMALL + more, "--skip-unlabelled")
    assert {body["query"] for body in sent(endpoint)} == {"shoes", "hats"}
    assert (metrics["mrr"], metrics["top_hit"]) == (0.75, 0.5)
    assert metrics["run"]["notes"] == [
        "Queries left out because their grades are all equal: 3.",
        "Rows left out because they have no candidate: 1.",
        "Rows left out because they have no grade: 1.",
    ]


def test_repeated_rows_count_once_with_their_mean_grade(scored):
    once, twice = scored(judged())[1], scored(judged() * 2)[1]
    assert (twice["ndcg"], twice["mrr_interval"]) == (once["ndcg"], once["mrr_interval"])
    lines, metrics = scored(SMALL + "shoes,boot 0.2,1\n")
    assert lines[0]["grades"] == [0.5, 2]
    assert "grades differ, and are averaged: 1." in metrics["run"]["notes"][-1]


@pytest.mark.parametrize(
    ("low", "high", "flags", "grades"),
    [
        ('"0,0"', '"1,0"', "", [0, 1]),
        ('"0,5"', "1.333", "", [0.5, 1.333]),
        ("No", "YES", "", [0, 1]),
        ("false", "TRUE", "", [0, 1]),
        ("Bad", "exact", "--map-label bad=0 --map-label Exact=3", [0, 3]),
        ("-1", "1", "--map-label=-1=0", [0, 1]),
    ],
)
def test_grades_as_people_write_them(scored, low, high, flags, grades):
    [line], _ = scored(f"{HEADER}q,a 0.1,{low}\nq,b 0.2,{high}\n", flags)
    assert line["grades"] == grades


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (SMALL + "hats,a 0,good\n", "", "row 6: the grade 'good' is not a plain number"),
        (SMALL + 'hats,a 0,"1,000"\n', "", "'1,000' is not a plain number"),
        (SMALL + "hats,a 0,-2\n", "", "--map-label=-2=0"),
        (SMALL + "hats,a 0,1e+300\n", "", "is above"),
        (SMALL + "hats,a 0,\n", "", "row 6: it has no grade"),
        (SMALL + ",a 0,1\n", "", "row 6: it has a candidate and no query"),
        (f"qid,{HEADER}1,q,a 0,1\n,q,b 0,0\n", "", "only some rows of its query have a 'qid'"),
        (f"qid,{HEADER}1,q,a 0,1\n2,q,b 0,0\n", "", "need the same query and the same 'qid'"),
        (HEADER + "q,a 0,0\nq,b 0,0\n", "", "no query in t.csv has candidates with different"),
        (HEADER, "", "no graded candidate"),
        ("query,candidate\nq,a\n", "", "'grade' or 'label'"),
        ("q,c,grade\nq,a,1\n", "", "--query-column and --candidate-column"),
        (SMALL, "--candidate-column grade", "holds the grades"),
        (SMALL, "--group-column asin", "no header with the column 'asin'"),
        (SMALL, "--slice-column candidate", "the same in all the rows of a query"),
        (SMALL, "--other-columns", "a ranking has no --text-column or --other-columns"),
        (SMALL, "--question Good?", "A ranking takes no question"),
        (SMALL, "--orders 2", "a ranking takes no --orders"),
        (SMALL, "--criterion ' '", "--criterion must be a text"),
        (SMALL, "--min-accuracy 0.9", "use --min-ndcg"),
        ("text,label\na,b\nc,d\n", "--question Which? --min-ndcg 0.9", "is for a ranking"),
        ("text,label\na,b\nc,d\n", "--question Which? --criterion Buy?", "takes no --question"),
    ],
)
def test_bad_input_is_refused_before_anything_is_asked(endpoint, decisions, table, flags, message):
    write(table)
    assert message in decisions(f"evaluate t.csv --out run {flags}", 2)
    assert not endpoint.bodies


def test_over_a_thousand_candidates_are_split_and_joined_again(endpoint, scored):
    rows = [{"query": "q", "candidate": f"c {n / 2000}", "grade": n % 7} for n in range(1100)]
    [line], _ = scored(rows)
    assert line["scores"] == [n / 2000 for n in range(1100)]
    assert max(len(body["documents"]) for body in sent(endpoint)) == 20


def test_scores_of_two_models_are_not_ranked_against_each_other(endpoint, decisions):
    write(judged(1, 30))
    endpoint.play(ranker(), ranker(model="fallback"))
    assert "two models scored" in decisions("evaluate t.csv --out run --concurrency 1", 1)
    endpoint.play(ranker())
    decisions("evaluate t.csv --out run")


def test_a_failed_query_counts_as_zero_and_alone_is_asked_again(endpoint, decisions):
    write(SMALL)
    endpoint.play(ranker(refuse="hats"))
    printed = decisions("evaluate t.csv --out run --min-ndcg 0.6", 1)
    assert "nDCG@10 0.5000 is below --min-ndcg 0.6" in printed
    assert "First failure, at t.csv:4" in printed
    endpoint.play(ranker())
    decisions("evaluate t.csv --out run --min-ndcg 0.6")
    # The first request checks that the model is the same.
    assert [body["query"] for body in sent(endpoint)] == ["shoes", "hats"]


@pytest.mark.parametrize("respond", [ranker(refuse=" "), ranker(lambda _: 8.6)])
def test_a_run_with_no_usable_reply_fails_with_no_limit(endpoint, decisions, respond):
    write(SMALL)
    endpoint.play(respond)
    assert "every request failed" in decisions("evaluate t.csv --out run", 1)


def test_a_limit_takes_whole_queries_and_no_answer_is_paid_for_twice(endpoint, decisions):
    write(judged())
    decisions("evaluate t.csv --out run --limit 5")
    assert [len(line["grades"]) for line in stored(Path("run"))[0]] == [12] * 5
    write([row | {"grade": 2 - row["grade"]} for row in reversed(judged())])
    for limit in (20, 5, 20):
        printed = decisions(f"evaluate t.csv --out run --limit {limit}")
    assert "worse than a random order" in printed
    assert len(endpoint.bodies) == 20 + 3


def test_another_run_never_takes_the_place_of_a_stored_one(endpoint, decisions):
    write(SMALL)
    write(judged(), "other.csv")
    write("text,label\na,b\nc,d\n", "cases.csv")
    decisions("evaluate t.csv --out run")
    before = stored(Path("run"))
    assert "another --criterion" in decisions("evaluate t.csv --out run --criterion Buy?", 2)
    assert "other queries" in decisions("evaluate other.csv --out run", 2)
    assert "holds a ranking" in decisions("evaluate cases.csv --question Which? --out run", 2)
    with (
        DecisionClient(connection=FakeEndpoint([1, 0])) as other,
        pytest.raises(DecisionError) as e,
    ):
        evaluate("t.csv", client=other, out="run")
    assert f"holds a run on {endpoint.url}" in str(e.value)
    endpoint.play(ranker(model="new"))
    assert "run holds answers from another model" in decisions("evaluate t.csv --out run", 2)
    Path("run/predictions.jsonl.progress").unlink()
    assert "cannot be resumed" in decisions("evaluate t.csv --out run", 2)
    assert stored(Path("run")) == before
    saved(Path("answers"), answered({("a", "b"): 3}))
    assert "that is no ranking" in decisions("evaluate t.csv --out answers", 2)


def test_the_report_is_drawn_again_with_the_worst_query_first(decisions):
    table = SMALL + "<b>socks,=sock 0.9,0\n<b>socks,hose 0.5,0\n<b>socks,tube 0.1,3\n"
    write(f"family,{HEADER}" + "".join(f"{r[0]},{r}\n" for r in table.splitlines()[1:]))
    decisions("evaluate t.csv --out run --hourly-price 1")
    page, before = Path("run/report.html").read_text(), stored(Path("run"))
    assert page.index("&lt;b&gt;socks") < page.index("hats")
    assert "shoes" not in page
    assert before[1]["by_family"]["s"]["ndcg"] == 1
    assert before[1]["usd_per_1000"] > 0
    Path("run/report.html").unlink()
    assert "Sheet of mistakes (2)" in decisions("report run --sheet worst.csv")
    assert (Path("run/report.html").read_text(), stored(Path("run"))) == (page, before)
    worst = pd.read_csv("worst.csv").iloc[0]
    assert list(worst[["first", "best", "best_rank", "ndcg"]]) == ["'=sock 0.9", "tube 0.1", 3, 0.5]
    assert "takes no --promise" in decisions("report run --promise calibration.json", 2)


def test_hidden_cases_are_in_no_page_or_sheet(endpoint, decisions):
    write(SMALL + "too long,a 0,1\ntoo long,b 0,0\n", "private.csv")
    decisions("evaluate private.csv --out run --hide-cases")
    endpoint.play(ranker(lambda each: 1 - said(each)))
    decisions("evaluate private.csv --out other")
    decisions("report run --sheet worst.csv")
    decisions("compare run other --out both --hide-cases")
    for name in ("run/report.html", "worst.csv", "both/comparison.html"):
        secrets = ("shoes", "hats", "fez", "too long", "private", "127.0.0.1")
        assert [word for word in secrets if word in Path(name).read_text()] == []
    assert "max_tokens_exceeded" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade the library"),
        ({"scores": [0.5]}, "each candidate must have"),
        ({"grades": [0, 0]}, "the grades must differ"),
        ({"grades": [0, "1"]}, "must be a number"),
    ],
)
def test_a_later_or_damaged_run_is_refused(scored, decisions, change, message):
    lines, _ = scored(SMALL)
    write("".join(json.dumps(line | change) + "\n" for line in lines), "run/predictions.jsonl")
    assert message in decisions("report run", 2)


def test_compare_pairs_queries_and_fails_only_a_clear_loss(endpoint, decisions):
    write(judged())
    write(judged(31, seed=1)[::-1], "alike.csv")
    decisions("evaluate t.csv --out good")
    decisions("evaluate alike.csv --out alike")
    endpoint.play(ranker(lambda each: min(said(each), 0.4)))
    decisions("evaluate t.csv --out bad")
    printed = decisions("compare good alike --fail-if-worse")
    assert "Queries in both runs: 30. Left out, being only in alike: 1." in printed
    assert "bad is worse. nDCG@10 fell" in decisions("compare good bad --fail-if-worse --out c", 1)
    assert "good is better" in decisions("compare bad good --fail-if-worse --out c")
    assert "item-" in Path("c/comparison.html").read_text()
    ndcg = json.loads(Path("c/comparison.json").read_text())["differences"][0]
    assert ndcg["second"] == pytest.approx(stored(Path("good"))[1]["ndcg"])
    write(SMALL)
    decisions("evaluate t.csv --out small")
    assert "no query in common" in decisions("compare good small", 2)


def test_commands_for_questions_refuse_a_ranking(scored, decisions):
    scored(SMALL)
    saved(Path("answers"), answered({("a", "b"): 3}))
    assert "run holds a ranking and answers answers" in decisions("compare answers run", 2)
    assert "cannot be calibrated" in decisions("calibrate run", 2)
    for flags in ("", "--question Good?"):
        assert "no ranker can be trained" in decisions(f"train t.csv --out m.gguf {flags}", 2)


def test_predict_adds_a_score_and_a_rank_within_each_query(endpoint, decisions):
    rows = "1,q,a 0.00000012\n2,q,c 0.5\n\n1,q,b 0.00000013\n1,q,\n2,q,c 0.5\n3,too long,d 1\n"
    write("asin,query,candidate\n" + rows)
    assert "4 ranked (queries: 3) and 2 not" in decisions(
        "predict t.csv --group-column asin --out out.csv", 3
    )
    written = list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [[*row[3:5], *(cell[:5] for cell in row[5:])] for row in written] == [
        ["score", "rank", "error"],
        ["1.2e-07", "2", ""],
        ["0.5", "1", ""],
        [],
        ["1.3e-07", "1", ""],
        ["", "", "empty"],
        ["0.5", "2", ""],
        ["", "", "max_t"],
    ]
    endpoint.play(ranker(refuse="nothing"))
    decisions("predict t.csv --group-column asin --out out.csv")
    assert [body["query"] for body in sent(endpoint)] == ["q", "too long"]
    assert not Path("out.csv.progress").exists()


def test_predict_with_no_question_says_what_it_could_do(decisions):
    write("text\nlate\n")
    printed = decisions("predict t.csv --out out.csv", 2)
    assert "give a --questions file" in printed
    assert "--candidate-column" in printed


def test_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(judged(3)).rename(columns={"query": "search"}).assign(rank=0)
    client = DecisionClient(connection=FakeEndpoint(lambda sent: list(map(said, sent.candidates))))
    table = TableOptions(query_column="search")
    run = evaluate(frame, client=client, table=table, criterion="Buy?", limits=Limits(min_ndcg=1))
    assert (run.ndcg, run.accuracy, len(run.missed_limits)) == (run.metrics["ndcg"], None, 1)
    assert "Worst queries" in run._repr_html_()
    with pytest.raises(DecisionError, match="cannot be calibrated"):
        calibrate(run)
    ranked = pd.DataFrame(predict(frame, client=client, table=table).rows)
    assert list(ranked.score_2) == list(map(said, frame.candidate))
    usual = ranked.groupby("search").score_2.rank(method="first", ascending=False)
    assert list(ranked.rank_2) == list(usual)
    with pytest.raises(DecisionError, match="takes no --question"):
        predict(frame, YesNo("Good?"), client=client, table=table)
    assert list(tmp_path.iterdir()) == []
