"""The report of one run, and the comparison of two."""

import heapq
import json
from collections.abc import Iterator, Mapping, Sequence

from decision_lab.evaluation import class_wording, wording
from decision_lab.evaluation.class_changes import ClassChange
from decision_lab.evaluation.comparison import Difference, Pair
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.report.charts import charts
from decision_lab.evaluation.report.markup import Markup, document, section, table, tag
from decision_lab.evaluation.report.questions import question_sections
from decision_lab.evaluation.report.sharing import shareable
from decision_lab.evaluation.report.sheet import surest_mistakes
from decision_lab.evaluation.report.slices import slice_sections
from decision_lab.evaluation.report.verdicts import promise_section
from decision_lab.evaluation.wording import Terms, percent, shortened

_MOST_ROWS, _LEAST_CHANGES = 25, 10


def run_page(predictions: Sequence[Prediction], metrics: Metrics, *, hide_cases: bool) -> str:
    if hide_cases:
        metrics = shareable(metrics)
    promise = promise_section(predictions, metrics)  # which quotes no case
    if hide_cases:
        predictions = ()
    figures = (
        tag("div", tag("dt", name), tag("dd", tag("b", value), tag("small", remark)))
        for name, value, remark in wording.headline(metrics)
    )
    files = shortened(", ".join(metrics["files"]), 120)
    cautions = [*class_wording.cautions(metrics), *wording.cautions(metrics)]
    return document(
        f"Evaluation of {files}" if files else "Evaluation",
        tag("p", _about(metrics), class_="note"),
        promise,
        *(tag("p", text, class_="caution") for text in cautions),
        *(tag("p", text, class_="remark") for text in metrics["run"].get("notes", ())),
        tag("dl", *figures, class_="figures"),
        *_failures(predictions, metrics),
        *question_sections(metrics),
        charts({"": metrics}),
        *_learning(metrics),
        *slice_sections(metrics),
        *(() if hide_cases else _quotes(predictions, wording.terms_of(metrics))),
    )


def comparison_page(
    runs: Mapping[str, Metrics],
    pairs: Sequence[Pair],
    found: Sequence[Difference],
    changes: Sequence[ClassChange],
    scope: str,
    *,
    hide_cases: bool,
) -> str:
    names, terms = list(runs), wording.terms_of(*runs.values())
    header, *rows = wording.difference_rows(found, runs)
    changed = [pair for pair in pairs if pair[0].is_mistake != pair[1].is_mistake]
    second_only = sum(not second.is_mistake for _, second in changed)
    if hide_cases:
        runs = {name: shareable(run) for name, run in runs.items()}
        shared = {(each["key"], each["question"]) for each in runs[names[0]]["questions"]}
        changes = [change for change in changes if (change.key, change.question) in shared]
    return document(
        f"{names[0]} against {names[1]}",
        *(tag("p", f"{name}: {_about(run)}", class_="note") for name, run in runs.items()),
        section(
            "Differences",
            f"{scope} Chance alone gives a change beyond the noise one time in twenty.",
            table(header, rows, "numbers"),
        ),
        *_class_changes(changes, runs),
        charts(runs),
        section(
            "Where they disagree",
            f"{terms.right.capitalize()} only in {names[0]}: {len(changed) - second_only:,}. "
            f"{terms.right.capitalize()} only in {names[1]}: {second_only:,}.",
            *(() if hide_cases else _disagreements(changed, names)),
        ),
    )


def _class_changes(changes: Sequence[ClassChange], runs: Mapping[str, Metrics]) -> Iterator[Markup]:
    if shown := [c for rank, c in enumerate(changes) if c.better or rank < _LEAST_CHANGES]:
        header, *rows = class_wording.change_rows(shown, runs)
        yield section(
            "Classes",
            f"The {len(shown):,} clearest of {len(changes):,} changes. Each p is corrected for "
            "their number, so chance alone puts any of them beyond noise one time in twenty.",
            table(header, ([tag("div", n, class_="text"), *rest] for n, *rest in rows), "numbers"),
        )


def _disagreements(changed: Sequence[Pair], names: Sequence[str]) -> Iterator[Markup]:
    starkest = heapq.nlargest(_MOST_ROWS, changed, key=lambda p: p[0].confidence + p[1].confidence)
    if rows := [[_case(a), shortened(a.expected, 60), _answer(a), _answer(b)] for a, b in starkest]:
        yield table(["Case, the surest first", "Label", *names], rows, "cases")


def _about(metrics: Metrics) -> str:
    scoring, concurrency = metrics["scoring"] or {}, metrics["run"].get("concurrency")
    calibrated, checksum = metrics["calibrated"], scoring.get("model_sha256")
    facts = [
        f"{metrics['count']:,} decisions",
        metrics["off_topic"] and f"{metrics['off_topic']['count']:,} more off topic",
        metrics["model"],
        checksum and f"SHA-256 {str(checksum)[:12]}",
        scoring.get("prompt_version"),
        scoring.get("orders") not in (None, 1) and f"{scoring['orders']} option orders",
        f"{calibrated:,} calibrated" if calibrated else scoring and "uncalibrated",
        metrics["target"],
        concurrency and f"{concurrency} at a time",
    ]
    return " · ".join(str(fact) for fact in facts if fact)


def _learning(metrics: Metrics) -> Iterator[Markup]:
    if metrics["run"].get("learning_curve"):
        header, *rows = wording.learning_rows(metrics)
        bars = ([*row, tag("div", class_="bar", style=f"width:{row[1]}")] for row in rows)
        yield section(
            f"{header[1]} by number of labels",
            "If it is still rising in the last rows, more labels should help.",
            table([*header, ""], bars, "growth"),
        )


def _case(prediction: Prediction, *, with_question: bool = True) -> Markup:
    where = f"{prediction.file}:{prediction.row}"
    asked = f" · {shortened(prediction.question_text, 120)}" if with_question else ""
    state = tag("div", shortened(prediction.state, 300), dir="auto")
    return tag("div", state, tag("small", where + asked), class_="text")


def _answer(prediction: Prediction) -> str:
    if prediction.predicted is None:
        return "(failed)"
    return f"{shortened(prediction.predicted, 60)} ({percent(prediction.confidence)})"


def _quotes(predictions: Sequence[Prediction], terms: Terms) -> Iterator[Markup]:
    wrong = surest_mistakes(predictions)
    worst = wrong[:_MOST_ROWS]
    varied = any(p.question != predictions[0].question for p in predictions)
    rows = [
        [
            _case(p, with_question=varied),
            shortened(p.expected, 60),
            _answer(p),
            "needs review" if p.needs_review else "automated",
        ]
        for p in worst
    ]
    automated = sum(not p.needs_review for p in wrong)
    if rows:
        yield section(
            terms.worst,
            f"The {len(worst)} surest of {len(wrong):,} {terms.mistake}s, of which "
            f"{automated:,} are automated. Check their labels too. To get them all, run "
            "decisions report on this folder with --sheet FILE.xlsx.",
            table(["Case", "Label", "Answer", "Review"], rows, "cases"),
        )
    else:
        yield section(terms.worst, "Every answer matches its label.")
    if not varied:
        yield section(
            "The question as sent",
            "These figures, and a calibration, hold for this wording and this order of options.",
            tag("pre", json.dumps(predictions[0].question, indent=2, ensure_ascii=False)),
        )


def _failures(predictions: Sequence[Prediction], metrics: Metrics) -> Iterator[Markup]:
    if not metrics["errors"]:
        return
    if failed := [prediction for prediction in predictions if prediction.failed]:
        rows = (
            [_case(p), p.error_code or "", tag("div", shortened(p.error or "", 400), class_="text")]
            for p in failed[:_MOST_ROWS]
        )
        listing = table(["Case", "Code", "Error"], rows, "cases")
    else:  # an error's text may quote the case or name the host
        codes = ([code or "", f"{count:,}"] for code, count in metrics["errors"].items())
        listing = table(["Code", "Decisions"], codes)
    yield section(
        f"Failed requests ({sum(metrics['errors'].values()):,})",
        "predictions.jsonl has them all. Running the same command again retries them.",
        listing,
    )
