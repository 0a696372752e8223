"""Production and its candidate side by side, from what each answered."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from decision_client import Answer
from decision_core.questions import LooseIdentity, as_text
from decision_lab.captures.decisions import (
    CapturedQuestion,
    CapturedRequest,
    read_request,
    was_flagged,
)
from decision_lab.captures.latency import Durations
from decision_lab.captures.records import Record
from decision_lab.captures.span import Span, stamp
from decision_lab.captures.tally import MOST_QUESTIONS, AnswerCounts, ModelNames, noise
from decision_lab.captures.traffic import Exchange, Traffic
from decision_lab.errors import BadInputError
from decision_lab.evaluation.scores import wilson
from decision_lab.evaluation.wording import shortened

SIDES = ("production", "candidate")
_STATE_CHARACTERS, _MOST_CHANGES = 400, 10
_MARGIN_SECONDS = 300


@dataclass
class _Variant:
    variant: str
    requests: int = 0
    failed: int = 0
    decisions: int = 0
    reviews: int = 0
    models: ModelNames = field(default_factory=ModelNames)
    seconds: Durations = field(default_factory=Durations)
    round_trips: Durations = field(default_factory=Durations)

    def figures(self) -> dict[str, Any]:
        latency = {"container": self.seconds, "round_trip": self.round_trips}
        return {
            **{
                name: getattr(self, name) for name in ("variant", "requests", "failed", "decisions")
            },
            "review_rate": self.reviews / self.decisions if self.decisions else None,
            "models": list(self.models),
            "latency_seconds": {name: each.percentiles() for name, each in latency.items() if each},
        }


@dataclass
class _Question:
    asked: CapturedQuestion
    counts: tuple[AnswerCounts, AnswerCounts] = field(
        default_factory=lambda: (AnswerCounts(), AnswerCounts())
    )
    changes: Counter[tuple[str, str]] = field(default_factory=Counter)


def _trial_span(traffic: Traffic) -> Span:
    """The time in which the candidate ran. Only then did both variants get the same traffic."""
    if not traffic.count(is_candidate=True):
        raise BadInputError(
            f"only {traffic.production!r} answered in this span, so there is nothing to compare; "
            "deploy a candidate, or use `decisions captures replay`"
        )
    first, last = traffic.times(is_candidate=True)
    return Span(first - _MARGIN_SECONDS, last + _MARGIN_SECONDS)


class Comparison:
    """Counts what each variant answered, and keeps the `show` surest disagreements.

    If the candidate is a shadow, only the requests that both answered count.
    """

    def __init__(self, traffic: Traffic, *, show: int) -> None:
        self._traffic, self._show, self._span = traffic, show, _trial_span(traffic)
        self._is_shadow = bool(traffic.pairs)
        self._sides = (_Variant(traffic.production), _Variant(str(traffic.candidate)))
        self._questions: dict[LooseIdentity, _Question] = {}
        self._surest: list[tuple[float, int, dict[str, Any]]] = []
        self._paired_requests = self._differing = self._uncopied = 0
        self._first, self._last = self._span.until, self._span.since
        for exchange in traffic.exchanges():
            with traffic.skipping_unusable():
                self._add(exchange)

    def figures(self) -> dict[str, Any]:
        paired = self._sides[0].decisions if self._is_shadow else 0
        agreement = 1 - self._differing / paired if paired else None
        questions = sorted(self._questions.values(), key=lambda each: -each.counts[0].count)
        tests = sum(len(each.asked.names) + 1 for each in questions)
        return {
            "format": "decision-captures-comparison",
            "version": 1,
            "first": stamp(min(self._first, self._last)),
            "last": stamp(max(self._first, self._last)),
            "shadow": self._is_shadow or self._traffic.is_marked_shadow,
            "paired": paired,
            "differing": self._differing,
            "agreement": agreement,
            # The questions of one request are not independent.
            "agreement_interval": wilson(agreement or 0, self._paired_requests) if paired else None,
            "not_copied": self._uncopied,
            **{name: side.figures() for name, side in zip(SIDES, self._sides, strict=True)},
            "questions": [self._question_figures(each, tests) for each in questions],
            "differences": [case for *_, case in sorted(self._surest, reverse=True)],
            "skipped": dict(self._traffic.skipped),
        }

    def _add(self, exchange: Exchange) -> None:
        records = (exchange.production, exchange.candidate)
        record = next(filter(None, records))
        if record.time not in self._span:
            return
        request = read_request(*records)
        self._first, self._last = min(self._first, record.time), max(self._last, record.time)
        first, second = answers = list(map(self._answers, self._sides, records, [request] * 2))
        self._uncopied += self._is_shadow and exchange.candidate is None
        if self._is_shadow and not (first and second):
            return
        for at, (side, own) in enumerate(zip(self._sides, answers, strict=True)):
            for asked, answer in zip(request.questions, own, strict=False):
                side.decisions += 1
                side.reviews += was_flagged(answer)
                side.models.add(answer)
                self._question(asked).counts[at].add(asked.chosen(answer), was_flagged(answer))
        self._paired_requests += self._is_shadow
        for asked, *pair in zip(request.questions, first, second, strict=False):
            if asked.chosen(pair[0]) != asked.chosen(pair[1]):
                self._add_difference(record, request, asked, pair)

    def _answers(
        self, side: _Variant, record: Record | None, request: CapturedRequest
    ) -> Sequence[Answer]:
        if record is None:
            return ()
        side.requests += 1
        with self._traffic.skipping_unusable():
            reply = request.read_reply(record.reply)
            side.seconds.add(reply.seconds)
            side.round_trips.add(record.round_trip)
            return reply.answers
        side.failed += record.reply is not None
        return ()

    def _question(self, asked: CapturedQuestion) -> _Question:
        if (question := self._questions.get(asked.identity)) is None:
            question = _Question(asked)
            if len(self._questions) < MOST_QUESTIONS:
                self._questions[asked.identity] = question
        return question

    def _add_difference(
        self, record: Record, request: CapturedRequest, asked: CapturedQuestion, pair: list[Answer]
    ) -> None:
        self._differing += 1
        self._question(asked).changes[asked.chosen(pair[0]), asked.chosen(pair[1])] += 1
        case = {
            "event_id": record.event_id,
            "time": stamp(record.time),
            "state": shortened(as_text(request.state), _STATE_CHARACTERS),
            "question": asked.wording,
            **{
                side: {
                    "answer": asked.chosen(a),
                    "probability": a.top_probability,
                    "needs_review": was_flagged(a),
                }
                for side, a in zip(SIDES, pair, strict=True)
            },
        }
        keep = heapq.heappush if len(self._surest) < self._show else heapq.heappushpop
        keep(self._surest, (min(each.top_probability for each in pair), -self._differing, case))

    def _question_figures(self, question: _Question, tests: int) -> dict[str, Any]:
        names, changes = question.asked.names.values(), question.changes
        first, second = (each.figures(names) for each in question.counts)
        counts = (first["decisions"], second["decisions"])

        def differ(one: float, other: float) -> bool:
            return all(counts) and abs(one - other) > noise(one, other, counts, tests)

        return {
            "question": question.asked.wording,
            "agreement": 1 - changes.total() / counts[0] if self._is_shadow else None,
            **dict(zip(SIDES, (first, second), strict=True)),
            "answers_that_differ": [n for n in names if differ(first["mix"][n], second["mix"][n])],
            "review_rate_differs": differ(first["review_rate"], second["review_rate"]),
            "changes": [
                {**dict(zip(SIDES, pair, strict=True)), "count": count}
                for pair, count in changes.most_common(_MOST_CHANGES)
            ],
        }
