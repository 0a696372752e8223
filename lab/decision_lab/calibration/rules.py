"""Fits a calibration's rules, and measures them on data that they were not fitted on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from decision_core.calibration import Rule
from decision_core.calibration_methods import Bias
from decision_lab.calibration.choosing import ChosenMethod, choose
from decision_lab.calibration.promises import Parts, Proof, alone, divide, prove
from decision_lab.calibration.samples import Sample, by_case
from decision_lab.calibration.targets import Promise, Target
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import separate_copies
from decision_lab.evaluation.predictions import Prediction, on_topic, option_names
from decision_lab.evaluation.scores import summary
from decision_lab.grouping import grouped

#: A question with fewer answers shares one rule with the other such questions.
ENOUGH_ANSWERS = 200
NEEDS_RANDOM = "a promise needs cases drawn at random; label the random rows of the sheet too"
#: A class is missed if this share of its cases gets a wrong answer and no review.
_MOST_LET_THROUGH = 0.5
#: So is one that is never caught, unless review takes all but this share of it.
_MOST_IF_NEVER_CAUGHT = 0.1
_NO_RULE = Rule(questions=())
#: The answers and the promises of one rule.
_Plan = tuple[Sequence[Prediction], Sequence[Promise]]
#: Raw probabilities, by `question_hash` and `state_hash`.
Served = Mapping[tuple[str | None, str], Sequence[float]]


@dataclass(frozen=True, kw_only=True)
class Miss:
    """A class that the automated answers miss, which a good accuracy can hide."""

    option: str
    labelled: int
    let_through: int


@dataclass(frozen=True, kw_only=True)
class Fit:
    """One rule, with the evidence for it."""

    rule: Rule
    questions: Mapping[str, Mapping[str, Any]]
    """The questions that it is for, as they were sent, by hash."""
    choice: ChosenMethod
    answers: int
    off_topic_share: float
    """The share of all its cases, held out or not, that are off topic."""
    before: Sequence[Prediction]
    after: Sequence[Prediction]
    """The held-out answers, without the rule and with it."""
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

    @cached_property
    def figures(self) -> dict[str, Any]:
        return _figures([self])

    def review_share(self, proof: Proof) -> float:
        """What this promise would send to review by itself."""
        rule = alone(self.rule, proof)
        return fmean(row.needs_review(rule) for row in self.rows)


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
        raise BadInputError(f"every case of {asked!r} is flagged or disputed, and {NEEDS_RANDOM}")
    distinct, copies = separate_copies(usable)
    plans = plan_rules(list(distinct.values()), target, method, pool_below=0)
    return fit_rules(plans, target, method, copies, served)


def held_out_figures(fits: Sequence[Fit]) -> dict[str, Any]:
    return fits[0].figures if len(fits) == 1 else _figures(fits)


def _figures(fits: Sequence[Fit]) -> dict[str, Any]:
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


def plan_rules(
    predictions: Sequence[Prediction],
    target: Target | None,
    method: str | None,
    pool_below: int = ENOUGH_ANSWERS,
) -> list[_Plan]:
    """Gives each question a rule of its own, or a share in one if it has few answers."""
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


def fit_rules(
    plans: Sequence[_Plan],
    target: Target | None,
    method: str | None,
    copies: Sequence[Prediction],
    served: Served | None = None,
) -> list[Fit]:
    # The risk is shared out, so that all promises hold at once.
    count = sum(len(promises) for _, promises in plans)
    risk = (1 - target.confidence) / count if target and count else 0
    return [_fit(plan, risk, method, copies, served or {}) for plan in plans]


def _fit(
    plan: _Plan, risk: float, wanted: str | None, copies: Sequence[Prediction], served: Served
) -> Fit:
    predictions, promises = plan
    samples = [Sample.of(prediction) for prediction in predictions]
    parts, questions = divide(samples, promises), questions_in(predictions)
    # Not fitted again on everything: the thresholds are tested for these very parameters.
    choice = choose(parts.fitting, wanted)
    # Copies are divided one by one, or all copies of a common text would fall on one side.
    copied = divide([Sample.of(p) for p in copies if p.question_hash in questions], promises)
    rows = _as_traffic(parts, copied, served)
    rule, proofs = prove(
        Rule(questions=list(questions), method=choice.method), parts, promises, risk, rows
    )
    if testing := parts.testing:
        held_out = [(rule, testing)]
    else:
        # The method is chosen anew inside each fold, since choosing is fitting too.
        held_out = [
            (replace(rule, method=choose(rest, wanted).method), fold)
            for rest, fold in by_case(samples).folds()
        ]
    # Of all cases, since the held-out ones may hold none of a rare class.
    answers = [_rescored(sample, rule) for sample in samples]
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
        misses=_missed_classes(answers, rule.recall_thresholds.keys()),
    )


def _as_traffic(distinct: Parts, copies: Parts, served: Served) -> Parts:
    """Adds the copies back to distinct cases, since a promise must hold for real traffic too."""

    def as_served(sample: Sample) -> Sample:
        answer = sample.prediction
        raw = served.get((answer.question_hash, answer.state_hash))
        return Sample.of(replace(answer, raw_probabilities=raw)) if raw else sample

    both = {name: (*part, *getattr(copies, name)) for name, part in vars(distinct).items()}
    return Parts(**{name: list(map(as_served, part)) for name, part in both.items()})


def _missed_classes(answers: Sequence[Prediction], promised: Collection[int | None]) -> list[Miss]:
    """The worst first. An option whose recall is `promised` is as the user wants it."""
    misses = []
    classes = grouped(on_topic(answers), lambda p: option_names(p)[p.options.index(p.expected)])
    for option, labelled in classes.items():
        automated = [answer for answer in labelled if not answer.needs_review]
        wrong = sum(not answer.correct for answer in automated)
        limit = _MOST_IF_NEVER_CAUGHT if wrong == len(automated) else _MOST_LET_THROUGH
        first = labelled[0]
        if wrong > limit * len(labelled) and first.options.index(first.expected) not in promised:
            misses.append(Miss(option=option, labelled=len(labelled), let_through=wrong))
    return sorted(misses, key=lambda miss: -miss.let_through)


def _rescored(sample: Sample, rule: Rule) -> Prediction:
    probabilities, needs_review = rule.apply(sample.raw)
    return replace(
        sample.prediction,
        probabilities=probabilities,
        raw_probabilities=sample.raw,
        needs_review=needs_review or bool(sample.prediction.unfamiliar),
    )


def questions_in(predictions: Sequence[Prediction]) -> dict[str, Mapping[str, Any]]:
    return dict(sorted({str(p.question_hash): p.question for p in predictions}.items()))
