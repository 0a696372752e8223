"""Whether live answers are still like those of the evaluation that was deployed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from decision_core.calibration import EVEN_ODDS, Calibration
from decision_lab.captures.decisions import (
    Answer,
    Asked,
    Identity,
    UnusableError,
    asked,
    read_request,
)
from decision_lab.captures.span import stamp
from decision_lab.captures.tally import MOST_QUESTIONS, Models, Tally, noise
from decision_lab.captures.traffic import Traffic
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped


@dataclass
class _Question:
    asked: Asked
    distinct_cases: int
    was_calibrated: bool
    evaluated: Tally = field(default_factory=Tally)
    live: Tally = field(default_factory=Tally)
    days: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    is_calibrated: bool = False

    @property
    def reviews_compare(self) -> bool:
        """An evaluation from before the calibration knows no threshold."""
        return self.was_calibrated or not self.is_calibrated


class Drift:
    def __init__(self, baseline: Sequence[Prediction], calibration: Calibration | None) -> None:
        fair = clustered([p for p in baseline if not p.failed and not p.picked])
        if not fair:
            raise BadInputError("the baseline has no answer to a case that was drawn at random")
        scorings = [p.scoring for p in fair if p.scoring]
        self._checksums = {str(scoring.get("model_sha256")) for scoring in scorings}
        if calibration and self._checksums != {calibration.scoring.model_sha256}:
            raise BadInputError("the calibration is for another model than the baseline's")
        served = [_as_served(p, calibration) for p in fair] if calibration else fair
        try:
            by_question = grouped(served, lambda p: asked(p.key, p.question).identity)
            self._questions = {key: _evaluated(same) for key, same in by_question.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BadInputError(f"a question of the baseline is damaged ({error})") from error
        self._models, self._by_another_model = Models(), 0
        self._unevaluated: dict[Identity, int] = {}
        self._decisions = 0

    def figures(self, traffic: Traffic, tolerance: float) -> dict[str, Any]:
        self._read(traffic)
        questions = [each for each in self._questions.values() if each.live.count]
        if not questions:
            raise BadInputError(
                "no captured answer is to a question of the baseline, with the same wording and "
                "options; name the evaluation that was deployed"
            )
        questions.sort(key=lambda each: -each.live.count)
        tests = sum(len(each.asked.names) + 1 for each in questions)
        found = [_question_figures(each, tests, tolerance) for each in questions]
        first, last = traffic.times(is_candidate=False)
        unevaluated = sorted(self._unevaluated.items(), key=lambda item: -item[1])
        return {
            "format": "decision-captures-drift",
            "version": 1,
            "first": stamp(first),
            "last": stamp(last),
            "variant": traffic.production,
            "decisions": self._decisions,
            "models": list(self._models),
            "by_another_model": self._by_another_model,
            "drifted": any(each["drifted"] for each in found),
            "questions": found,
            "not_evaluated": [{"question": key.wording, "decisions": n} for key, n in unevaluated],
            "skipped": dict(traffic.skipped),
        }

    def _read(self, traffic: Traffic) -> None:
        for _, record, _ in traffic.exchanges():
            if record is None:
                continue
            try:
                request = read_request(record)
                answers = request.replied(record.reply).answers
            except UnusableError as reason:
                traffic.skipped[str(reason)] += 1
                continue
            for each, answer in zip(request.questions, answers, strict=True):
                self._add(each.identity, answer, stamp(record.time)[:10])

    def _add(self, identity: Identity, answer: Answer, day: str) -> None:
        self._decisions += 1
        self._models.add(answer)
        if (question := self._questions.get(identity)) is None:
            if identity in self._unevaluated or len(self._unevaluated) < MOST_QUESTIONS:
                self._unevaluated[identity] = self._unevaluated.get(identity, 0) + 1
            return
        for tally in (question.live, question.days[day]):
            tally.add(answer.name, answer.needs_review)
        question.is_calibrated |= bool(answer.fields["calibrated"])
        scoring = answer.fields["scoring"]
        # A trained model's own report is written before the file, so it has no checksum.
        if self._checksums and isinstance(scoring, dict):
            self._by_another_model += str(scoring.get("model_sha256")) not in self._checksums


def _as_served(prediction: Prediction, calibration: Calibration) -> Prediction:
    rule = calibration.rule_for.get(str(prediction.question_hash))
    if not (rule and rule.suits(len(prediction.options))):
        is_unlikely = max(prediction.probabilities or (1,)) < EVEN_ODDS
        return replace(prediction, needs_review=calibration.has_threshold or is_unlikely)
    raw = prediction.raw_probabilities or prediction.probabilities or ()
    probabilities, unsure = rule.apply(raw)
    return replace(prediction, probabilities=probabilities, needs_review=unsure, calibrated=True)


def _evaluated(predictions: Sequence[Prediction]) -> _Question:
    question = _Question(
        asked(predictions[0].key, predictions[0].question),
        distinct_cases=len({prediction.group for prediction in predictions}),
        was_calibrated=any(prediction.calibrated for prediction in predictions),
    )
    for each in predictions:
        name = asked(each.key, each.question).names[str(each.predicted)]
        question.evaluated.add(name, bool(each.needs_review))
    return question


def _question_figures(question: _Question, tests: int, tolerance: float) -> dict[str, Any]:
    names = question.asked.names.values()
    evaluated, live = (tally.figures(names) for tally in (question.evaluated, question.live))
    counts = (question.distinct_cases, question.live.count)

    def shift(before: float, now: float) -> dict[str, Any]:
        chance = noise(before, now, counts, tests)
        drifted = abs(now - before) > max(chance, tolerance)
        return {"evaluated": before, "live": now, "noise": chance, "drifted": drifted}

    mix = {name: shift(evaluated["mix"][name], live["mix"][name]) for name in names}
    review = shift(evaluated["review_rate"], live["review_rate"])
    if not question.reviews_compare:
        review |= {"evaluated": None, "noise": None, "drifted": False}
    return {
        "question": question.asked.identity.wording,
        "evaluated": question.evaluated.count,
        "live": question.live.count,
        "drifted": any(each["drifted"] for each in (review, *mix.values())),
        "distance": question.live.distance(question.evaluated),
        "review_rate": review,
        "mix": mix,
        "days": list(_days(question)),
    }


def _days(question: _Question) -> Iterator[dict[str, Any]]:
    for day, tally in sorted(question.days.items()):
        yield {
            "day": day,
            "decisions": tally.count,
            "review_rate": tally.review_rate,
            "distance": tally.distance(question.evaluated),
        }
