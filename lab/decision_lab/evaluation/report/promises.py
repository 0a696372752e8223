"""The promises that a run is held to, and whether its answers keep them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision_core.calibration import Calibration
from decision_lab.cases.case import Label, as_system_one, loosely, wording_of
from decision_lab.cases.json_cases import shown_options
from decision_lab.errors import BadInputError
from decision_lab.evaluation.metrics import PROMISES, stored_run
from decision_lab.evaluation.predictions import Prediction, option_names
from decision_lab.evaluation.stored import report_beside
from decision_lab.evaluation.wording import shortened

Promise = Mapping[str, Any]
"""An item of a run's `promises`, as metrics.json keeps it."""


def promises_of(calibration: Mapping[str, Any], model_sha256: str) -> list[Promise]:
    """`calibration` is the whole content of a calibration file."""
    return [
        {
            "measure": promise["measure"],
            "share": promise["share"],
            "confidence": calibration["target"]["confidence"],
            **_subject(rule, promise),
            "wordings": list(dict.fromkeys(map(wording_of, rule["asked"].values()))),
            "question_hashes": rule["questions"],
            "model_sha256": model_sha256,
            "counts_off_topic": bool(rule.get("off_topic_share")),
        }
        for rule in calibration["rules"]
        for promise in rule["promises"]
    ]


def read_promises(place: Path) -> list[Promise]:
    """From a calibration file, or from a trained model's report, since the model has no target."""
    if place.is_dir() or place.suffix.lower() == ".gguf":
        place = place if place.is_dir() else report_beside(place)
        stored = stored_run(place).get("promises", ()) if place.is_dir() else ()
        # Training numbers its questions, and a served model knows them by their wording.
        found: list[Promise] = [each | {"question_hashes": []} for each in stored]
    else:
        found = _in_calibration(place)
    if not found:
        raise BadInputError(
            f"{place} holds no promise; --promise takes a calibration that was made with a target, "
            "or such a trained model with its report's folder beside it, or that folder"
        )
    return found


def promises_for_run(
    predictions: Sequence[Prediction], named: Sequence[Promise], earlier: Mapping[str, Any]
) -> dict[str, Any]:
    """For a run's facts: those of `--promise`, or else those that its folder has kept."""
    promises = named or earlier.get("promises", ())
    backing = [each for each in promises if any(covered(each, predictions))]
    if named and not backing and not all(each.failed for each in predictions):
        raise BadInputError(
            "--promise backs none of this run's answers, which are from another model, calibration "
            "or question; name what the endpoint serves, or leave it out. The answers are kept"
        )
    return {"promises": backing} if backing else {}


def covered(promise: Promise, predictions: Sequence[Prediction]) -> Iterator[Prediction]:
    """The answers that it is about. One that went to the fallback counts as flagged."""
    wordings, hashes = set(map(loosely, promise["wordings"])), set(promise["question_hashes"])
    source = promise["model_sha256"], promise.get("calibration_hash")
    for each in predictions:
        if each.failed or loosely(each.question_text) not in wordings:
            continue
        # The held-out answers of a training name no model.
        model = each.scoring.get("model_sha256") if each.scoring else source[0]
        if each.answered_by == "fallback":
            yield replace(each, needs_review=True)
        elif (model, each.calibration_hash) == source and (
            not hashes or each.question_hash in hashes
        ):
            yield each


def _in_calibration(file: Path) -> list[Promise]:
    try:
        calibration = Calibration.read(file)
    except ValueError as error:
        raise BadInputError(f"{file} {error}") from error
    name = calibration.short_hash()
    try:
        found = promises_of(json.loads(file.read_bytes()), calibration.scoring.model_sha256)
        promises: list[Promise] = [{**each, "calibration_hash": name} for each in found]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []  # it was written by hand, or what is for readers was taken out
    return promises if PROMISES.fits(promises) else []


def _subject(rule: Mapping[str, Any], promise: Mapping[str, Any]) -> dict[str, Any]:
    """Its option, if it has one, and its threshold, if it was proved."""
    option, threshold = None, rule["threshold"]
    if promise["option"] is not None:
        question = as_system_one(next(iter(rule["asked"].values())))
        asked = Label(key="", question=question, options=[*shown_options(question)], expected="")
        at = [shortened(name, 60) for name in option_names(asked)].index(promise["option"])
        option, threshold = asked.options[at], rule[f"{promise['measure']}_thresholds"][str(at)]
    return {
        "option": option,
        "option_name": promise["option"],
        "threshold": threshold if promise["proved"] else None,
    }
