"""The result of a ranking's evaluation: its summary, its page and its sheet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from decision_lab.evaluation.metrics import Metrics, without_places
from decision_lab.evaluation.predictions import REPORT
from decision_lab.evaluation.ranking.metrics import measure_rankings
from decision_lab.evaluation.ranking.stored import RankedQuery
from decision_lab.evaluation.report.markup import Markup, document, section, table, tag, tiles
from decision_lab.evaluation.report.pages import MOST_ROWS, failures, page_title, remarks, text_cell
from decision_lab.evaluation.results import Evaluation, write_report
from decision_lab.evaluation.wording import (
    RANKING_MEASURES,
    cost,
    duration,
    quoted,
    score,
    shortened,
    source_cautions,
)
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.tables.writers.sheet import Column, write_sheet
from decision_lab.text import aligned, printable

_DEFINITIONS = (
    "nDCG@10 is 1 for the best order of the first ten candidates. A hit is a candidate with its "
    "query's highest grade: MRR is the mean of 1 over the first hit's rank, and the top hit is how "
    "often one comes first. Equal scores count as every order of them. The ranges are 95% "
    "intervals over queries."
)
_SHEET_TEXTS = [Column("query", 50), Column("first", 60), Column("best", 60)]
_SHEET_FIGURES = [
    Column(name, 20 if name == "file" else 12)
    for name in ("file", "first_row", "first_grade", "best_row", "best_grade", "best_rank", "ndcg")
]


@dataclass(frozen=True, kw_only=True)
class RankingEvaluation(Evaluation):
    """How a model ranked graded candidates. It has `rankings`, and no `predictions`."""

    rankings: Sequence[RankedQuery] = field(repr=False)

    def page(self) -> str:
        metrics = without_places(self.metrics) if self.hide_cases else self.metrics
        shown = () if self.hide_cases else self.rankings
        failed = ((query_cell(q), q.error_code, q.error) for q in shown if q.failed)
        return document(
            page_title("Ranking", metrics),
            tag("p", about(metrics), class_="note"),
            *remarks(_cautions(metrics), metrics),
            tiles([*_figures(metrics), *_facts(metrics)]),
            section("Beside other orders", _DEFINITIONS, _table(_orders(metrics))),
            *failures(failed, metrics, "Query", "Queries"),
            *(
                section(f"By {key}", "The weakest first.", _table(_weakest_first(slices)))
                for key in ("file", "family")
                if (slices := metrics[f"by_{key}"])
            ),
            *([_worst_queries(shown)] if shown else ()),
        )

    def __str__(self) -> str:
        lines = [*_cautions(self.metrics), *self.metrics["run"].get("notes", ())]
        if failed := next((each for each in self.rankings if each.failed), None):
            lines.append(f"First failure, at {failed.file}:{failed.rows[0]}: {failed.error}")
        if self.folder:
            lines.append(f"Report: {self.folder / REPORT}")
        blocks = [aligned(_rows(_orders(self.metrics))), aligned(_facts(self.metrics))]
        return "\n\n".join([*blocks, "\n".join(map(printable, lines))]).rstrip()


def write_ranking_run(
    folder: Path | None,
    rankings: Sequence[RankedQuery],
    facts: Mapping[str, Any],
    *,
    hide_cases: bool,
) -> RankingEvaluation:
    """Writes metrics.json and report.html, unless `folder` is None."""
    metrics = measure_rankings(rankings, facts)
    run = RankingEvaluation(
        predictions=(), rankings=rankings, metrics=metrics, folder=folder, hide_cases=hide_cases
    )
    write_report(run)
    return run


def write_misses(output: Output, run: RankingEvaluation) -> int:
    """Lists the queries that do not start with a hit, the worst first. Returns their number."""
    columns = [*(() if run.hide_cases else _SHEET_TEXTS), *_SHEET_FIGURES]
    files = {name: f"File {number}" for number, name in enumerate(run.metrics["files"], 1)}
    rows = []
    for each in _worst_first(run.rankings):
        first, best, rank = _first_and_best(each)
        if rank > 1:
            texts = [each.query, each.candidates[first], each.candidates[best], each.file]
            figures = [each.rows[first], each.grades[first], each.rows[best], each.grades[best]]
            start = [files[each.file]] if run.hide_cases else texts
            rows.append([*start, *figures, rank, round(each.figures.ndcg, 4)])
    with sole_writer(output.path), output.drafting() as draft:
        write_sheet(draft.path, columns, rows)
    return len(rows)


def about(metrics: Metrics) -> str:
    """One line on what was asked, and which model answered."""
    checksum = (metrics["scoring"] or {}).get("model_sha256")
    concurrency = metrics["run"].get("concurrency")
    facts = [
        f"{metrics['count']:,} queries",
        metrics["criterion"] and f"ranked by {quoted(metrics['criterion'], 300)}",
        metrics["model"],
        checksum and f"SHA-256 {str(checksum)[:12]}",
        metrics["target"],
        concurrency and f"{concurrency} at a time",
    ]
    return " · ".join(str(fact) for fact in facts if fact)


def query_cell(ranked: RankedQuery) -> Markup:
    return text_cell(ranked.query, f"{ranked.file}:{ranked.rows[0]}")


def first_cell(ranked: RankedQuery) -> str:
    """The candidate that was put first, with the query's nDCG."""
    if ranked.failed:
        return "(failed)"
    first = ranked.best_first()[0]
    remark = f"{_graded(ranked, first)} · nDCG@10 {score(ranked.figures.ndcg)}"
    return text_cell(ranked.candidates[first], remark)


def _graded(ranked: RankedQuery, at: int) -> str:
    given = f" · score {ranked.scores[at]:.3g}" if ranked.scores else ""
    return f"row {ranked.rows[at]} · grade {ranked.grades[at]:g}{given}"


def _figures(figures: Metrics) -> Iterator[tuple[str, str, str]]:
    for key, (name, show) in RANKING_MEASURES.items():
        yield name, show(figures[key]), " to ".join(map(show, figures[f"{key}_interval"]))


def _facts(metrics: Metrics) -> Iterator[tuple[str, str, str]]:
    yield "Queries", f"{metrics['count']:,}", f"with {metrics['candidates']:,} candidates"
    yield "Failed", f"{metrics['failed']:,}", "each counts as 0"
    if (latency := metrics["latency_seconds"])["p50"] is not None:
        yield "Latency p50", duration(latency["p50"]), f"a query; p95 {duration(latency['p95'])}"
    if metrics["queries_per_second"]:
        yield "Cost per 1,000", *cost(metrics)


def _orders(metrics: Metrics) -> dict[str, Metrics]:
    return {
        "The model": metrics,
        "The file's order": metrics["file_order"],
        "A random order": metrics["random_order"],
    }


def _weakest_first(slices: Mapping[str, Metrics]) -> dict[str, Metrics]:
    ordered = sorted(slices.items(), key=lambda item: item[1]["ndcg"])
    return {f"{name} ({figures['count']:,})": figures for name, figures in ordered}


def _rows(named: Mapping[str, Metrics]) -> Iterator[list[str]]:
    yield ["", *(name for name, _ in RANKING_MEASURES.values())]
    for name, figures in named.items():
        yield [name, *(f"{value} ({reach})" for _, value, reach in _figures(figures))]


def _table(named: Mapping[str, Metrics]) -> Markup:
    header, *rows = _rows(named)
    cells = ([tag("div", shortened(name, 200), class_="name"), *rest] for name, *rest in rows)
    return table(header, cells, "numbers")


def _cautions(metrics: Metrics) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    baselines = {"a random order": metrics["random_order"]}
    if metrics["file_order"]["ndcg"] > 1 - 1e-9:
        yield "The file is sorted by grade, so its order is no baseline. The model did not see it."
    else:
        baselines["the file's order"] = metrics["file_order"]
    for name, figures in baselines.items():
        if (better := figures["against_model"]["better"]) != "second":
            how = "worse" if better else "not clearly better"
            yield f"The model is {how} than {name}, whose nDCG@10 is {score(figures['ndcg'])}."
            break
    if count := metrics["all_tied"]:
        yield f"Queries in which every candidate got the same score: {count:,}."
    yield from source_cautions(metrics)


def _worst_first(rankings: Sequence[RankedQuery]) -> list[RankedQuery]:
    flawed = (each for each in rankings if not each.failed and each.figures.ndcg < 1 - 1e-9)
    return sorted(flawed, key=lambda each: each.figures.ndcg)


def _first_and_best(ranked: RankedQuery) -> tuple[int, int, int]:
    """The positions of the first candidate and of the first hit, and that hit's rank."""
    order = ranked.best_first()
    best = max(order, key=ranked.grades.__getitem__)
    return order[0], best, order.index(best) + 1


def _worst_queries(rankings: Sequence[RankedQuery]) -> Markup:
    rows, flawed = [], _worst_first(rankings)
    for each in flawed[:MOST_ROWS]:
        _, best, rank = _first_and_best(each)
        hit = text_cell(each.candidates[best], f"{_graded(each, best)} · rank {rank}")
        rows.append([query_cell(each), first_cell(each), hit if rank > 1 else "The same"])
    if not rows:
        return section("Worst queries", "Every query that was answered is in the best order.")
    return section(
        "Worst queries",
        f"The {len(rows)} worst of the {len(flawed):,} that are not in the best order. Check their "
        "grades too. To get all that do not start with a hit, run decisions report on this folder "
        "with --sheet FILE.xlsx.",
        table(["Query", "Ranked first", "Graded highest"], rows, "cases"),
    )
