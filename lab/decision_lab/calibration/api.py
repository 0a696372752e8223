"""Fits a calibration, and thresholds for review, to a model's answers to labelled cases."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError, DecisionError
from decision_core.calibration import Calibration, Rule, Scoring
from decision_core.calibration_methods import METHODS, Bias
from decision_lab.arguments import explains_arguments
from decision_lab.calibration.results import CalibrationResult
from decision_lab.calibration.rules import NEEDS_RANDOM, fit_rules, plan_rules, questions_in
from decision_lab.calibration.targets import Target, promises_in, question_in
from decision_lab.cases.sheet_cases import SHEET_SUFFIXES, answered_cases, damaged_details
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import separate_copies
from decision_lab.evaluation.predictions import (
    METRICS,
    NOT_DECISIONS,
    PREDICTIONS,
    UNUSED,
    Prediction,
    parse_prediction,
    read_run,
)
from decision_lab.evaluation.results import Evaluation
from decision_lab.files.io import write_json
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.installed import require
from decision_lab.tables.writers import check_writable

#: The room for a calibration, as compact JSON, in the endpoint's environment variables.
MAX_BYTES = 28_000
_KIND = "a calibration"
Run = Evaluation | str | PathLike[str]


@explains_arguments
def calibrate(
    runs: Run | Iterable[Run],
    *,
    out: str | PathLike[str] | None = None,
    target: Target | None = None,
    method: str | None = None,
    overwrite: bool = False,
) -> CalibrationResult:
    """Makes a model's probabilities honest, and finds the thresholds that meet a target.

        result = calibrate(run, out="calibration.json", target=Target(accuracy=0.95))
        assert not result.falls_short

    Args:
        runs: One or several of: a result of `evaluate`, its folder, or a filled review sheet.
        out: The file to deploy, or a folder for calibration.json. Without it nothing is written.
        target: What to promise. If it cannot be proved, `falls_short` is true, and the answers
            that it covers all need review.
        method: `none`, `temperature`, `platt`, `isotonic` or `bias`. By default, cross-validation
            picks one.
        overwrite: Replace `out` even if it was edited, or promises more than the new one.
    """
    require("calibrating", "evaluate", "numpy", "scipy")
    if method is not None and method not in METHODS:
        raise ConfigurationError(f"--method ({method!r}) must be one of {', '.join(METHODS)}")
    if hasattr(runs, "columns") or not isinstance(runs, Evaluation | PathLike | Iterable):
        raise ConfigurationError(
            f"runs must be what evaluate returns or its folder, and is a {type(runs).__name__}"
        )
    runs = [runs] if isinstance(runs, Evaluation | str | PathLike) else list(runs)
    if not runs:
        raise ConfigurationError("there is no run to calibrate on")
    file = None if out is None else _checked_file(Path(out), runs)
    result = fit_calibration([each for run in runs for each in _answers_of(run)], target, method)
    if file is None:
        return result
    asked = [question_in(each) for fit in result.fits for each in fit.questions.values()]
    holds = [_KIND, *promises_in(target), *dict.fromkeys(asked)]
    output = Output(file, holds, overwrite, recognise=_held_by)
    with sole_writer(file):
        output.check()
        with output.drafting() as draft:
            write_json(draft.path, result.to_json())
            draft.falls_short = result.falls_short
    return replace(result, path=draft.path)


def fit_calibration(
    predictions: Sequence[Prediction], target: Target | None = None, method: str | None = None
) -> CalibrationResult:
    if not (fair := [prediction for prediction in predictions if not prediction.picked]):
        raise BadInputError(f"every case is flagged or disputed, and {NEEDS_RANDOM}")
    answered = [prediction for prediction in fair if not prediction.failed]
    scoring = _scoring(answered)
    if all(prediction.off_topic for prediction in answered):
        raise BadInputError("every case is off topic; add cases whose label is one of the options")
    distinct, copies = separate_copies(answered)
    plans = plan_rules(list(distinct.values()), target, method)
    bare = [Rule(questions=list(questions_in(part))) for part, _ in plans]
    _require_small(Calibration(scoring=scoring, rules=bare))  # before the slow part
    fits = fit_rules(plans, target, method, copies)
    calibration = Calibration(scoring=scoring, rules=[fit.rule for fit in fits])
    _require_small(calibration)
    return CalibrationResult(
        calibration=calibration,
        fits=fits,
        target=target,
        model=answered[0].model,
        picked=len(predictions) - len(fair),
        failed=len(fair) - len(answered),
        copies=len(answered) - len(distinct),
    )


def captured_answers(sheet: str) -> list[Prediction]:
    """What the endpoint answered at the time, for each row of a review sheet that has a label."""
    predictions, shared = [], dict[str, Any]()
    for case, answer in answered_cases(sheet):
        blank = json.loads(Prediction.unanswered(case, case.labels[0], "").to_line())
        try:
            predictions.append(parse_prediction(blank | answer, shared, Path(sheet)))
        except ValueError as error:
            raise BadInputError(f"{sheet}, row {case.row}: {damaged_details(error)}") from error
    return predictions


def _answers_of(run: Run) -> Sequence[Prediction]:
    if isinstance(run, Evaluation):
        if run.ndcg is not None:
            raise BadInputError(f"the run {NOT_DECISIONS}")
        return run.predictions
    is_sheet = (place := Path(run)).suffix.lower() in SHEET_SUFFIXES and not place.is_dir()
    return captured_answers(str(place)) if is_sheet else read_run(place)


def _checked_file(out: Path, runs: Sequence[Run]) -> Path:
    if out.is_dir():
        out /= "calibration.json"
    if out.name in (METRICS, PREDICTIONS, UNUSED):
        raise ConfigurationError(f"--out {out} would overwrite a run's own file")
    check_writable(str(out), [str(run) for run in runs if not isinstance(run, Evaluation)])
    return out


def _held_by(file: Path) -> list[str]:
    """What a calibration holds that has no receipt, such as one from git. See `Output`."""
    with suppress(AttributeError, LookupError, TypeError, ValueError, DecisionError):
        rules = Calibration.read(file).rules
        stored = json.loads(file.read_bytes())
        wanted = stored["target"]
        target = wanted and Target(
            accuracy=wanted.get("accuracy"),
            recall=dict(wanted.get("recall", ())),
            precision=dict(wanted.get("precision", ())),
        )
        asked = (question_in(each) for rule in stored["rules"] for each in rule["asked"].values())
        by_hand = ["--target-accuracy" for rule in rules if rule.threshold is not None]
        return [_KIND, *promises_in(target), *by_hand, *asked]
    return []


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
