"""The report's tables: each question's classes and confusion matrix, and the slices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from decision_lab.evaluation import wording
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.report.markup import Markup, section, table, tag
from decision_lab.evaluation.wording import Figures, percent, score, shortened

_MOST_QUESTIONS, _OPEN_CLASSES = 30, 12
#: Up to this many classes each get a column.
_FEW_CLASSES = 4
_MOST_QUESTIONS_BY_FAMILY = 12
_MOST_OPTIONS = 20
#: Tuples, so that no option can be taken for one.
_OTHER, _FAILED = ("all others",), ("failed",)
_Name = str | tuple[str]
_EXPLANATION = (
    "Precision is the share of a class's answers that match the label, and recall is the share of "
    "its cases that the model catches. The small figures are 95% intervals. The weakest come first."
)
_REVIEW = " Cases are caught automatically, go to review, or are missed with no review."


def question_sections(metrics: Metrics) -> Iterator[Markup]:
    questions, terms = metrics["questions"], wording.terms_of(metrics)
    for question in questions[:_MOST_QUESTIONS]:
        classes = wording.weakest_first(question)
        yield section(
            wording.title(question),
            f"{wording.overall(question, terms)}. {_EXPLANATION}"
            + (_REVIEW if classes[0]["review"] else ""),
            *_classes(classes),
            tag(
                "div",
                *_pairs(question),
                _confusion_matrix(question["confusion"]),
                class_="matrices",
            ),
        )
    if len(questions) > _MOST_QUESTIONS:
        rest = f"metrics.json has {len(questions) - _MOST_QUESTIONS:,} more questions."
        yield tag("p", rest, class_="note")


def _share(figures: Figures, name: str) -> Markup:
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
        _share(figures, "precision"),
        _share(figures, "recall"),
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


def _name(text: str, length: int = 80) -> Markup:
    return tag("div", shortened(text, length), class_="name")


def _confusion_matrix(confusion: Mapping[str, Any]) -> Markup:
    """With many options, it shows only the most confused ones, so that it can be read."""
    options, note = confusion["options"], "Rows are the labels, and columns the model's answers."
    cells = [
        (label, answer, count)
        for label, row, failed in zip(
            options, confusion["counts"], confusion["failed"], strict=True
        )
        for answer, count in zip([*options, _FAILED], [*row, failed], strict=True)
        if count
    ]
    names: list[_Name] = list(options)
    if len(options) > _MOST_OPTIONS:
        names = [*_most_confused(options, cells), _OTHER]
        note += f" These are the {_MOST_OPTIONS} most confused of {len(options)} options."
    columns = [*names, _FAILED] if any(confusion["failed"]) else names
    counts: Counter[tuple[_Name, ...]] = Counter()
    for *pair, count in cells:
        counts[tuple(name if name in columns else _OTHER for name in pair)] += count
    header = (tag("th", tag("span", _label(name)), scope="col") for name in columns)
    rows = (_row(name, columns, [counts[name, column] for column in columns]) for name in names)
    wide = sum(len(_label(name)) for name in columns) > 80
    matrix = tag(
        "table",
        tag("thead", tag("tr", tag("th"), *header)),
        tag("tbody", *rows),
        class_="matrix wide" if wide else "matrix",
    )
    return tag(
        "div",
        tag("h3", "Confusion matrix"),
        tag("p", note, class_="note"),
        tag("div", matrix, class_="scroll"),
    )


def _most_confused(options: Sequence[str], cells: Sequence[tuple[str, _Name, int]]) -> list[str]:
    """Pair by pair, so that options that are taken for each other stand side by side."""
    worst = sorted(cells, key=lambda cell: -cell[2])
    mistaken = (name for *pair, _ in worst if pair[0] != pair[1] for name in pair)
    ranked = dict.fromkeys(name for name in (*mistaken, *options) if isinstance(name, str))
    return list(ranked)[:_MOST_OPTIONS]


def _row(name: _Name, columns: Sequence[_Name], counts: Sequence[int]) -> Markup:
    total = sum(counts) or 1
    cells = (
        tag(
            "td",
            f"{count:,}" if count else "",
            class_="right" if column == name != _OTHER else "",
            style=f"--share:{0 if column == name == _OTHER else 55 * count // total}%",
        )
        for column, count in zip(columns, counts, strict=True)
    )
    return tag("tr", tag("th", _label(name), scope="row"), *cells)


def _label(name: _Name) -> str:
    return shortened(name, 36) if isinstance(name, str) else f"({name[0]})"


def slice_sections(metrics: Metrics) -> Iterator[Markup]:
    terms = wording.terms_of(metrics)
    for kind in ("file", "family", "question"):
        if not (found := metrics[f"by_{kind}"]):
            continue
        slices = dict(sorted(found.items(), key=lambda item: item[1]["accuracy"]))
        rows = (
            [
                _name(name, 200),
                f"{part['correct']:,} of {part['count']:,}",
                percent(part["accuracy"]),
                wording.interval(part["accuracy_interval"]),
                score(part["ece"]),
                score(part["brier"]),
            ]
            for name, part in slices.items()
        )
        header = [terms.right.capitalize(), terms.accuracy.title(), "95% interval", "ECE", "Brier"]
        questions = metrics["questions"][:_MOST_QUESTIONS_BY_FAMILY] if kind == "family" else ()
        yield section(
            f"By {kind}",
            "The weakest come first.",
            table([kind.title(), *header], rows, "numbers"),
            *(_classes_by_family(question, slices) for question in questions),
        )


def _classes_by_family(question: Metrics, families: Mapping[str, Metrics]) -> Markup:
    options = [figures["option"] for figures in question["classes"] if figures["labelled"]]
    few, rows = len(options) <= _FEW_CLASSES, []
    for name, family in families.items():
        for part in family.get("questions", ()):
            if part["number"] != question["number"]:
                continue
            classes = {c["option"]: c for c in wording.weakest_first(part) if c["labelled"]}
            if few:
                cells = [_recall(classes.get(option)) for option in options]
            else:
                weakest = next(iter(classes))
                cells = [shortened(weakest, 40), _recall(classes[weakest])]
            rows.append([_name(name, 200), score(part["macro_f1"]), *cells])
    recalls = [f"Recall of {shortened(option, 30)}" for option in options]
    header = ["Family", "Macro-F1", *(recalls if few else ["Weakest class", "Its recall"])]
    return tag("div", tag("h3", wording.title(question)), table(header, rows, "numbers classes"))


def _recall(figures: wording.Figures | None) -> str:
    return _share(figures, "recall") if figures else percent(None)
