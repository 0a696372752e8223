"""Says whether each promise held, alike on the terminal and at the top of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from decision_lab.evaluation.evidence import clustered, representative
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.predictions import Prediction
from decision_lab.evaluation.report.markup import Markup, section, tag
from decision_lab.evaluation.report.promises import Promise, covered
from decision_lab.evaluation.scores import share_interval
from decision_lab.evaluation.wording import (
    Terms,
    interval,
    percent,
    promise_scope,
    shortened,
    terms_of,
)


class Outcome(StrEnum):
    """From the worst to the best."""

    BROKEN = "Did not hold."
    UNPROVED = "Not proved."
    SHORT = "Fell short, by no more than chance can explain."
    UNTESTED = "Not tested."
    HELD = "Held."


_TITLES = {
    Outcome.BROKEN: "{} did not hold",
    Outcome.UNPROVED: "{} could not be proved",
    Outcome.SHORT: "{} fell short, perhaps by chance",
    Outcome.UNTESTED: "{} was not tested",
    Outcome.HELD: "{} held",
}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    text: str


def verdicts(predictions: Sequence[Prediction], metrics: Metrics) -> list[Verdict]:
    """The worst come first. Only questions that `metrics` has are named, as it may be shared."""
    if not (promises := metrics["run"].get("promises")):
        return []
    fair, terms = clustered(representative(predictions)), terms_of(metrics)
    nameable = {question["question"] for question in metrics["questions"]}
    found = []
    for promise in promises:
        answers = list(covered(promise, fair))
        outcome, text = _judge(promise, answers, terms)
        wordings = {answer.question_text for answer in answers}
        if len(nameable) > 1 and len(wordings) == 1 and wordings <= nameable:
            text = f"“{shortened(wordings.pop(), 120)}”: {text}"
        found.append(Verdict(outcome, text))
    return sorted(found, key=lambda verdict: list(Outcome).index(verdict.outcome))


def promise_section(predictions: Sequence[Prediction], metrics: Metrics) -> Markup:
    if not (found := verdicts(predictions, metrics)):
        return section("No promise is on record", " ".join(_unpromised(predictions, metrics)))
    worst = found[0].outcome
    several = "The promises" if worst is Outcome.HELD else "A promise"
    scope = promise_scope([each.get("counts_off_topic") for each in metrics["run"]["promises"]])
    return section(
        _TITLES[worst].format(several if found[1:] else "The promise"),
        f"An answer is automated if it does not need review. {scope}",
        *(
            tag("p", tag("b", v.outcome), f" {v.text}", class_=f"promise {v.outcome.name.lower()}")
            for v in found
        ),
    )


def _judge(promise: Promise, answers: Sequence[Prediction], terms: Terms) -> tuple[Outcome, str]:
    option, name = promise["option"], f"“{promise['option_name']}”"
    automated = [answer for answer in answers if not answer.needs_review]
    if promise["measure"] == "recall":
        claim, closed = f"cases that are {name} get that answer or a review", "every other answer"
        among = [answer for answer in answers if answer.expected == option]
        hits = [answer for answer in among if answer.correct or answer.needs_review]
    else:
        which = "" if option is None else f" {name}"
        claim, closed = f"automated answers{which} are {terms.right}", f"every answer{which}"
        among = [answer for answer in automated if option in (None, answer.predicted)]
        hits = [answer for answer in among if answer.correct]
    text = (
        f"The target is that at least {100 * promise['share']:g}% of the {claim}, with "
        f"{100 * promise['confidence']:g}% confidence."
    )
    if promise["threshold"] is None:
        return Outcome.UNPROVED, (
            f"{text} No threshold could be shown to meet it, so {closed} needs review. "
            "Label more cases, or lower the target."
        )
    meaning = f", from which a raw probability of {name} flags any other answer"
    text += f" The threshold is {promise['threshold']:.6g}"
    text += f"{meaning}." if promise["measure"] == "recall" else "."
    if not among:
        return Outcome.UNTESTED, f"{text} This run has no such case."
    share, ends = len(hits) / len(among), share_interval(hits, among)
    text += (
        f" Here it is {percent(share)}, or {len(hits):,} of {len(among):,} (95% interval "
        f"{interval(ends)}), and {percent(len(automated) / len(answers))} of answers are automated."
    )
    if share >= promise["share"]:
        return Outcome.HELD, text
    return Outcome.SHORT if ends[1] >= promise["share"] else Outcome.BROKEN, text


def _unpromised(predictions: Sequence[Prediction], metrics: Metrics) -> Iterator[str]:
    automated = [p for p in representative(predictions) if not (p.failed or p.needs_review)]
    if not (review := metrics["review"]):
        yield "No answer needs review."
    elif automated:
        yield (
            f"{percent(review['automated_share'])} of answers need no review, and the least sure "
            f"of those has a probability of {min(p.confidence for p in automated):.6g}."
        )
    else:
        yield (
            "Every answer needs review, so none is automated. That happens when no threshold "
            "could be proved, or when the question is not the one that was calibrated."
        )
    yield (
        "If the model or its calibration was made with a target, name that file in "
        "decisions report --promise to see whether it held."
    )
