"""The report of one run."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from decision_lab.evaluation import wording
from decision_lab.evaluation.evidence import representative
from decision_lab.evaluation.metrics import Metrics, shareable
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.promises import PromiseStatus, check_promises
from decision_lab.evaluation.report.charts import charts
from decision_lab.evaluation.report.markup import Markup, document, section, table, tag, tiles
from decision_lab.evaluation.report.questions import question_sections, slice_sections
from decision_lab.evaluation.report.sheet import surest_mistakes
from decision_lab.evaluation.wording import Terms, percent, promise_scope, shortened

MOST_ROWS = 25
_TITLES = {
    PromiseStatus.BROKEN: "{} did not hold",
    PromiseStatus.UNPROVED: "{} could not be proved",
    PromiseStatus.SHORT: "{} fell short, perhaps by chance",
    PromiseStatus.UNTESTED: "{} was not tested",
    PromiseStatus.HELD: "{} held",
}


def run_page(predictions: Sequence[Prediction], metrics: Metrics, *, hide_cases: bool) -> str:
    if hide_cases:
        metrics = shareable(metrics)
    promise = _promise_section(predictions, metrics)  # which quotes no case
    if hide_cases:
        predictions = ()
    failed = ((case_cell(p), p.error_code, p.error) for p in predictions if p.failed)
    return document(
        page_title("Evaluation", metrics),
        tag("p", about(metrics), class_="note"),
        promise,
        *remarks(wording.cautions(metrics), metrics),
        tiles(wording.headline(metrics)),
        *failures(failed, metrics, "Case", "Decisions"),
        *question_sections(metrics),
        charts({"": metrics}),
        *_learning(metrics),
        *slice_sections(metrics),
        *(() if hide_cases else _quotes(predictions, wording.terms_of(metrics))),
    )


def page_title(what: str, metrics: Metrics) -> str:
    files = shortened(", ".join(metrics["files"]), 120)
    return f"{what} of {files}" if files else what


def remarks(cautions: Iterable[str], metrics: Metrics) -> Iterator[Markup]:
    yield from (tag("p", text, class_="caution") for text in cautions)
    yield from (tag("p", text, class_="remark") for text in metrics["run"].get("notes", ()))


def about(metrics: Metrics) -> str:
    """One line on what was asked, and which model answered."""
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


def _promise_section(predictions: Sequence[Prediction], metrics: Metrics) -> Markup:
    if not (found := check_promises(predictions, metrics)):
        return section("No promise is on record", " ".join(_unpromised(predictions, metrics)))
    worst = found[0].status
    several = "The promises" if worst is PromiseStatus.HELD else "A promise"
    scope = promise_scope([each.get("counts_off_topic") for each in metrics["run"]["promises"]])
    return section(
        _TITLES[worst].format(several if found[1:] else "The promise"),
        f"An answer is automated if it does not need review. {scope}",
        *(
            tag("p", tag("b", v.status), f" {v.text}", class_=f"promise {v.status.name.lower()}")
            for v in found
        ),
    )


def _unpromised(predictions: Sequence[Prediction], metrics: Metrics) -> Iterator[str]:
    automated = [p for p in representative(predictions) if not (p.failed or p.needs_review)]
    if not (review := metrics["review"]):
        yield "No answer needs review."
    elif automated:
        yield (
            f"{percent(review['automated_share'])} of answers need no review, and the least sure "
            f"of those has a probability of {min(p.confidence for p in automated):.6g}."
        )
    else:
        yield (
            "Every answer needs review, so none is automated. That happens when no threshold "
            "could be proved, or when the question is not the one that was calibrated."
        )
    yield (
        "If the model or its calibration was made with a target, name that file in "
        "decisions report --promise to see whether it held."
    )


def _learning(metrics: Metrics) -> Iterator[Markup]:
    if metrics["run"].get("learning_curve"):
        header, *rows = wording.learning_rows(metrics)
        bars = ([*row, tag("div", class_="bar", style=f"width:{row[1]}")] for row in rows)
        yield section(
            f"{header[1]} by number of labels",
            "If it is still rising in the last rows, more labels should help.",
            table([*header, ""], bars, "growth"),
        )


def case_cell(prediction: Prediction, *, with_question: bool = True) -> Markup:
    where = f"{prediction.file}:{prediction.row}"
    asked = f" · {shortened(prediction.question_text, 120)}" if with_question else ""
    return text_cell(prediction.state, where + asked)


def text_cell(text: str, remark: str) -> Markup:
    quote = tag("div", shortened(text, 300), dir="auto")
    return tag("div", quote, tag("small", remark), class_="text")


def answer_cell(prediction: Prediction) -> str:
    if prediction.predicted is None:
        return "(failed)"
    return f"{shortened(prediction.predicted, 60)} ({percent(prediction.confidence)})"


def _quotes(predictions: Sequence[Prediction], terms: Terms) -> Iterator[Markup]:
    wrong = surest_mistakes(predictions)
    worst = wrong[:MOST_ROWS]
    varied = any(p.question != predictions[0].question for p in predictions)
    rows = [
        [
            case_cell(p, with_question=varied),
            shortened(p.expected, 60),
            answer_cell(p),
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


def failures(
    failed: Iterable[tuple[Markup, str | None, str | None]], metrics: Metrics, one: str, many: str
) -> Iterator[Markup]:
    """`failed` has what was asked, the code and the error. It is empty if cases are hidden."""
    if not metrics["errors"]:
        return
    if rows := [
        [asked, code or "", tag("div", shortened(error or "", 400), class_="text")]
        for asked, code, error in islice(failed, MOST_ROWS)
    ]:
        listing = table([one, "Code", "Error"], rows, "cases")
    else:  # an error's text may quote the case or name the host
        codes = ([code or "", f"{count:,}"] for code, count in metrics["errors"].items())
        listing = table(["Code", many], codes)
    yield section(
        f"Failed requests ({sum(metrics['errors'].values()):,})",
        "predictions.jsonl has them all. Running the same command again retries them.",
        listing,
    )
