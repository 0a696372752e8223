"""Figures in words, alike on the terminal and in the report."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from decision_client import ConfigurationError
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.evaluation.classes import FEWEST_DECISIONS
from decision_lab.evaluation.metrics import Metrics

#: A question's or a class's part of the metrics.
Figures = Mapping[str, Any]
#: The recall up to which a class is "almost never caught".
_HARDLY_CAUGHT = 0.2
_MOST_CAUTIONS, _MOST_NAMED = 6, 5
_NO_VALUE = "n/a"
_MOST_OPTIONS = 20


class Terms(NamedTuple):
    """An answer that differs from another model's need not be wrong, so it gets other words."""

    accuracy: str
    right: str
    mistake: str
    worst: str


_BY_LABELS = Terms("accuracy", "right", "mistake", "Worst mistakes")
_BY_TEACHER = Terms("agreement", "in agreement", "disagreement", "Surest disagreements")


def terms_of(*runs: Metrics) -> Terms:
    return _BY_TEACHER if any(metrics["run"].get("teacher") for metrics in runs) else _BY_LABELS


def percent(share: float | None) -> str:
    return _NO_VALUE if share is None else f"{share:.1%}"


def score(value: float | None) -> str:
    return _NO_VALUE if value is None else f"{value:.3f}"


#: A ranking's figures: each one's key, its name, and how it is written.
RANKING_MEASURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "ndcg": ("nDCG@10", score),
    "mrr": ("MRR", score),
    "top_hit": ("Top hit", percent),
}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _NO_VALUE
    return f"{seconds * 1000:.0f} ms" if abs(seconds) < 1 else f"{seconds:.2f} s"


def interval(ends: Sequence[float] | None) -> str:
    return _NO_VALUE if ends is None else f"{percent(ends[0])} to {percent(ends[1])}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quoted(text: str, length: int = 60) -> str:
    return f"“{shortened(text, length)}”"


def and_more(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _MOST_NAMED:,} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more


def unknown_option(flag: str, name: str, options: Collection[str]) -> ConfigurationError:
    listing = ", ".join(map(repr, sorted(options)[:_MOST_OPTIONS]))
    more = ", ..." if len(options) > _MOST_OPTIONS else ""
    return ConfigurationError(
        f"{flag} names {name!r}, which is not an option; the options are {listing}{more}"
    )


def headline(metrics: Metrics) -> Iterator[tuple[str, str, str]]:
    """The main figures, each as a name, a value and a remark."""
    terms = terms_of(metrics)
    reach = f"95% interval {interval(metrics['accuracy_interval'])}"
    yield terms.accuracy.title(), percent(metrics["accuracy"]), reach
    if len(questions := metrics["questions"]) == 1:
        yield "Macro-F1", score(questions[0]["macro_f1"]), "each class counts alike"
        if (auc := questions[0]["auc"]) is not None:
            yield "AUC", score(auc), "1 is best, 0.5 is chance"
    yield "ECE", score(metrics["ece"]), f"gap between probability and {terms.accuracy}"
    yield "Brier", score(metrics["brier"]), "0 is best, 2 is worst"
    yield "Log loss", score(metrics["log_loss"]), "lower is better"
    distinct = f"of {metrics['cases']:,}; copies and groups count once"
    yield "Distinct cases", f"{metrics['distinct_cases']:,}", distinct
    counted = f"of {metrics['count']:,}; each counts as a {terms.mistake}"
    yield "Failed", f"{metrics['failed']:,}", counted
    if off_topic := metrics["off_topic"]:
        passed = f"{percent(off_topic['unflagged_share'])} of them passed unflagged"
        failed = f"; {off_topic['failed']:,} failed" if off_topic["failed"] else ""
        yield "Off topic", f"{off_topic['count']:,}", passed + failed
    if review := metrics["review"]:
        right = f"{percent(review['automated_accuracy'])} of them {terms.right}"
        share = review["automated_share"]
        yield "Automated", percent(share), right if share else "every answer needs review"
    if (latency := metrics["latency_seconds"])["p50"] is not None:
        yield "Latency p50", duration(latency["p50"]), f"p95 {duration(latency['p95'])}"
    if metrics["decisions_per_second"]:
        yield "Cost per 1,000", *cost(metrics)


def title(question: Figures, length: int = 200) -> str:
    key, text = question["key"], question["question"]
    if text is None:
        return "Several questions with the same options"
    return shortened(text if key in (None, "decision") else f"{key}: {text}", length)


def overall(question: Figures, terms: Terms) -> str:
    parts = [
        f"{question['count']:,} decisions",
        f"{terms.accuracy} {percent(question['accuracy'])}",
        f"macro-F1 {score(question['macro_f1'])}",
    ]
    auc = [] if question["auc"] is None else [f"AUC {score(question['auc'])}"]
    return ", ".join(parts + auc)


def weakest_first(question: Figures) -> list[Figures]:
    return sorted(question["classes"], key=lambda figures: (figures["f1"], -figures["labelled"]))


def cautions(metrics: Metrics) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    yield from _class_cautions(metrics)
    run, terms = metrics["run"], terms_of(metrics)
    if run.get("unfinished"):
        yield "This run was interrupted, so these figures cover only a part of its cases."
    if metrics["off_topic"]:
        yield (
            "Off-topic cases count as wrong among the automated answers, and are no part of the "
            f"{terms.accuracy}, the scores or the classes' figures."
        )
    yield from source_cautions(metrics)
    if count := run.get("unlabelled"):
        yield f"Left out for having no label: {count:,}."
    if run.get("teacher"):
        yield (
            "The labels are a teacher model's answers, so these figures show agreement with it, "
            "and not whether either model is correct."
        )
    if metrics.get("only_picked"):
        yield "Every case was picked for being hard, so these figures do not describe your traffic."
    elif picked := metrics.get("picked"):
        parts = " and ".join(
            f"{each['count']:,} {reason} ({percent(each['accuracy'])} {terms.right})"
            for reason, each in picked.items()
        )
        but = ", except the learning curve," if run.get("learning_curve") else ""
        yield f"Left out of the figures{but} for not being a random sample: {parts}."


def source_cautions(metrics: Metrics) -> Iterator[str]:
    if metrics["mixed_models"]:
        yield "The endpoint's model or prompt changed during this run."
    if count := metrics["answered_by_fallback"]:
        yield f"The fallback gave {count:,} of the answers."


def _class_cautions(metrics: Metrics) -> list[str]:
    """What a good accuracy can hide."""
    questions, found = metrics["questions"], []
    for question in questions:
        where = f"In “{title(question, 60)}”: " if len(questions) > 1 else ""
        if question["count"] >= FEWEST_DECISIONS:
            texts = [*_missed(question), *_no_better(question, terms_of(metrics))]
            found += [where + text for text in texts]
    if (more := len(found) - _MOST_CAUTIONS) > 1:
        found[_MOST_CAUTIONS:] = [f"{more:,} more such warnings are left out; see each question."]
    return found


def _missed(question: Figures) -> Iterator[str]:
    missed = [c for c in weakest_first(question) if c["labelled"] and c["recall"] <= _HARDLY_CAUGHT]
    never = [figures for figures in missed if not figures["correct"]]
    seldom = [figures for figures in missed if figures["correct"]]
    for how, classes in (("never", never), ("almost never", seldom)):
        if classes:
            yield f"The model {how} catches {and_more(list(map(_caught, classes)))}."


def _caught(figures: Figures) -> str:
    to_review = (figures["review"] or {}).get("to_review")
    rest = f"; {to_review:,} sent to review" if to_review else ""
    return f"{quoted(figures['option'])} ({figures['correct']:,} of {figures['labelled']:,}{rest})"


def _no_better(question: Figures, terms: Terms) -> Iterator[str]:
    majority = question["majority_accuracy"]
    if majority >= min(question["accuracy"], question["accuracy_interval"][0]):
        how = "no better" if majority >= question["accuracy"] else "not clearly better"
        yield (
            f"The {terms.accuracy} of {percent(question['accuracy'])} is {how} than always giving "
            f"the commonest label, {quoted(question['majority_label'])}, "
            f"which scores {percent(majority)}."
        )


def promise_scope(count_off_topic: Sequence[bool]) -> str:
    """Says what promises cover, given whether each was proved with off-topic cases."""
    like = (
        "A promise covers traffic like the cases that it was proved on, counting each state as "
        "often as it occurs in them."
    )
    counts = "counts off-topic requests at the share that they have in those cases"
    if all(count_off_topic):
        return f"{like} It {counts}."
    fix = f"To count them, label those in your sample as “{OFF_TOPIC}”."
    if any(count_off_topic):
        return f"{like} It {counts}, and does not cover them for a question with none. {fix}"
    return f"{like} It does not cover off-topic requests. {fix}"


def learning_rows(metrics: Metrics) -> list[list[str]]:
    """The learning curve as a table, with its header."""
    points = sorted(metrics["run"]["learning_curve"], key=lambda point: point["labels"])
    rows = ([f"{point['labels']:,}", percent(point["accuracy"])] for point in points)
    return [["Labels", terms_of(metrics).accuracy.title()], *rows]


def cost(metrics: Metrics) -> tuple[str, str]:
    hosting, usd = metrics["run"].get("hosting") or {}, metrics["usd_per_1000"]
    fleet = ", ".join(f"{count} x {kind}" for kind, count in hosting.get("instances", {}).items())
    if usd is None:
        rest = f"for {fleet}" if fleet else "or --instance-type"
        return _NO_VALUE, f"give --hourly-price {rest}"
    value = f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.5f}" if usd < 0.001 else f"${usd:.4f}"
    return value, f"{fleet} at this run's pace; {hosting.get('price') or 'stored price'}"
