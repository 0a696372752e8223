"""The two charts, as SVG. Each draws one run, or two over each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.report.markup import Markup, section, tag
from decision_lab.evaluation.wording import Terms, percent, terms_of

_WIDTH, _HEIGHT = 520, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 502, 10, 296


def charts(runs: Mapping[str, Metrics]) -> Markup:
    names, terms = runs if len(runs) > 1 else (), terms_of(*runs.values())
    accuracy = terms.accuracy.title()
    legend = [tag("span", f"● {n}", class_=f"legend series-{i}") for i, n in enumerate(names)]
    diagonal = _line((0, 0), (1, 1), "ideal")
    reliability = section(
        "Reliability",
        "Below the dashed line, the model is surer than it should be. Whiskers are 95% intervals, "
        "and bars show where the answers lie.",
        *legend,
        _chart(
            ("Probability of the top answer", accuracy),
            (_reliability(run, terms) for run in runs.values()),
            diagonal,
        ),
    )
    coverage = section(
        f"{accuracy} against coverage",
        f"{accuracy} if only the surest answers are automated. A threshold read off this curve "
        "flatters itself: decisions calibrate finds one that holds.",
        *legend,
        _chart(
            ("Share of cases automated", accuracy), (_coverage(r, terms) for r in runs.values())
        ),
    )
    return tag("div", reliability, coverage, class_="pair")


def _reliability(metrics: Metrics, terms: Terms) -> Iterator[Markup]:
    bins = metrics["reliability"]
    for item in bins:
        at, accuracy, share = item["confidence"], item["accuracy"], item["count"] / metrics["count"]
        left, right, top = _x(item["low"]) + 1, _x(item["high"]) - 1, _y(share)
        low, high = item["accuracy_interval"]
        hint = f"{item['count']:,} answers at {percent(at)}: {percent(accuracy)} {terms.right}"
        yield tag("rect", x=left, y=top, width=right - left, height=_BOTTOM - top)
        yield _line((at, low), (at, high), "reach")
        yield tag("circle", tag("title", hint), cx=_x(at), cy=_y(accuracy), r=4.5)
    yield _curve((item["confidence"], item["accuracy"]) for item in bins)


def _coverage(metrics: Metrics, terms: Terms) -> Iterator[Markup]:
    points = metrics["coverage"]
    yield _curve((point["coverage"], point["accuracy"]) for point in points)
    for point in points[::-10] if len(points) > 20 else points:
        share, accuracy = point["coverage"], point["accuracy"]
        hint = (
            f"From {point['threshold']:.4f}: {percent(share)} of cases, "
            f"{percent(accuracy)} {terms.right}"
        )
        yield tag("circle", tag("title", hint), cx=_x(share), cy=_y(accuracy), r=3.5)


def _chart(axes: tuple[str, str], series: Iterable[Iterable[Markup]], *behind: Markup) -> Markup:
    (x_label, y_label), frame = axes, []
    for share in (0, 0.2, 0.4, 0.6, 0.8, 1):
        frame += [
            _line((share, 0), (share, 1), "grid"),
            _line((0, share), (1, share), "grid"),
            tag("text", f"{share:.0%}", x=_x(share), y=_BOTTOM + 17, text_anchor="middle"),
            tag("text", f"{share:.0%}", x=_LEFT - 7, y=_y(share) + 4, text_anchor="end"),
        ]
    return tag(
        "svg",
        *frame,
        tag("text", x_label, x=_x(0.5), y=_HEIGHT - 5, text_anchor="middle"),
        tag("text", y_label, x=-_y(0.5), y=12, text_anchor="middle", transform="rotate(-90)"),
        *behind,
        *(tag("g", *marks, class_=f"series-{index}") for index, marks in enumerate(series)),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{y_label} by {x_label.lower()}",
    )


def _curve(points: Iterable[tuple[float, float]]) -> Markup:
    return tag("polyline", points=" ".join(f"{_x(x):.1f},{_y(y):.1f}" for x, y in points))


def _line(start: Sequence[float], end: Sequence[float], kind: str) -> Markup:
    return tag("line", x1=_x(start[0]), y1=_y(start[1]), x2=_x(end[0]), y2=_y(end[1]), class_=kind)


def _x(share: float) -> float:
    return _LEFT + share * (_RIGHT - _LEFT)


def _y(share: float) -> float:
    return _BOTTOM - share * (_BOTTOM - _TOP)
