"""The promises that a run is held to, and whether its answers keep them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from decision_core.calibration import Calibration
from decision_core.questions import loosely
from decision_lab.cases.case import Label, as_system_one, wording_of
from decision_lab.cases.json_cases import shown_options
from decision_lab.errors import BadInputError
from decision_lab.evaluation.evidence import clustered, representative
from decision_lab.evaluation.metrics import Facts, Metrics, stored_run
from decision_lab.evaluation.predictions import Prediction, option_names, report_beside
from decision_lab.evaluation.scores import share_interval
from decision_lab.evaluation.wording import Terms, interval, percent, shortened, terms_of
from decision_lab.files.stored import validated

#: An item of `Facts.promises`, as JSON.
_Promise = Mapping[str, Any]


def promises_of(calibration: Mapping[str, Any], model_sha256: str) -> list[_Promise]:
    """The promises in the content of a calibration file, as a run's facts keep them."""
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


def read_promises(place: Path) -> list[_Promise]:
    """Reads a calibration file's promises, or a trained model's, which its report keeps."""
    if place.is_dir() or place.suffix.lower() == ".gguf":
        place = place if place.is_dir() else report_beside(place)
        stored = stored_run(place).get("promises", ()) if place.is_dir() else ()
        # Training numbers its questions, and a served model knows them by their wording.
        found: list[_Promise] = [each | {"question_hashes": []} for each in stored]
    else:
        found = _in_calibration(place)
    if not found:
        raise BadInputError(
            f"{place} holds no promise; --promise takes a calibration that was made with a target, "
            "or such a trained model with its report's folder beside it, or that folder"
        )
    return found


def promises_for_run(
    predictions: Sequence[Prediction], named: Sequence[_Promise], earlier: Mapping[str, Any]
) -> dict[str, Any]:
    """The `promises` of a run's facts: those `named`, or else those of the `earlier` run."""
    promises = named or earlier.get("promises", ())
    backing = [each for each in promises if any(_covered(each, predictions))]
    if named and not backing and not all(each.failed for each in predictions):
        raise BadInputError(
            "--promise backs none of this run's answers, which are from another model, calibration "
            "or question; name what the endpoint serves, or leave it out. The answers are kept"
        )
    return {"promises": backing} if backing else {}


def _covered(promise: _Promise, predictions: Sequence[Prediction]) -> Iterator[Prediction]:
    """The answers that a promise is about. One that went to the fallback counts as flagged."""
    wordings, hashes = set(map(loosely, promise["wordings"])), set(promise["question_hashes"])
    source = promise["model_sha256"], promise.get("calibration_hash")
    for each in predictions:
        if each.failed or each.loose_wording not in wordings:
            continue
        # The held-out answers of a training name no model.
        model = each.scoring.get("model_sha256") if each.scoring else source[0]
        if each.answered_by == "fallback":
            yield replace(each, needs_review=True)
        elif (model, each.calibration_hash) == source and (
            not hashes or each.question_hash in hashes
        ):
            yield each


def _in_calibration(file: Path) -> list[_Promise]:
    try:
        calibration = Calibration.read(file)
    except ValueError as error:
        raise BadInputError(f"{file} {error}") from error
    name = calibration.short_hash()
    try:
        found = promises_of(json.loads(file.read_bytes()), calibration.scoring.model_sha256)
        promises: list[_Promise] = [{**each, "calibration_hash": name} for each in found]
        validated(Facts, {"promises": promises})
    except (AttributeError, LookupError, TypeError, ValueError):
        return []  # it was written by hand, or what is for readers was taken out
    return promises


def _subject(rule: Mapping[str, Any], promise: Mapping[str, Any]) -> dict[str, Any]:
    """A promise's option, if it has one, and its threshold, if it was proved."""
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


class PromiseStatus(StrEnum):
    """From the worst to the best."""

    BROKEN = "Did not hold."
    UNPROVED = "Not proved."
    SHORT = "Fell short, by no more than chance can explain."
    UNTESTED = "Not tested."
    HELD = "Held."


@dataclass(frozen=True)
class PromiseCheck:
    status: PromiseStatus
    text: str


def check_promises(predictions: Sequence[Prediction], metrics: Metrics) -> list[PromiseCheck]:
    """Whether each promise held, the worst first. It names only the questions in `metrics`."""
    if not (promises := metrics["run"].get("promises")):
        return []
    fair, terms = clustered(representative(predictions)), terms_of(metrics)
    nameable = {loosely(question["question"]) for question in metrics["questions"]}
    found = []
    for promise in promises:
        answers = list(_covered(promise, fair))
        status, text = _judge(promise, answers, terms)
        wordings = {answer.loose_wording for answer in answers}
        if len(nameable) > 1 and len(wordings) == 1 and wordings <= nameable:
            text = f"“{shortened(answers[0].question_text, 120)}”: {text}"
        found.append(PromiseCheck(status, text))
    return sorted(found, key=lambda check: list(PromiseStatus).index(check.status))


def _judge(
    promise: _Promise, answers: Sequence[Prediction], terms: Terms
) -> tuple[PromiseStatus, str]:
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
        return PromiseStatus.UNPROVED, (
            f"{text} No threshold could be shown to meet it, so {closed} needs review. "
            "Label more cases, or lower the target."
        )
    meaning = f", from which a raw probability of {name} flags any other answer"
    text += f" The threshold is {promise['threshold']:.6g}"
    text += f"{meaning}." if promise["measure"] == "recall" else "."
    if not among:
        return PromiseStatus.UNTESTED, f"{text} This run has no such case."
    share, ends = len(hits) / len(among), share_interval(hits, among)
    text += (
        f" Here it is {percent(share)}, or {len(hits):,} of {len(among):,} (95% interval "
        f"{interval(ends)}), and {percent(len(automated) / len(answers))} of answers are automated."
    )
    if share >= promise["share"]:
        return PromiseStatus.HELD, text
    return PromiseStatus.SHORT if ends[1] >= promise["share"] else PromiseStatus.BROKEN, text
