"""Confusion matrices, kept to a size that can be read."""

from collections import Counter
from collections.abc import Sequence

from decision_cli.common.grouping import grouped
from decision_cli.evaluation.predictions import Prediction
from decision_cli.evaluation.report.markup import Markup, section, tag
from decision_cli.evaluation.wording import shortened

_MOST_MATRICES, _MOST_OPTIONS = 12, 20
#: Tuples, so that no option can be taken for one.
_OTHER, _FAILED = ("all others",), ("failed",)
_Name = str | tuple[str]


def confusion(predictions: Sequence[Prediction]) -> Markup:
    groups = list(grouped(predictions, lambda p: (p.question_text, tuple(p.options))).values())
    note = "Rows are the labels, and columns the model's answers."
    if len(groups) > _MOST_MATRICES:
        groups = list(grouped(predictions, lambda p: tuple(p.options)).values())
        note += " Questions with the same options share a matrix."
    if len(groups) > _MOST_MATRICES:
        note += f" These are the {_MOST_MATRICES} largest of {len(groups):,}."
    largest = sorted(groups, key=len, reverse=True)[:_MOST_MATRICES]
    return section("Confusion matrix", note, tag("div", *map(_matrix, largest), class_="matrices"))


def _matrix(predictions: Sequence[Prediction]) -> Markup:
    options, questions = predictions[0].options, {p.question_text for p in predictions}
    title = (
        shortened(questions.pop(), 200) if len(questions) == 1 else f"{len(questions)} questions"
    )
    names: list[_Name] = list(options)
    if len(options) > _MOST_OPTIONS:
        mistaken = Counter(
            o for p in predictions if not p.correct for o in (p.expected, p.predicted)
        )
        worst = set(sorted(options, key=lambda option: -mistaken[option])[:_MOST_OPTIONS])
        names = [*(option for option in options if option in worst), _OTHER]
        title += f" (the {_MOST_OPTIONS} most confused of {len(options)} options)"
    shown = set(names)

    def named(option: str | None) -> _Name:
        return _FAILED if option is None else option if option in shown else _OTHER

    counts = Counter((named(p.expected), named(p.predicted)) for p in predictions)
    columns = [*names, _FAILED] if any(p.failed for p in predictions) else names
    header = (tag("th", tag("span", _label(name)), scope="col") for name in columns)
    rows = (_row(name, columns, [counts[name, column] for column in columns]) for name in names)
    wide = sum(len(_label(name)) for name in columns) > 80
    matrix = tag(
        "table",
        tag("thead", tag("tr", tag("th"), *header)),
        tag("tbody", *rows),
        class_="matrix wide" if wide else "matrix",
    )
    return tag("div", tag("h3", title), tag("div", matrix, class_="scroll"))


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
