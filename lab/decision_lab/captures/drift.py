"""Whether live answers are still like those of the evaluation that was deployed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from decision_client import Answer
from decision_core.calibration import EVEN_ODDS, Calibration
from decision_core.questions import LooseIdentity
from decision_lab.captures.decisions import (
    CapturedQuestion,
    read_question,
    read_request,
    was_flagged,
)
from decision_lab.captures.span import stamp
from decision_lab.captures.tally import MOST_QUESTIONS, AnswerCounts, ModelNames, noise
from decision_lab.captures.traffic import Traffic
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction
from decision_lab.grouping import grouped


@dataclass
class _Question:
    asked: CapturedQuestion
    distinct_cases: int
    was_calibrated: bool
    evaluated: AnswerCounts = field(default_factory=AnswerCounts)
    live: AnswerCounts = field(default_factory=AnswerCounts)
    days: dict[str, AnswerCounts] = field(default_factory=lambda: defaultdict(AnswerCounts))
    is_calibrated: bool = False

    @property
    def can_compare_reviews(self) -> bool:
        """Review rates cannot be compared if only the live answers had a calibration."""
        return self.was_calibrated or not self.is_calibrated


class Drift:
    """Compares the mix of live answers, and their review rate, with those of a baseline."""

    def __init__(self, baseline: Sequence[Prediction], calibration: Calibration | None) -> None:
        random_cases = clustered([p for p in baseline if not p.failed and not p.picked])
        if not random_cases:
            raise BadInputError("the baseline has no answer to a case that was drawn at random")
        scorings = [p.scoring for p in random_cases if p.scoring]
        self._checksums = {str(scoring.get("model_sha256")) for scoring in scorings}
        if calibration and self._checksums != {calibration.scoring.model_sha256}:
            raise BadInputError("the calibration is for another model than the baseline's")
        served = [_as_served(p, calibration) for p in random_cases] if calibration else random_cases
        try:
            by_question = grouped(served, lambda p: read_question(p.key, p.question).identity)
            self._questions = {key: _evaluated(same) for key, same in by_question.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BadInputError(f"a question of the baseline is damaged ({error})") from error
        self._models, self._by_another_model = ModelNames(), 0
        self._unevaluated: Counter[LooseIdentity] = Counter()
        self._wordings: dict[LooseIdentity, str] = {}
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
            "not_evaluated": [
                {"question": self._wordings[key], "decisions": count}
                for key, count in self._unevaluated.most_common()
            ],
            "skipped": dict(traffic.skipped),
        }

    def _read(self, traffic: Traffic) -> None:
        for _, record, _ in traffic.exchanges():
            if record is None:
                continue
            with traffic.skipping_unusable():
                request = read_request(record)
                answers = request.read_reply(record.reply).answers
                for each, answer in zip(request.questions, answers, strict=True):
                    self._add(each, answer, stamp(record.time)[:10])

    def _add(self, asked: CapturedQuestion, answer: Answer, day: str) -> None:
        self._decisions += 1
        self._models.add(answer)
        if (question := self._questions.get(identity := asked.identity)) is None:
            if identity in self._unevaluated or len(self._unevaluated) < MOST_QUESTIONS:
                self._unevaluated[identity] += 1
                self._wordings.setdefault(identity, asked.wording)
            return
        for counted in (question.live, question.days[day]):
            counted.add(asked.chosen(answer), was_flagged(answer))
        question.is_calibrated |= answer.calibrated
        # A trained model's own report is written before the file, so it has no checksum.
        if self._checksums and (scoring := answer.scoring) is not None:
            self._by_another_model += str(scoring.get("model_sha256")) not in self._checksums


def _as_served(prediction: Prediction, calibration: Calibration) -> Prediction:
    """The prediction as an endpoint with this calibration would have given it."""
    rule = calibration.rule_for.get(str(prediction.question_hash))
    if not (rule and rule.suits(len(prediction.options))):
        flagged = prediction.unfamiliar or max(prediction.probabilities or (1,)) < EVEN_ODDS
        return replace(prediction, needs_review=calibration.has_threshold or flagged)
    raw = prediction.raw_probabilities or prediction.probabilities or ()
    probabilities, unsure = rule.apply(raw)
    flagged = prediction.unfamiliar or unsure
    return replace(prediction, probabilities=probabilities, needs_review=flagged, calibrated=True)


def _evaluated(predictions: Sequence[Prediction]) -> _Question:
    question = _Question(
        read_question(predictions[0].key, predictions[0].question),
        distinct_cases=len({prediction.group for prediction in predictions}),
        was_calibrated=any(prediction.calibrated for prediction in predictions),
    )
    for each in predictions:
        name = read_question(each.key, each.question).names[str(each.predicted)]
        question.evaluated.add(name, bool(each.needs_review))
    return question


def _question_figures(question: _Question, tests: int, tolerance: float) -> dict[str, Any]:
    names = question.asked.names.values()
    evaluated, live = (counted.figures(names) for counted in (question.evaluated, question.live))
    counts = (question.distinct_cases, question.live.count)

    def shift(before: float, now: float) -> dict[str, Any]:
        chance = noise(before, now, counts, tests)
        drifted = abs(now - before) > max(chance, tolerance)
        return {"evaluated": before, "live": now, "noise": chance, "drifted": drifted}

    mix = {name: shift(evaluated["mix"][name], live["mix"][name]) for name in names}
    review = shift(evaluated["review_rate"], live["review_rate"])
    if not question.can_compare_reviews:
        review |= {"evaluated": None, "noise": None, "drifted": False}
    return {
        "question": question.asked.wording,
        "evaluated": question.evaluated.count,
        "live": question.live.count,
        "drifted": any(each["drifted"] for each in (review, *mix.values())),
        "distance": question.live.distance(question.evaluated),
        "review_rate": review,
        "mix": mix,
        "days": [
            {
                "day": day,
                "decisions": counted.count,
                "review_rate": counted.review_rate,
                "distance": counted.distance(question.evaluated),
            }
            for day, counted in sorted(question.days.items())
        ],
    }
