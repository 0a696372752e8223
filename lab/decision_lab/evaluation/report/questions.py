"""A section for each question: its classes, what they are taken for, and its matrix."""

from collections.abc import Iterator, Sequence

from decision_lab.evaluation import class_wording, wording
from decision_lab.evaluation.class_wording import Figures
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.report.confusion import confusion_matrix
from decision_lab.evaluation.report.markup import Markup, section, table, tag
from decision_lab.evaluation.wording import percent, score

_MOST_QUESTIONS, _OPEN_CLASSES = 30, 12
_EXPLANATION = (
    "Precision is the share of a class's answers that match the label, and recall is the share of "
    "its cases that the model catches. The small figures are 95% intervals. The weakest come first."
)
_REVIEW = " Cases are caught automatically, go to review, or are missed with no review."


def question_sections(metrics: Metrics) -> Iterator[Markup]:
    questions, terms = metrics["questions"], wording.terms_of(metrics)
    for question in questions[:_MOST_QUESTIONS]:
        classes = class_wording.weakest_first(question)
        yield section(
            class_wording.title(question),
            f"{class_wording.overall(question, terms)}. {_EXPLANATION}"
            + (_REVIEW if classes[0]["review"] else ""),
            *_classes(classes),
            tag(
                "div",
                *_pairs(question),
                confusion_matrix(question["confusion"]),
                class_="matrices",
            ),
        )
    if len(questions) > _MOST_QUESTIONS:
        rest = f"metrics.json has {len(questions) - _MOST_QUESTIONS:,} more questions."
        yield tag("p", rest, class_="note")


def share_with_interval(figures: Figures, name: str) -> Markup:
    """`name` is "precision" or "recall"."""
    ends = figures[f"{name}_interval"]
    return tag("div", percent(figures[name]), tag("small", wording.interval(ends) if ends else ""))


def _classes(classes: Sequence[Figures]) -> Iterator[Markup]:
    header = ["Class", "Cases", "Precision", "Recall", "F1"]
    header += ["Caught", "To review", "Missed"] if classes[0]["review"] else []
    rows = list(map(_class_row, classes))
    shown = _OPEN_CLASSES if len(rows) > 1.5 * _OPEN_CLASSES else len(rows)
    yield table(header, rows[:shown], "numbers classes")
    if rest := rows[shown:]:
        summary = tag("summary", f"The other {len(rest):,} classes")
        yield tag("details", summary, table(header, rest, "numbers classes"))


def _class_row(figures: Figures) -> list[str]:
    return [
        _name(figures["option"]),
        f"{figures['labelled']:,}",
        share_with_interval(figures, "precision"),
        share_with_interval(figures, "recall"),
        tag(
            "div",
            score(figures["f1"]),
            tag("small", " to ".join(map(score, figures["f1_interval"]))),
        ),
        *(f"{count:,}" for count in (figures["review"] or {}).values()),
    ]


def _pairs(question: Figures) -> Iterator[Markup]:
    if len(question["classes"]) > 2 and (pairs := question["most_confused"]):
        rows = ([_name(p["label"]), _name(p["answer"]), f"{p['count']:,}"] for p in pairs)
        yield tag("div", tag("h3", "Most confused"), table(["Label", "Answer", "Cases"], rows))


def _name(option: str) -> Markup:
    return tag("div", wording.shortened(option, 80), class_="name")
