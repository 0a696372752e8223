"""Gives one rule the thresholds that keep all of its promises together.

A promise is tested only on cases that chose nothing that it depends on. More flags never lower
recall, so it depends on nothing and comes first. Precision depends on the method, and on the recall
of other options. Accuracy depends on all of them, and comes last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from decision_core.calibration import UNREACHABLE, Rule
from decision_lab.calibration.samples import Sample, split
from decision_lab.calibration.targets import Promise
from decision_lab.calibration.threshold import Found, confidence_threshold, recall_threshold

_ORDER = ("recall", "precision", "accuracy")


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The cases for each step."""

    fitting: Sequence[Sample]
    recall: Sequence[Sample]
    precision: Sequence[Sample] = ()
    accuracy: Sequence[Sample] = ()

    @property
    def testing(self) -> list[Sample]:
        return [*self.precision, *self.accuracy]


@dataclass(frozen=True, kw_only=True)
class Proof:
    promise: Promise
    threshold: float | None
    """None if the promise could not be proved. All that it covers then needs review."""
    cases: int
    needed_cases: int


def divide(samples: Sequence[Sample], promises: Sequence[Promise]) -> Parts:
    recall, precision, accuracy = (
        {promise.option for promise in promises if promise.measure == measure}
        for measure in ("recall", "precision", "accuracy")
    )
    if not (precision or accuracy):
        return Parts(fitting=samples, recall=samples)
    if not (precision or recall):
        fitting, rest = split(samples, 0.4)
        return Parts(fitting=fitting, recall=(), accuracy=rest)
    # Every case is evidence for accuracy and few are for a class, so accuracy gets the least.
    end = 0.75 if accuracy else 1
    crossed = any(one != other for one in recall for other in precision)
    fitted = 0.5 if crossed else 0.3 if precision else 1
    fitting, middle, last = split(samples, fitted * end, end)
    for_recall = fitting if crossed else fitting + middle
    return Parts(fitting=fitting, recall=for_recall, precision=middle, accuracy=last)


def keep(
    rule: Rule, parts: Parts, promises: Sequence[Promise], risk: float, *other_views: Parts
) -> tuple[Rule, list[Proof]]:
    """`rule` has a method from `parts.fitting` and no thresholds. `risk` is for each promise."""
    proofs = []
    for promise in sorted(promises, key=lambda each: _ORDER.index(each.measure)):
        found = _search(rule, [parts, *other_views], promise, risk)
        rule = _with(rule, promise, found.threshold)
        needed = promise.fewest_cases(risk)
        proofs.append(Proof(promise=promise, **found._asdict(), needed_cases=needed))
    return rule, proofs


def alone(rule: Rule, proof: Proof) -> Rule:
    """The rule if this were its only promise."""
    bare = Rule(questions=rule.questions, method=rule.method)
    return _with(bare, proof.promise, proof.threshold)


def _search(rule: Rule, views: Sequence[Parts], promise: Promise, risk: float) -> Found:
    testing = [getattr(parts, promise.measure) for parts in views]
    if promise.measure == "recall":
        return recall_threshold(testing, promise, risk)
    planning = [parts.fitting for parts in views]
    return confidence_threshold(_with(rule, promise, 0), planning, testing, promise, risk)


def _with(rule: Rule, promise: Promise, threshold: float | None) -> Rule:
    """Without a threshold, all that the promise covers goes to review, which cannot break it."""
    option = promise.option
    if option is None and threshold is None:
        closed = dict.fromkeys(rule.precision_thresholds, UNREACHABLE)
        return replace(rule, threshold=UNREACHABLE, precision_thresholds=closed)
    if option is None:
        return replace(rule, threshold=threshold)
    if promise.measure == "recall":
        return replace(rule, recall_thresholds={**rule.recall_thresholds, option: threshold or 0})
    least = UNREACHABLE if threshold is None else threshold
    return replace(rule, precision_thresholds={**rule.precision_thresholds, option: least})
