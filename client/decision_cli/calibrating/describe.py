"""Tells people what was fitted: on the terminal, and in the file that they review."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from decision_cli.calibrating.calibrate import ENOUGH_ANSWERS, Fit, Result, held_out_figures
from decision_cli.calibrating.choosing import FEWEST_CASES
from decision_cli.calibrating.threshold import Target
from decision_cli.common.terminal import aligned
from decision_cli.evaluation.wording import percent, score, shortened
from decision_core.calibration import Identity, Isotonic


def document(result: Result) -> dict[str, Any]:
    """The file. Keys beyond the runtime's are for readers, and are not deployed."""
    content = result.calibration.to_json()
    rules = content.pop("rules")
    for rule, fit in zip(rules, result.fits, strict=True):
        rule |= {
            "answers": fit.answers,
            "held_out": held_out_figures([fit]),
            "automated_share": fit.automated_share and round(fit.automated_share, 4),
            "asked": fit.questions,
        }
    return content | {
        "model": result.model,
        "target": result.target and asdict(result.target),
        "held_out": held_out_figures(result.fits),
        "warnings": list(warnings(result)),
        "rules": rules,
    }


def describe(result: Result) -> str:
    blocks = ["\n  ".join(_lines(fit, result.target)) for fit in result.fits]
    if len(result.fits) > 1:
        blocks.append("\n  ".join(["All questions", *_figures(held_out_figures(result.fits))]))
    return "\n\n".join(blocks)


def warnings(result: Result) -> Iterator[str]:
    if result.failed:
        yield f"left out for having failed, with no probabilities: {result.failed:,}"
    for fit in result.fits:
        name = _name(fit)
        if fit.answers < ENOUGH_ANSWERS:
            yield (
                f"{name}: too little data ({fit.answers:,} answers). Below {ENOUGH_ANSWERS} the "
                f"figures are rough, and nothing is fitted on fewer than {FEWEST_CASES} cases"
            )
        if len(fit.questions) > 1:
            yield (
                f"{name}: each has too little data for a rule of its own (under {ENOUGH_ANSWERS} "
                "answers), so the figures hold for this mix of them, and not for each one"
            )
        figures = held_out_figures([fit])
        fitted = not isinstance(fit.rule.method, Identity)
        if fitted and figures["after"]["brier"] > figures["before"]["brier"]:
            yield f"{name}: {fit.rule.method.name} made the held-out Brier score worse"
        if result.target and not fit.automated_share:
            needed = result.target.shared_by(len(result.fits)).fewest_cases
            yield (
                f"{name}: no threshold meets the target, so every answer will need review. It "
                f"takes at least {needed:,} test cases above the threshold, and more with any "
                f"mistake; there were {fit.tested_cases:,} in all"
            )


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
    else:
        values = ", ".join(f"{name} = {value:g}" for name, value in asdict(method).items())
        yield f"Method: {method.name} ({values})"
    yield from _figures(held_out_figures([fit]))
    if target and fit.automated_share:
        yield (
            f"Threshold {fit.rule.threshold:.6g} automates {percent(fit.automated_share)} of "
            f"cases. With {100 * target.confidence:g}% confidence, "
            f"at least {100 * target.accuracy:g}% of those are right."
        )


def _figures(figures: dict[str, Any]) -> list[str]:
    title = f"Held out: {figures['count']:,}, {percent(figures['accuracy'])} right"
    rows = [[when, *map(score, figures[when].values())] for when in ("before", "after")]
    return aligned([[title, "ECE", "Brier", "Log loss"], *rows]).split("\n")


def _name(fit: Fit) -> str:
    if len(fit.questions) > 1:
        return f"{len(fit.questions):,} pooled questions"
    return repr(shortened(fit.after[0].question_text, 60))
