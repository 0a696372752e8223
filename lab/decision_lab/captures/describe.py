"""The figures of a comparison or of drift, for a person at a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from decision_lab.captures.comparison import SIDES
from decision_lab.evaluation.wording import duration, interval, percent, quoted, shortened
from decision_lab.text import aligned, printable

Figures = Mapping[str, Any]
_MOST_QUESTIONS, _MOST_OPTIONS, _MOST_CHANGES, _MOST_DAYS = 6, 8, 3, 14
_LATENCIES = {
    "model": "Model latency",
    "container": "Time in the container",
    "round_trip": "Round trip from here",
}
_SKIPPED = {
    "unreadable": "lines that are no capture record",
    "own": "requests of the `decisions` commands",
    "chat": "chat requests",
    "ranking": "rankings (compare rankers with `decisions evaluate`)",
    "not a decision": "other requests that are no decision in JSON",
    "failed": "failed replies",
    "request not captured": "records without their request (see DataCapture's requests)",
    "reply not captured": "records without their reply (see DataCapture's responses)",
    "with images": "requests with images",
    "too long for xlsx": "cases that are too long for a cell of xlsx (a .csv holds them)",
}


def skipped(counts: Mapping[str, int]) -> list[str]:
    return [f"Skipped {_SKIPPED[reason]}: {count:,}." for reason, count in counts.items()]


def describe_comparison(figures: Figures) -> str:
    blocks = [_lines(_verdict(figures)), aligned(_variant_rows([figures[s] for s in SIDES]))]
    blocks += map(_compared_question, figures["questions"][:_MOST_QUESTIONS])
    if differences := figures["differences"]:
        title = f"Where they differ and both are surest ({len(differences):,} of"
        blocks.append(_lines([f"{title} {figures['differing']:,})", *_differences(differences)]))
    notes = [*_more_questions(figures), *skipped(figures["skipped"])]
    if figures["not_copied"]:
        notes.append(
            f"Requests with no record of the candidate: {figures['not_copied']:,}. "
            "They were not copied, not captured or not answered."
        )
    for side in (figures[name] for name in SIDES):
        if len(side["models"]) > 1:
            notes.append(f"The model of {side['variant']} changed in this span; use --since.")
    return "\n\n".join(filter(None, [*blocks, _lines(notes)]))


def describe_drift(figures: Figures) -> str:
    verdict = "The answers have drifted." if figures["drifted"] else "No drift was found."
    scope = f"{figures['decisions']:,} decisions of {figures['variant']}, {_span(figures)}."
    questions = sorted(figures["questions"], key=lambda question: not question["drifted"])
    notes = [*_more_questions(figures), *skipped(figures["skipped"])]
    if any(question["review_rate"]["evaluated"] is None for question in questions):
        notes.append(
            "The baseline was evaluated without the calibration. To compare review rates, "
            "name the deployed file with --calibration."
        )
    if count := figures["by_another_model"]:
        notes.append(f"Answers from another model than the baseline's: {count:,}.")
    notes += [
        f"Answers to {quoted(each['question'])}, which was never evaluated: {each['decisions']:,}."
        for each in figures["not_evaluated"][:_MOST_QUESTIONS]
    ]
    blocks = map(_drifting_question, questions[:_MOST_QUESTIONS])
    return "\n\n".join(filter(None, [_lines([verdict, scope]), *blocks, _lines(notes)]))


def _verdict(figures: Figures) -> Iterator[str]:
    if figures["paired"]:
        yield (
            f"Agreement: {percent(figures['agreement'])} of {figures['paired']:,} decisions "
            f"(95% interval {interval(figures['agreement_interval'])})."
        )
    elif figures["shadow"]:
        yield "No request has an answer from both, so their agreement is unknown."
    else:
        yield "Each request was answered by one variant, so only their totals can be compared."
        yield "For their agreement, serve the candidate and use `decisions captures replay`."
    yield f"Requests {_span(figures)}."


def _variant_rows(sides: Sequence[Figures]) -> Iterator[list[str]]:
    yield ["", *(side["variant"] for side in sides)]
    yield ["Model", *(shortened(", ".join(side["models"]), 44) for side in sides)]
    for name in ("requests", "failed", "decisions"):
        yield [name.title(), *(f"{side[name]:,}" for side in sides)]
    yield ["Review rate", *(percent(side["review_rate"]) for side in sides)]
    if any(side.get("server_errors") is not None for side in sides):
        yield ["Server errors", *(f"{side.get('server_errors') or 0:,}" for side in sides)]
    for kind, title in _LATENCIES.items():
        measured = [side["latency_seconds"].get(kind, {}) for side in sides]
        for name in ("p50", "p95") if any(measured) else ():
            yield [f"{title}, {name}", *(duration(each.get(name)) for each in measured)]


def _compared_question(question: Figures) -> str:
    first, second = (question[side] for side in SIDES)
    title = quoted(question["question"])
    if question["agreement"] is not None:
        title += f": they agree on {percent(question['agreement'])}"
    shares = {name: (share, second["mix"][name]) for name, share in first["mix"].items()}
    widest = sorted(shares, key=lambda name: -abs((shares[name][0] or 0) - (shares[name][1] or 0)))
    mark = "more than noise"
    rows = [
        ["Answer", *map(str.title, SIDES)],
        *(
            [
                _cut(n),
                *map(percent, shares[n]),
                mark if n in question["answers_that_differ"] else "",
            ]
            for n in widest[:_MOST_OPTIONS]
        ),
        [
            "To review",
            *(percent(side["review_rate"]) for side in (first, second)),
            mark if question["review_rate_differs"] else "",
        ],
    ]
    changes = ", ".join(
        f"{quoted(each['production'])} to {quoted(each['candidate'])} ({each['count']:,})"
        for each in question["changes"][:_MOST_CHANGES]
    )
    commonest = [printable(f"Commonest changes: {changes}.")] if changes else []
    return "\n".join([printable(title), aligned(rows), *commonest])


def _differences(cases: Sequence[Figures]) -> Iterator[str]:
    for case in cases:
        answers = (f"{_cut(case[s]['answer'])} {case[s]['probability']:.0%}" for s in SIDES)
        yield f"  {shortened(' '.join(case['state'].split()), 96)}"
        yield f"    {quoted(case['question'])}: {' against '.join(answers)}"


def _drifting_question(question: Figures) -> str:
    def row(name: str, shift: Figures) -> list[str]:
        shares = (percent(shift[part]) for part in ("evaluated", "live", "noise"))
        return [_cut(name), *shares, "drifted" if shift["drifted"] else ""]

    widest = sorted(
        question["mix"].items(),
        key=lambda item: (not item[1]["drifted"], -abs(item[1]["live"] - item[1]["evaluated"])),
    )
    rows = [["Answer", "Evaluated", "Live", "Noise"], *(row(*e) for e in widest[:_MOST_OPTIONS])]
    counts = f"{question['evaluated']:,} evaluated, {question['live']:,} live"
    parts = [
        printable(f"{quoted(question['question'])}: {counts}"),
        aligned([*rows, row("To review", question["review_rate"])]),
    ]
    if len(question["days"]) > 1:
        days = (
            [
                day["day"],
                f"{day['decisions']:,}",
                *map(percent, (day["review_rate"], day["distance"])),
            ]
            for day in question["days"][-_MOST_DAYS:]
        )
        parts += ["", aligned([["Day", "Decisions", "To review", "Mix moved by"], *days])]
    return "\n".join(parts)


def _more_questions(figures: Figures) -> Iterator[str]:
    if (count := len(figures["questions"])) > _MOST_QUESTIONS:
        yield f"These are {_MOST_QUESTIONS} of {count:,} questions. --json gives the others."


def _span(figures: Figures) -> str:
    return f"from {figures['first']} to {figures['last']}"


def _cut(name: str) -> str:
    return shortened(name, 40)


def _lines(lines: Iterator[str] | Sequence[str]) -> str:
    return "\n".join(map(printable, lines))
