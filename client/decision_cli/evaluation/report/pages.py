"""The report of one run, and the comparison of two."""

import heapq
import json
from collections.abc import Iterator, Mapping, Sequence

from decision_cli.evaluation import wording
from decision_cli.evaluation.comparison import Difference, Pair
from decision_cli.evaluation.metrics import Metrics
from decision_cli.evaluation.predictions import Prediction
from decision_cli.evaluation.report.charts import charts
from decision_cli.evaluation.report.confusion import confusion
from decision_cli.evaluation.report.markup import Markup, document, section, table, tag
from decision_cli.evaluation.wording import percent, score, shortened

_MOST_ROWS = 25


def run_page(predictions: Sequence[Prediction], metrics: Metrics) -> str:
    figures = (
        tag("div", tag("dt", name), tag("dd", tag("b", value), tag("small", remark)))
        for name, value, remark in wording.headline(metrics)
    )
    return document(
        f"Evaluation of {shortened(', '.join(metrics['files']), 120)}",
        tag("p", _about(metrics), class_="note"),
        *(tag("p", text, class_="caution") for text in wording.cautions(metrics)),
        tag("dl", *figures, class_="figures"),
        *_failures(predictions),
        charts({"": metrics}),
        confusion(predictions),
        _mistakes(predictions),
        *_slices(metrics),
        *_question(predictions),
    )


def comparison_page(
    runs: Mapping[str, Metrics], pairs: Sequence[Pair], found: Sequence[Difference], scope: str
) -> str:
    names = list(runs)
    header, *rows = wording.difference_rows(found, names)
    rows += (row + [""] * 4 for row in wording.cost_rows(list(runs.values())))
    changed = [pair for pair in pairs if pair[0].correct != pair[1].correct]
    starkest = heapq.nlargest(_MOST_ROWS, changed, key=lambda p: p[0].confidence + p[1].confidence)
    second_only = sum(second.correct for _, second in changed)
    return document(
        f"{names[0]} against {names[1]}",
        *(tag("p", f"{name}: {_about(run)}", class_="note") for name, run in runs.items()),
        section(
            "Differences",
            f"{scope} Chance alone gives a change beyond the noise one time in twenty.",
            table(header, rows, "numbers"),
        ),
        charts(runs),
        section(
            "Where they disagree",
            f"Right only in {names[0]}: {len(changed) - second_only:,}. "
            f"Right only in {names[1]}: {second_only:,}. The surest come first.",
            table(
                ["Case", "Label", *names],
                ([_case(a), a.expected, _answer(a), _answer(b)] for a, b in starkest),
            ),
        ),
    )


def _about(metrics: Metrics) -> str:
    scoring, concurrency = metrics["scoring"] or {}, metrics["run"].get("concurrency")
    calibrated, checksum = metrics["calibrated"], scoring.get("model_sha256")
    facts = [
        f"{metrics['count']:,} decisions",
        metrics["model"],
        checksum and f"SHA-256 {checksum[:12]}",
        scoring.get("prompt_version"),
        scoring.get("orders", 1) > 1 and f"{scoring['orders']} option orders",
        f"{calibrated:,} calibrated" if calibrated else scoring and "uncalibrated",
        metrics["target"],
        concurrency and f"{concurrency} at a time",
    ]
    return " · ".join(fact for fact in facts if fact)


def _case(prediction: Prediction, *, with_question: bool = True) -> Markup:
    where = f"{prediction.file}:{prediction.row}"
    asked = f" · {shortened(prediction.question_text, 120)}" if with_question else ""
    state = tag("div", shortened(prediction.state, 300), dir="auto")
    return tag("div", state, tag("small", where + asked), class_="text")


def _answer(prediction: Prediction) -> str:
    if prediction.predicted is None:
        return "(failed)"
    return f"{shortened(prediction.predicted, 60)} ({percent(prediction.confidence)})"


def _mistakes(predictions: Sequence[Prediction]) -> Markup:
    wrong = [p for p in predictions if not p.failed and not p.correct]
    worst = heapq.nlargest(_MOST_ROWS, wrong, key=lambda prediction: prediction.confidence)
    varied = any(p.question != predictions[0].question for p in predictions)
    rows = [[_case(p, with_question=varied), shortened(p.expected, 60), _answer(p)] for p in worst]
    if not rows:
        return section("Worst mistakes", "No answer was wrong.")
    return section(
        "Worst mistakes",
        f"The {len(worst)} surest of {len(wrong):,} wrong answers. Check their labels too.",
        table(["Case", "Label", "Answer"], rows),
    )


def _failures(predictions: Sequence[Prediction]) -> Iterator[Markup]:
    if failed := [prediction for prediction in predictions if prediction.failed]:
        rows = (
            [_case(p), p.error_code or "", tag("div", shortened(p.error or "", 400), class_="text")]
            for p in failed[:_MOST_ROWS]
        )
        yield section(
            f"Failed requests ({len(failed):,})",
            "predictions.jsonl has them all. Running the same command again retries them.",
            table(["Case", "Code", "Error"], rows),
        )


def _slices(metrics: Metrics) -> Iterator[Markup]:
    for kind in ("file", "family", "question"):
        if slices := metrics[f"by_{kind}"]:
            rows = (
                [
                    tag("div", shortened(name, 200), class_="text"),
                    f"{part['correct']:,} of {part['count']:,}",
                    percent(part["accuracy"]),
                    wording.interval(part["accuracy_interval"]),
                    score(part["ece"]),
                    score(part["brier"]),
                ]
                for name, part in sorted(slices.items(), key=lambda item: item[1]["accuracy"])
            )
            header = [kind.title(), "Right", "Accuracy", "95% interval", "ECE", "Brier"]
            yield section(f"By {kind}", "The weakest come first.", table(header, rows, "numbers"))


def _question(predictions: Sequence[Prediction]) -> Iterator[Markup]:
    question = predictions[0].question
    if all(prediction.question == question for prediction in predictions):
        yield section(
            "The question as sent",
            "These figures, and a calibration, hold for this wording and this order of options.",
            tag("pre", json.dumps(question, indent=2, ensure_ascii=False)),
        )
