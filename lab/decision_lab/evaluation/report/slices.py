"""The figures of each file, family and question."""

from collections.abc import Iterator, Mapping

from decision_lab.evaluation import class_wording, wording
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.report.markup import Markup, section, table, tag
from decision_lab.evaluation.report.questions import share_with_interval
from decision_lab.evaluation.wording import percent, score, shortened

#: Up to this many classes each get a column.
_FEW_CLASSES = 4
_MOST_QUESTIONS = 12


def slice_sections(metrics: Metrics) -> Iterator[Markup]:
    terms = wording.terms_of(metrics)
    for kind in ("file", "family", "question"):
        if not (found := metrics[f"by_{kind}"]):
            continue
        slices = dict(sorted(found.items(), key=lambda item: item[1]["accuracy"]))
        rows = (
            [
                _name(name),
                f"{part['correct']:,} of {part['count']:,}",
                percent(part["accuracy"]),
                wording.interval(part["accuracy_interval"]),
                score(part["ece"]),
                score(part["brier"]),
            ]
            for name, part in slices.items()
        )
        header = [terms.right.capitalize(), terms.accuracy.title(), "95% interval", "ECE", "Brier"]
        questions = metrics["questions"][:_MOST_QUESTIONS] if kind == "family" else ()
        yield section(
            f"By {kind}",
            "The weakest come first.",
            table([kind.title(), *header], rows, "numbers"),
            *(_classes(question, slices) for question in questions),
        )


def _classes(question: Metrics, families: Mapping[str, Metrics]) -> Markup:
    options = [figures["option"] for figures in question["classes"] if figures["labelled"]]
    few, rows = len(options) <= _FEW_CLASSES, []
    for name, family in families.items():
        for part in family.get("questions", ()):
            if part["number"] != question["number"]:
                continue
            classes = {c["option"]: c for c in class_wording.weakest_first(part) if c["labelled"]}
            if few:
                cells = [_recall(classes.get(option)) for option in options]
            else:
                weakest = next(iter(classes))
                cells = [shortened(weakest, 40), _recall(classes[weakest])]
            rows.append([_name(name), score(part["macro_f1"]), *cells])
    recalls = [f"Recall of {shortened(option, 30)}" for option in options]
    header = ["Family", "Macro-F1", *(recalls if few else ["Weakest class", "Its recall"])]
    return tag(
        "div", tag("h3", class_wording.title(question)), table(header, rows, "numbers classes")
    )


def _recall(figures: class_wording.Figures | None) -> str:
    return share_with_interval(figures, "recall") if figures else percent(None)


def _name(name: str) -> Markup:
    return tag("div", shortened(name, 200), class_="name")
