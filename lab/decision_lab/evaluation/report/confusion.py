"""A confusion matrix, kept to a size that can be read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from decision_lab.evaluation.report.markup import Markup, tag
from decision_lab.evaluation.wording import shortened

_MOST_OPTIONS = 20
#: Tuples, so that no option can be taken for one.
_OTHER, _FAILED = ("all others",), ("failed",)
_Name = str | tuple[str]


def confusion_matrix(confusion: Mapping[str, Any]) -> Markup:
    """`confusion` is a question's, as the metrics have it."""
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
