"""The result of calibrating, in words and as the file that people review and deploy."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from decision_core.calibration import Calibration, Scoring
from decision_core.calibration_methods import Bias, Identity, Isotonic
from decision_lab.calibration.choosing import FEWEST_CASES
from decision_lab.calibration.promises import Proof
from decision_lab.calibration.rules import ENOUGH_ANSWERS, Fit, held_out_figures
from decision_lab.calibration.targets import Target
from decision_lab.evaluation.predictions import option_names
from decision_lab.evaluation.report.markup import tag
from decision_lab.evaluation.scores import summary
from decision_lab.evaluation.wording import and_more, percent, promise_scope, score, shortened
from decision_lab.text import aligned, printable, printable_lines


@dataclass(frozen=True, kw_only=True)
class CalibrationResult:
    """A fitted calibration. `print` says what was fitted and what it promises."""

    calibration: Calibration = field(repr=False)
    fits: Sequence[Fit] = field(repr=False)
    """One for each of its rules."""
    target: Target | None
    path: Path | None = None
    """Where it was written. One that falls short goes beside a file that met its target."""
    model: str | None = None
    failed: int = 0
    copies: int = 0
    picked: int = 0
    """These three count the predictions that were no evidence."""

    @classmethod
    def of_fits(cls, fits: Sequence[Fit], target: Target | None) -> Self:
        """For describing the rules that a trained model carries."""
        calibration = Calibration(scoring=Scoring.of_trained(""), rules=[fit.rule for fit in fits])
        return cls(calibration=calibration, fits=fits, target=target)

    @property
    def falls_short(self) -> bool:
        """Whether the target was missed. Accuracy is missed only if no rule could prove it."""
        proofs = [proof for fit in self.fits for proof in fit.proofs]
        overall = [p.threshold is None for p in proofs if p.promise.option is None]
        return (
            any(p.threshold is None for p in proofs if p.promise.option is not None)
            or (bool(overall) and all(overall))
            or any(fit.proofs and fit.catches_nothing for fit in self.fits)
        )

    @property
    def summary(self) -> str:
        """What was fitted, without the warnings."""
        blocks = ["\n  ".join(_lines(fit, self.target)) for fit in self.fits]
        if len(self.fits) > 1:
            blocks.append("\n  ".join(["All questions", *_figures(held_out_figures(self.fits))]))
        if proved := [f for f in self.fits if any(p.threshold is not None for p in f.proofs)]:
            blocks.append(promise_scope([fit.off_topic_share > 0 for fit in proved]))
        return printable_lines("\n\n".join(blocks))

    @property
    def warnings(self) -> list[str]:
        left_out = {
            "left out for having failed, with no probabilities": self.failed,
            "left out for being flagged or disputed, and not drawn at random": self.picked,
            "no further evidence, for being copies of other cases": self.copies,
        }
        return [
            *(f"{reason}: {count:,}" for reason, count in left_out.items() if count),
            *(f"{_name(fit)}: {warning}" for fit in self.fits for warning in _warnings(fit)),
        ]

    def to_json(self) -> dict[str, Any]:
        """The calibration file. Keys that the runtime ignores are for people, and not deployed."""
        content = self.calibration.to_json()
        rules = content.pop("rules")
        for rule, fit in zip(rules, self.fits, strict=True):
            rule |= {
                "answers": fit.answers,
                "off_topic_share": float(f"{fit.off_topic_share:.4g}"),
                "held_out": fit.figures,
                "automated_share": fit.automated_share and round(fit.automated_share, 4),
                "promises": [_promise(fit, proof) for proof in fit.proofs],
                "asked": fit.questions,
            }
        return content | {
            "model": self.model,
            "target": self.target and self.target.to_json(),
            "held_out": held_out_figures(self.fits),
            "warnings": self.warnings,
            "rules": rules,
        }

    def __str__(self) -> str:
        return "\n".join([self.summary, *(printable(f"Warning: {each}") for each in self.warnings)])

    def _repr_html_(self) -> str:
        return tag("pre", str(self), style="white-space:pre-wrap")


def _warnings(fit: Fit) -> Iterator[str]:
    if fit.misses:
        yield (
            f"{_misses(fit)}. To send such cases to review, add "
            f"--target-recall {shlex.quote(fit.misses[0].option + '=0.9')}"
        )
    if fit.answers < ENOUGH_ANSWERS:
        yield (
            f"too little data ({fit.answers:,} answers). Below {ENOUGH_ANSWERS} the "
            f"figures are rough, and nothing is fitted on fewer than {FEWEST_CASES} cases"
        )
    if len(fit.questions) > 1:
        yield (
            f"each has too little data for a rule of its own (under {ENOUGH_ANSWERS} "
            "answers), so the figures hold for this mix of them, and not for each one"
        )
    figures = fit.figures
    fitted = figures["count"] and not isinstance(fit.rule.method, Identity)
    if fitted and figures["after"]["brier"] > figures["before"]["brier"]:
        yield f"{fit.rule.method.name} made the held-out Brier score worse"
    for proof in fit.proofs:
        if proof.threshold is None:
            yield _unproved(fit, proof)


def _lines(fit: Fit, target: Target | None) -> Iterator[str]:
    method, errors = fit.rule.method, fit.choice.errors
    yield f"{_name(fit)}: {fit.answers:,} answers"
    if errors:
        listed = ", ".join(f"{name} {error:.4f}" for name, error in errors.items())
        yield f"Cross-validated squared error: {listed}"
    if isinstance(method, Identity):
        yield ("No method helps. " if errors else "") + "Probabilities are left as they are."
    elif isinstance(method, Isotonic):
        yield f"Method: isotonic, through {len(method.raw)} points"
    elif isinstance(method, Bias):
        pairs = zip(fit.before, fit.after, strict=True)
        changed = fmean(before.predicted != after.predicted for before, after in pairs)
        right = summary(fit.before)["accuracy"]
        yield (
            f"Method: bias (temperature = {method.temperature:g}). It changes {percent(changed)} "
            f"of the answers; without it, {percent(right)} are right."
        )
    else:
        values = ", ".join(f"{name} = {value:g}" for name, value in asdict(method).items())
        yield f"Method: {method.name} ({values})"
    yield from _figures(fit.figures)
    if target:
        proved = [proof for proof in fit.proofs if proof.threshold is not None]
        yield from (_proved(fit, proof, target) for proof in proved if fit.automated_share)
        if fit.proofs and (len(fit.proofs) > 1 or not fit.automated_share):
            yield f"In all, {percent(1 - (fit.automated_share or 0))} of cases need review."
    if off_topic := [row for row in fit.rows if row.prediction.off_topic]:
        passed = sum(not row.needs_review(fit.rule) for row in off_topic)
        yield (
            f"Off topic: {percent(fit.off_topic_share)} of cases. Of {len(off_topic):,} held out, "
            f"{percent(passed / len(off_topic))} pass unflagged."
        )
    if fit.misses:
        yield f"But {_misses(fit)}."


def _promise(fit: Fit, proof: Proof) -> dict[str, Any]:
    return asdict(proof.promise) | {
        "option": _option(fit, proof),
        "proved": proof.threshold is not None,
        "cases": proof.cases,
        "review_share": round(fit.review_share(proof), 4),
    }


def _proved(fit: Fit, proof: Proof, target: Target) -> str:
    claim = f"With {100 * target.confidence:g}% confidence, at least {100 * proof.promise.share:g}%"
    if proof.promise.measure == "accuracy":
        automated = f"automates {percent(fit.automated_share)} of cases"
        return f"Threshold {proof.threshold:.6g} {automated}. {claim} of those are right."
    option = f"“{_option(fit, proof)}”"
    if proof.promise.measure == "recall":
        claim += f" of the cases that are {option} get that answer or a review"
    else:
        claim += f" of the automated answers {option} are right"
    return f"{claim}. This sends {percent(fit.review_share(proof))} of all cases to review."


def _unproved(fit: Fit, proof: Proof) -> str:
    option, measure = f"“{_option(fit, proof)}”", proof.promise.measure
    needed, cases = f"It takes at least {proof.needed_cases:,}", f"there were {proof.cases:,}"
    if measure == "accuracy":
        return (
            f"no threshold meets the target, so every answer will need review. {needed} test "
            f"cases above the threshold, and more with any mistake; {cases} in all"
        )
    start = f"{100 * proof.promise.share:g}% {measure} of {option} cannot be promised, so every"
    if measure == "precision":
        return (
            f"{start} answer {option} will need review. {needed} test cases with that answer "
            f"above the threshold, and more with any mistake; {cases} in all"
        )
    cause = (
        f"{needed} different cases of {option} to test on; {cases}"
        if proof.cases < proof.needed_cases
        else f"The model gives too many cases of {option} a probability of 0"
    )
    return f"{start} other answer will need review. {cause}"


def _option(fit: Fit, proof: Proof) -> str | None:
    option = proof.promise.option
    return None if option is None else shortened(option_names(fit.after[0])[option], 60)


def _misses(fit: Fit) -> str:
    named = [
        f"“{shortened(miss.option, 60)}” ({miss.let_through:,} of {miss.labelled:,} let through)"
        for miss in fit.misses
    ]
    return f"the automated answers miss {and_more(named)}"


def _figures(figures: dict[str, Any]) -> list[str]:
    title = f"Held out: {figures['count']:,}, {percent(figures['accuracy'])} right"
    rows = [[when, *map(score, figures[when].values())] for when in ("before", "after")]
    return aligned([[title, "ECE", "Brier", "Log loss"], *rows]).split("\n")


def _name(fit: Fit) -> str:
    if len(fit.questions) > 1:
        return f"{len(fit.questions):,} pooled questions"
    return repr(shortened(fit.after[0].question_text, 60))
