"""From predictions to a calibration, with figures from data that it was not fitted on."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import Any, Self

from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import Bias
from decision_lab.calibration.choosing import Choice, choose
from decision_lab.calibration.misses import Miss, missed_classes
from decision_lab.calibration.promises import Parts, Proof, alone, divide, keep
from decision_lab.calibration.samples import Sample, folds
from decision_lab.calibration.targets import Promise, Target
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import part_copies
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.scores import summary
from decision_lab.grouping import grouped

#: A question with fewer answers shares one rule with the other such questions.
ENOUGH_ANSWERS = 200
#: Of compact JSON, in the endpoint's environment variables.
MAX_BYTES = 28_000
_NEEDS_RANDOM = "a promise needs cases drawn at random; label the random rows of the sheet too"
_NO_RULE = Rule(questions=())
#: The answers and the promises of one rule.
_Plan = tuple[Sequence[Prediction], Sequence[Promise]]
#: Raw probabilities, by `question_hash` and `state_hash`.
Served = Mapping[tuple[str | None, str], Sequence[float]]


@dataclass(frozen=True)
class _Traffic:
    """Turns distinct cases into the rows as they occur, with the answers that they will get."""

    copies: Sequence[Prediction]
    served: Served

    def rows(self, parts: Parts, questions: Collection[str], promises: Sequence[Promise]) -> Parts:
        """The copies are divided one by one, or a common text would be all in a test or all out."""
        copies = divide(
            [Sample.of(p) for p in self.copies if p.question_hash in questions], promises
        )
        both = {name: (*part, *getattr(copies, name)) for name, part in vars(parts).items()}
        return Parts(**{name: list(map(self._as_served, part)) for name, part in both.items()})

    def _as_served(self, sample: Sample) -> Sample:
        answer = sample.prediction
        raw = self.served.get((answer.question_hash, answer.state_hash))
        return Sample.of(replace(answer, raw_probabilities=raw)) if raw else sample


@dataclass(frozen=True, kw_only=True)
class Fit:
    rule: Rule
    questions: Mapping[str, Mapping[str, Any]]
    """As they were sent, by hash."""
    choice: Choice
    answers: int
    off_topic_share: float
    """Of all rows, held out or not."""
    before: Sequence[Prediction]
    after: Sequence[Prediction]
    """Both are the held-out answers."""
    rows: Sequence[Sample]
    """The held-out cases as often as they occur."""
    proofs: Sequence[Proof]
    misses: Sequence[Miss]

    @property
    def automated_share(self) -> float | None:
        if not self.rule.has_threshold:
            return None
        return fmean(not row.needs_review(self.rule) for row in self.rows)

    @property
    def catches_nothing(self) -> bool:
        """Whether it misses a class, and all of its right, automated answers are the same."""
        caught = {p.expected for p in self.after if p.correct and not p.needs_review}
        return bool(self.misses) and len(caught) <= 1

    def review_share(self, proof: Proof) -> float:
        """What this promise would send to review by itself."""
        rule = alone(self.rule, proof)
        return fmean(row.needs_review(rule) for row in self.rows)


@dataclass(frozen=True, kw_only=True)
class Result:
    calibration: Calibration
    fits: Sequence[Fit]
    target: Target | None
    model: str | None
    failed: int
    copies: int
    picked: int = 0

    @classmethod
    def of_fits(cls, fits: Sequence[Fit], target: Target | None) -> Self:
        """For describing the rules that a trained model carries."""
        calibration = Calibration(scoring=Scoring.of_trained(""), rules=[fit.rule for fit in fits])
        return cls(
            calibration=calibration, fits=fits, target=target, model=None, failed=0, copies=0
        )

    @property
    def falls_short(self) -> bool:
        """A rule that cannot prove its accuracy counts only if no other rule can either."""
        proofs = [proof for fit in self.fits for proof in fit.proofs]
        overall = [p.threshold is None for p in proofs if p.promise.option is None]
        return (
            any(p.threshold is None for p in proofs if p.promise.option is not None)
            or (bool(overall) and all(overall))
            or any(fit.proofs and fit.catches_nothing for fit in self.fits)
        )


def calibrate(
    predictions: Sequence[Prediction], target: Target | None = None, method: str | None = None
) -> Result:
    if not (fair := [prediction for prediction in predictions if not prediction.picked]):
        raise BadInputError(f"every case is flagged or disputed, and {_NEEDS_RANDOM}")
    answered = [prediction for prediction in fair if not prediction.failed]
    scoring = _scoring(answered)
    if all(prediction.off_topic for prediction in answered):
        raise BadInputError("every case is off topic; add cases whose label is one of the options")
    distinct, copies = part_copies(answered)
    plans = _plan(list(distinct.values()), target, method)
    bare = [Rule(questions=list(_questions(part))) for part, _ in plans]
    _require_small(Calibration(scoring=scoring, rules=bare))  # before the slow part
    fits = _fit_all(plans, target, method, _Traffic(copies, {}))
    calibration = Calibration(scoring=scoring, rules=[fit.rule for fit in fits])
    _require_small(calibration)
    return Result(
        calibration=calibration,
        fits=fits,
        target=target,
        model=answered[0].model,
        picked=len(predictions) - len(fair),
        failed=len(fair) - len(answered),
        copies=len(answered) - len(distinct),
    )


def fit_each(
    predictions: Sequence[Prediction],
    target: Target | None = None,
    method: str | None = None,
    served: Served | None = None,
) -> list[Fit]:
    """A rule for each `question_hash`, for a model that carries its own rules.

    The predictions need no `scoring`, and must be of cases that the model did not learn from.
    `served` is what the model itself gives the states that recur. All rows of such a state fall on
    one side of a threshold, so the promises must hold with those answers too. A prediction that is
    `unfamiliar` counts as flagged at any threshold.
    """
    questions = {p.question_hash for p in predictions if not p.failed and not p.picked}
    # Every question needs a rule, so one with only picked cases keeps them, and gets no promise.
    usable = [
        p for p in predictions if not p.failed and not (p.picked and p.question_hash in questions)
    ]
    if target and (unproved := next((p for p in usable if p.picked), None)):
        asked = unproved.question_text[:60]
        raise BadInputError(f"every case of {asked!r} is flagged or disputed, and {_NEEDS_RANDOM}")
    distinct, copies = part_copies(usable)
    plans = _plan(list(distinct.values()), target, method, pool_below=0)
    return _fit_all(plans, target, method, _Traffic(copies, served or {}))


def held_out_figures(fits: Sequence[Fit]) -> dict[str, Any]:
    before = summary([prediction for fit in fits for prediction in fit.before])
    after = summary([prediction for fit in fits for prediction in fit.after])
    scores = ("ece", "brier", "log_loss")
    return {
        "count": after["count"],
        "accuracy": _rounded(after["accuracy"]),
        "before": {name: _rounded(before[name]) for name in scores},
        "after": {name: _rounded(after[name]) for name in scores},
    }


def _rounded(figure: float | None) -> float | None:
    """There is no figure if every held-out case is off topic."""
    return figure and round(figure, 4)


def _plan(
    predictions: Sequence[Prediction],
    target: Target | None,
    method: str | None,
    pool_below: int = ENOUGH_ANSWERS,
) -> list[_Plan]:
    questions = grouped(predictions, lambda prediction: str(prediction.question_hash))
    by_class = target.class_promises(questions) if target else {}
    accuracy = target.accuracy if target else None
    overall = [Promise(measure="accuracy", share=accuracy)] if accuracy else []
    plans: list[_Plan] = []
    pooled = []
    for question, asked in questions.items():
        # What names an option cannot be shared with questions that have other options.
        if len(asked) >= pool_below or question in by_class or method == Bias.name:
            plans.append((asked, [*overall, *by_class.get(question, ())]))
        else:
            pooled += asked
    return [*plans, (pooled, overall)] if pooled else plans


def _fit_all(
    plans: Sequence[_Plan], target: Target | None, method: str | None, traffic: _Traffic
) -> list[Fit]:
    # The risk is shared out, so that all promises hold at once.
    count = sum(len(promises) for _, promises in plans)
    risk = (1 - target.confidence) / count if target and count else 0
    return [_fit(predictions, promises, risk, method, traffic) for predictions, promises in plans]


def _fit(
    predictions: Sequence[Prediction],
    promises: Sequence[Promise],
    risk: float,
    wanted: str | None,
    traffic: _Traffic,
) -> Fit:
    samples = [Sample.of(prediction) for prediction in predictions]
    parts, questions = divide(samples, promises), _questions(predictions)
    # Not fitted again on everything: the thresholds are tested for these very parameters.
    choice = choose(parts.fitting, wanted)
    rows = traffic.rows(parts, questions, promises)
    rule, proofs = keep(
        Rule(questions=list(questions), method=choice.method), parts, promises, risk, rows
    )
    if testing := parts.testing:
        held_out = [(rule, testing)]
    else:
        # The method is chosen anew inside each fold, since choosing is fitting too.
        held_out = [
            (replace(rule, method=choose(rest, wanted).method), fold)
            for rest, fold in folds(samples)
        ]
    # Of all cases, since the held-out ones may hold none of a rare class.
    served = [_rescored(sample, rule) for sample in samples]
    return Fit(
        rule=rule,
        questions=questions,
        choice=choice,
        answers=len(samples),
        off_topic_share=fmean(row.prediction.off_topic for row in (*rows.fitting, *rows.testing)),
        before=[_rescored(sample, _NO_RULE) for _, part in held_out for sample in part],
        after=[_rescored(sample, its_rule) for its_rule, part in held_out for sample in part],
        rows=rows.testing or rows.fitting,
        proofs=proofs,
        misses=missed_classes(served, rule.recall_thresholds.keys()),
    )


def _rescored(sample: Sample, rule: Rule) -> Prediction:
    probabilities, needs_review = rule.apply(sample.raw)
    return replace(
        sample.prediction,
        probabilities=probabilities,
        raw_probabilities=sample.raw,
        needs_review=needs_review or bool(sample.prediction.unfamiliar),
    )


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
    if others and any(prediction.answered_by == "fallback" for prediction in answered):
        raise BadInputError(
            "some of these answers are the endpoint's fallback's, and a calibration is for one "
            "model; serve each model alone to evaluate and calibrate it"
        )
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
        biased = any(isinstance(rule.method, Bias) for rule in calibration.rules)
        fix = (
            "or use --method temperature, which needs no number for each option"
            if biased
            else "and move whatever varies from case to case into the state"
        )
        raise BadInputError(
            f"a calibration of {len(calibration.rule_for):,} different questions takes at least "
            f"{size:,} bytes, and an endpoint's environment has room for {MAX_BYTES:,}. Calibrate "
            f"fewer questions, {fix}"
        )
