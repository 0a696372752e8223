"""Gives one rule the thresholds that keep all of its promises together.

A promise is tested only on cases that chose nothing that it depends on. More flags never lower
recall, so it depends on nothing and comes first. Precision depends on the method, and on the recall
of other options. Accuracy depends on all of them, and comes last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from decision_core.calibration import UNREACHABLE, Rule
from decision_lab.calibration.samples import Sample, by_case
from decision_lab.calibration.targets import Promise

_ORDER = ("recall", "precision", "accuracy")


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The cases that fit the method, and those that test each kind of promise."""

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
    """How many independent cases tested it."""
    needed_cases: int


def divide(samples: Sequence[Sample], promises: Sequence[Promise]) -> Parts:
    """Sets cases aside for testing each kind of promise that is wanted."""
    recall, precision, accuracy = (
        {promise.option for promise in promises if promise.measure == measure}
        for measure in ("recall", "precision", "accuracy")
    )
    if not (precision or accuracy):
        return Parts(fitting=samples, recall=samples)
    if not (precision or recall):
        fitting, rest = by_case(samples).split(0.4)
        return Parts(fitting=fitting, recall=(), accuracy=rest)
    # Every case is evidence for accuracy and few are for a class, so accuracy gets the least.
    end = 0.75 if accuracy else 1
    crossed = any(one != other for one in recall for other in precision)
    fitted = 0.5 if crossed else 0.3 if precision else 1
    fitting, middle, last = by_case(samples).split(fitted * end, end)
    for_recall = fitting if crossed else fitting + middle
    return Parts(fitting=fitting, recall=for_recall, precision=middle, accuracy=last)


def prove(
    rule: Rule, parts: Parts, promises: Sequence[Promise], risk: float, *other_views: Parts
) -> tuple[Rule, list[Proof]]:
    """Adds a threshold for each promise to a rule whose method was fitted on `parts.fitting`.

    `risk` is the chance that one promise is wrong. Each must pass in `other_views` of the same
    cases too.
    """
    from decision_lab.calibration import threshold  # here, since SciPy is optional

    views, proofs = [parts, *other_views], []
    for promise in sorted(promises, key=lambda each: _ORDER.index(each.measure)):
        planning, testing = (
            [getattr(v, name) for v in views] for name in ("fitting", promise.measure)
        )
        if promise.measure == "recall":
            found, cases = threshold.for_recall(testing, promise, risk)
        else:
            unlimited = _with(rule, promise, 0)
            found, cases = threshold.for_confidence(unlimited, planning, testing, promise, risk)
        rule = _with(rule, promise, found)
        needed = promise.fewest_cases(risk)
        proofs.append(Proof(promise=promise, threshold=found, cases=cases, needed_cases=needed))
    return rule, proofs


def alone(rule: Rule, proof: Proof) -> Rule:
    """The rule if this were its only promise."""
    bare = Rule(questions=rule.questions, method=rule.method)
    return _with(bare, proof.promise, proof.threshold)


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
