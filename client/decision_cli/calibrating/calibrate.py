"""From predictions to a calibration, with figures from data that it was not fitted on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import Any

from decision_cli.calibrating.choosing import Choice, choose
from decision_cli.calibrating.samples import Sample, folds, independent, split
from decision_cli.calibrating.threshold import Target, find_threshold
from decision_cli.common.grouping import grouped
from decision_cli.errors import BadInputError
from decision_cli.evaluation.predictions import Prediction
from decision_cli.evaluation.scores import summary
from decision_core.calibration import Calibration, Identity, Rule, Scoring

#: A question with fewer answers shares one rule with the other such questions.
ENOUGH_ANSWERS = 200
#: Of compact JSON, in the endpoint's environment variables.
MAX_BYTES = 28_000
#: With a target, this share of the cases fits the method, and the rest tests the threshold.
FITTING_SHARE = 0.4
_UNREACHABLE_THRESHOLD = 2.0


@dataclass(frozen=True, kw_only=True)
class Fit:
    rule: Rule
    questions: Mapping[str, Mapping[str, Any]]
    """As they were sent, by hash."""
    choice: Choice
    answers: int
    before: Sequence[Prediction]
    after: Sequence[Prediction]
    """Both are the held-out answers."""
    tested_cases: int = 0

    @property
    def automated_share(self) -> float | None:
        if (threshold := self.rule.threshold) is None:
            return None
        return fmean(prediction.confidence >= threshold for prediction in self.after)


@dataclass(frozen=True, kw_only=True)
class Result:
    calibration: Calibration
    fits: Sequence[Fit]
    target: Target | None
    model: str | None
    failed: int


def calibrate(
    predictions: Sequence[Prediction], target: Target | None = None, method: str | None = None
) -> Result:
    # A case that is in two of the runs counts once.
    answered = [prediction for prediction in predictions if not prediction.failed]
    answered = list({(p.request_hash, p.key, p.group): p for p in answered}.values())
    scoring = _scoring(answered)
    questions = grouped(answered, lambda prediction: prediction.question_hash).values()
    parts = [asked for asked in questions if len(asked) >= ENOUGH_ANSWERS]
    if pooled := [p for asked in questions if len(asked) < ENOUGH_ANSWERS for p in asked]:
        parts.append(pooled)
    bare = [Rule(questions=list(_questions(part)), method=Identity()) for part in parts]
    _require_small(Calibration(scoring=scoring, rules=bare))  # before the slow part
    each = target and target.shared_by(len(parts))
    fits = [_fit(part, each, method) for part in parts]
    calibration = Calibration(scoring=scoring, rules=[fit.rule for fit in fits])
    _require_small(calibration)
    failed = sum(prediction.failed for prediction in predictions)
    return Result(
        calibration=calibration, fits=fits, target=target, model=answered[0].model, failed=failed
    )


def held_out_figures(fits: Sequence[Fit]) -> dict[str, Any]:
    before = summary([prediction for fit in fits for prediction in fit.before])
    after = summary([prediction for fit in fits for prediction in fit.after])
    scores = ("ece", "brier", "log_loss")
    return {
        "count": after["count"],
        "accuracy": round(after["accuracy"], 4),
        "before": {name: round(before[name], 4) for name in scores},
        "after": {name: round(after[name], 4) for name in scores},
    }


def _fit(predictions: Sequence[Prediction], target: Target | None, wanted: str | None) -> Fit:
    samples = [Sample.of(prediction) for prediction in predictions]
    threshold, tested_cases = None, 0
    if target:
        # Not fitted again on everything: the threshold was tested for these very parameters.
        fitting, testing = split(samples, FITTING_SHARE)
        choice = choose(fitting, wanted)
        found = find_threshold(choice.method, fitting, testing, target)
        threshold = _UNREACHABLE_THRESHOLD if found is None else found
        tested_cases = len(independent(testing))
        held_out = [(choice.method, testing)]
    else:
        # The method is chosen anew inside each fold, since choosing is fitting too.
        choice = choose(samples, wanted)
        held_out = [(choose(rest, wanted).method, fold) for rest, fold in folds(samples)]
    questions = _questions(predictions)
    return Fit(
        rule=Rule(questions=list(questions), method=choice.method, threshold=threshold),
        questions=questions,
        choice=choice,
        answers=len(samples),
        before=[_rescored(sample, sample.raw) for _, part in held_out for sample in part],
        after=[_rescored(s, method.apply(s.raw)) for method, part in held_out for s in part],
        tested_cases=tested_cases,
    )


def _rescored(sample: Sample, probabilities: Sequence[float]) -> Prediction:
    if probabilities is sample.prediction.probabilities:
        return sample.prediction
    return replace(sample.prediction, probabilities=probabilities)


def _questions(predictions: Sequence[Prediction]) -> dict[str, Mapping[str, Any]]:
    return dict(sorted({str(p.question_hash): p.question for p in predictions}.items()))


def _scoring(answered: Sequence[Prediction]) -> Scoring:
    if not answered:
        raise BadInputError("every request failed, so there is nothing to calibrate")
    names = [field.name for field in fields(Scoring)]
    found: dict[Scoring, None] = {}
    for prediction in answered:
        stated = prediction.scoring or {}
        if not prediction.question_hash or not all(name in stated for name in names):
            raise BadInputError(
                f"{prediction.target or 'the server'} did not send the `scoring` and "
                "`question_hash` that a calibration is tied to. Only this library's llama.cpp "
                "runtime sends them, and only it can apply a calibration; other servers, such as "
                "Strands Decider's or TypeSafe's, can be evaluated and compared"
            )
        found[Scoring(**{name: stated[name] for name in names})] = None
    first, *others = found
    if others:
        differing = [name for name in names if getattr(first, name) != getattr(others[0], name)]
        raise BadInputError(
            f"these predictions differ in {', '.join(differing)}; "
            "a calibration is for one model with one prompt"
        )
    return first


def _require_small(calibration: Calibration) -> None:
    size = len(json.dumps(calibration.to_json(), separators=(",", ":")))
    if size > MAX_BYTES:
        raise BadInputError(
            f"a calibration of {len(calibration.rule_for):,} different questions takes at least "
            f"{size:,} bytes, and an endpoint's environment has room for {MAX_BYTES:,}. Calibrate "
            "fewer questions, and move whatever varies from case to case into the state"
        )
