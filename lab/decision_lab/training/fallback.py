"""Measures whether a fallback would answer the unsure cases better than the classifier does."""

from collections.abc import Sequence

from scipy.stats import binomtest

from decision_lab.asking.answers import Failure, by_option
from decision_lab.asking.labeller import Labeller
from decision_lab.cases.case import Case, digest
from decision_lab.evaluation.evidence import clustered
from decision_lab.evaluation.predictions import Prediction, on_topic
from decision_lab.evaluation.wording import percent

_MOST_ANSWERS = 300


def compare_with_fallback(
    predictions: Sequence[Prediction], cases: Sequence[Case], fallback: Labeller
) -> str:
    unsure = {(each.group, each.key): each for each in clustered(predictions) if each.needs_review}
    sample = on_topic(unsure[key] for key in sorted(unsure, key=digest))[:_MOST_ANSWERS]
    if not sample:
        which = "Only off-topic cases were" if unsure else "No case was"
        return f"{which} unsure, so the fallback was not tried."
    states = {case.id: case.state for case in cases}
    pairs = []
    with fallback.label(states[each.id] for each in sample) as result_of:
        for each in sample:
            result = result_of(states[each.id])
            given = {} if isinstance(result, Failure) else by_option(result[each.key])
            theirs = max(given, key=given.__getitem__, default=None)
            pairs.append((each.correct, theirs == each.expected))
    ours, its = (percent(sum(column) / len(pairs)) for column in zip(*pairs, strict=True))
    gained, lost = pairs.count((False, True)), pairs.count((True, False))
    is_better = gained > lost and binomtest(gained, gained + lost).pvalue < 0.05
    advice = (
        "The fallback is better, so consider fallback_when_unsure; no promise covers its answers."
        if is_better
        else "The fallback is not clearly better, so send such cases to review."
    )
    found = f"Of {len(pairs):,} unsure answers, {ours} were right, and {its} of the fallback's."
    if off_topic := sum(each.off_topic for each in unsure.values()):
        found += (
            f" That leaves out {off_topic:,} flagged off-topic cases, which the fallback would "
            "have to answer too."
        )
    return f"{found} {advice}"
