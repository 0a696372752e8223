"""The figures of each class in words, alike on the terminal and in the report."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from decision_lab.evaluation.class_changes import ClassChange
from decision_lab.evaluation.classes import FEWEST_DECISIONS
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.wording import Terms, percent, score, shortened, terms_of, verdict

Figures = Mapping[str, Any]
#: The recall up to which a class is "almost never caught".
_HARDLY_CAUGHT = 0.2
_MOST_CAUTIONS, _MOST_NAMED = 6, 5


def question_name(key: str | None, question: str | None, length: int = 200) -> str:
    if question is None:
        return "Several questions with the same options"
    return shortened(question if key in (None, "decision") else f"{key}: {question}", length)


def title(question: Figures, length: int = 200) -> str:
    return question_name(question["key"], question["question"], length)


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


def cautions(metrics: Metrics) -> list[str]:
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


def change_rows(changes: Iterable[ClassChange], runs: Mapping[str, Metrics]) -> list[list[str]]:
    """With a header."""
    rows = [["", *runs, "p", "Verdict"]]
    for item in changes:
        p_value = f"{item.p_value:.4f}" if item.p_value >= 0.0001 else "<0.0001"
        figures = [percent(item.first), percent(item.second), p_value]
        rows.append([change_name(item, runs), *figures, verdict(item.better, list(runs))])
    return rows


def change_name(change: ClassChange, runs: Mapping[str, Metrics]) -> str:
    where = f" in “{question_name(change.key, change.question, 40)}”"
    if change.option is None:
        return terms_of(*runs.values()).accuracy.title() + where
    alone = all(len(metrics["questions"]) == 1 for metrics in runs.values())
    return f"{change.measure.title()} of “{shortened(change.option, 60)}”{'' if alone else where}"


def _missed(question: Figures) -> Iterator[str]:
    missed = [c for c in weakest_first(question) if c["labelled"] and c["recall"] <= _HARDLY_CAUGHT]
    never = [figures for figures in missed if not figures["correct"]]
    seldom = [figures for figures in missed if figures["correct"]]
    for how, classes in (("never", never), ("almost never", seldom)):
        if classes:
            more = f" and {len(classes) - _MOST_NAMED:,} more" if classes[_MOST_NAMED:] else ""
            yield f"The model {how} catches {', '.join(map(_caught, classes[:_MOST_NAMED]))}{more}."


def _caught(figures: Figures) -> str:
    to_review = (figures["review"] or {}).get("to_review")
    rest = f"; {to_review:,} sent to review" if to_review else ""
    name = shortened(figures["option"], 60)
    return f"“{name}” ({figures['correct']:,} of {figures['labelled']:,}{rest})"


def _no_better(question: Figures, terms: Terms) -> Iterator[str]:
    majority = question["majority_accuracy"]
    if majority >= min(question["accuracy"], question["accuracy_interval"][0]):
        how = "no better" if majority >= question["accuracy"] else "not clearly better"
        yield (
            f"The {terms.accuracy} of {percent(question['accuracy'])} is {how} than always giving "
            f"the commonest label, “{shortened(question['majority_label'], 60)}”, "
            f"which scores {percent(majority)}."
        )
