"""metrics.json: a run's figures. Later releases must read it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool

from decision_core.provisioning.evidence import to_stored
from decision_lab.errors import BadInputError
from decision_lab.evaluation.classes import class_figures, confusion, recurring_questions
from decision_lab.evaluation.evidence import clustered, representative
from decision_lab.evaluation.figures import measured_questions
from decision_lab.evaluation.predictions import METRICS, Prediction, on_topic
from decision_lab.evaluation.scores import (
    coverage,
    percentile,
    reliability,
    share_interval,
    summary,
)
from decision_lab.files.io import read_json_object
from decision_lab.files.stored import (
    Amount,
    Count,
    can_be_written,
    check_version,
    validated,
    without_nulls,
)
from decision_lab.grouping import grouped

FORMAT, VERSION = "decision-metrics", 1
RANKING_FORMAT, RANKING_VERSION = "decision-ranking-metrics", 1
Metrics = dict[str, Any]
MOST_SLICES = 100
_PATH_OR_URL = re.compile(r"[/\\:]")


@dataclass
class _CurvePoint:
    labels: Count
    accuracy: Annotated[Amount, Field(le=1)]


@dataclass
class _StoredPromise:
    measure: str
    share: Amount
    confidence: Amount
    option: str | None
    option_name: str | None
    threshold: Amount | None
    wordings: list[str]
    question_hashes: list[str]
    model_sha256: str


@dataclass
class _StoredHosting:
    instances: dict[str, Count] | None = None
    hourly_usd: Amount | None = None
    price: str | None = None


@dataclass
class Facts:
    """What the predictions do not tell about a run. It travels as a dict of these keys."""

    concurrency: Count = 0
    unlabelled: Count = 0
    unfinished: StrictBool = False
    hosting: _StoredHosting | None = None
    notes: Sequence[str] = ()
    """Sentences for the reader. A shared report keeps them, so they quote no case."""
    promises: Sequence[_StoredPromise] = ()
    learning_curve: Sequence[_CurvePoint] = ()
    teacher: StrictBool = False
    """Whether the labels are another model's answers."""


@dataclass
class _MetricsFile:
    run: Annotated[dict[str, Any], AfterValidator(can_be_written)] = field(default_factory=dict)


def measure(predictions: Sequence[Prediction], run: Mapping[str, Any]) -> Metrics:
    """Every figure of metrics.json. `run` holds any of the `Facts`, and is stored with them."""
    picked = grouped((p for p in predictions if p.picked), lambda p: str(p.picked))
    predictions = clustered(representative(predictions))
    scored = on_topic(predictions)
    questions = recurring_questions(scored)
    answered = [prediction for prediction in predictions if not prediction.failed]
    requests = {(p.file, p.row, p.id): p.seconds for p in answered if p.seconds}
    first = answered[0] if answered else predictions[0]
    return {
        "format": FORMAT,
        "version": VERSION,
        **summary(scored),
        "distinct_cases": len({prediction.group for prediction in predictions}),
        "cases": len({(p.file, p.row, p.id) for p in predictions}),
        "majority_accuracy": _majority_accuracy(scored),
        **service_figures(predictions, requests.values(), run, "decisions"),
        "calibrated": sum(bool(prediction.calibrated) for prediction in answered),
        "review": _review(predictions),
        "off_topic": _off_topic([p for p in predictions if p.off_topic]),
        "evidence": to_stored(measured_questions(predictions, teacher=bool(run.get("teacher")))),
        "questions": [
            {"number": number, **class_figures(asked), **confusion(asked)}
            for number, asked in enumerate(questions, 1)
        ],
        "by_file": _slices(scored, lambda prediction: prediction.file),
        "by_family": _slices(scored, lambda p: p.family or "(none)", questions),
        "by_question": _by_wording(scored),
        "reliability": reliability(scored),
        "coverage": coverage(predictions),
        **({"picked": _picked(picked), "only_picked": bool(first.picked)} if picked else {}),
    }


def service_figures(
    results: Sequence[Any], latencies: Iterable[float], run: Mapping[str, Any], unit: str
) -> Metrics:
    """Who answered, how fast and at what cost, for predictions or for ranked queries."""
    answered = [each for each in results if not each.failed]
    first, seconds = (answered or results)[0], sorted(latencies)
    duration = math.fsum(each.run_seconds for each in answered)
    rate = len(answered) / duration if duration > 1e-9 else None
    hourly = (run.get("hosting") or {}).get("hourly_usd")
    return {
        "latency_seconds": {
            name: percentile(seconds, share) if seconds else None
            for name, share in (("p50", 0.5), ("p95", 0.95))
        },
        f"{unit}_per_second": rate,
        "usd_per_1000": 1000 * hourly / 3600 / rate if rate and hourly else None,
        "errors": dict(Counter(each.error_code for each in results if each.failed)),
        "target": first.target,
        "model": first.model,
        "scoring": first.scoring,
        "mixed_models": any(
            (each.model, each.scoring) != (same[0].model, same[0].scoring)
            for same in grouped(answered, lambda each: each.answered_by == "fallback").values()
            for each in same
        ),
        "answered_by_fallback": sum(each.answered_by == "fallback" for each in answered),
        "files": list(dict.fromkeys(each.file for each in results)),
        "run": dict(run),
    }


def stored_run(place: Path) -> dict[str, Any]:
    """The `Facts` in a run's metrics.json. A run that has no such file was interrupted."""
    path = (place if place.is_dir() else place.parent) / METRICS
    if not path.exists():
        return {"unfinished": True}
    try:
        metrics = read_json_object(str(path))
        ranks = metrics.get("format") == RANKING_FORMAT
        if not ranks and metrics.get("format") != FORMAT:
            raise ValueError(f'"format" must be "{FORMAT}"')
        check_version(metrics.get("version"), RANKING_VERSION if ranks else VERSION, path)
        validated(Facts, run := without_nulls(validated(_MetricsFile, metrics).run))
        if "hosting" in run:
            run["hosting"]["instances"] = run["hosting"].get("instances") or {}
    except ValueError as error:
        raise BadInputError(
            f"{path} is not as `decisions evaluate` wrote it ({error}); correct it or move it away"
        ) from error
    return run


def shareable(metrics: Metrics) -> Metrics:
    """The figures without anything that quotes a case, or names a file or a host."""
    # A question about one case alone is a part of that case, and so are its options.
    questions = [question for question in metrics["questions"] if question["distinct_cases"] > 1]
    wordings = {question["question"] for question in questions}
    return without_places(metrics) | {
        "questions": questions,
        "by_question": {
            text if text in wordings else f"Question {number}": part
            for number, (text, part) in enumerate(metrics["by_question"].items(), 1)
        },
    }


def without_places(metrics: Metrics) -> Metrics:
    """The figures without the name of any file or host."""
    return metrics | {
        "files": [],
        "target": "",
        "model": None if _PATH_OR_URL.search(metrics["model"] or "") else metrics["model"],
        "by_file": {f"File {n}": part for n, part in enumerate(metrics["by_file"].values(), 1)},
    }


def _picked(by_reason: Mapping[str, Sequence[Prediction]]) -> Metrics:
    return {
        reason: {"count": len(members), "accuracy": fmean(not p.is_mistake for p in members)}
        for reason, members in sorted(by_reason.items())
    }


def _majority_accuracy(predictions: Sequence[Prediction]) -> float | None:
    """The accuracy of always giving the commonest label. None if questions seldom recur."""
    questions = grouped(predictions, lambda prediction: prediction.loose_wording).values()
    if not questions or len(predictions) < 10 * len(questions):
        return None
    commonest = (max(Counter(p.expected for p in asked).values()) for asked in questions)
    return sum(commonest) / len(predictions)


def _off_topic(predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    """Failures are left out of the share, or an endpoint could lower it by failing."""
    if not predictions:
        return None
    answered = [prediction for prediction in predictions if not prediction.failed]
    passed = [prediction for prediction in answered if not prediction.needs_review]
    return {
        "count": len(predictions),
        "failed": len(predictions) - len(answered),
        "unflagged_share": len(passed) / len(answered) if answered else None,
        "unflagged_interval": share_interval(passed, answered) if answered else None,
    }


def _review(predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    """How many answers need no review, and how good they are. None if none is flagged."""
    if not any(p.needs_review or (p.off_topic and not p.failed) for p in predictions):
        return None
    automated = [p for p in predictions if not p.failed and not p.needs_review]
    accuracy = sum(p.correct for p in automated) / len(automated) if automated else None
    return {"automated_share": len(automated) / len(predictions), "automated_accuracy": accuracy}


def _by_wording(predictions: Sequence[Prediction]) -> Metrics:
    """Each question is named by the first of its spellings."""
    names = {p.loose_wording: p.question_text for p in reversed(predictions)}
    return _slices(predictions, lambda prediction: names[prediction.loose_wording])


def _slices(
    predictions: Sequence[Prediction],
    key: Callable[[Prediction], str],
    questions: Sequence[Sequence[Prediction]] = (),
) -> Metrics:
    """The figures for each value of `key`, with those of its classes in each of `questions`."""
    slices = grouped(predictions, key)
    if not 1 < len(slices) <= MOST_SLICES:
        return {}
    figures = {name: summary(members) for name, members in slices.items()}
    for number, asked in enumerate(questions, 1):
        for name, members in grouped(asked, key).items():
            part = {"number": number, **class_figures(members)}
            figures[name].setdefault("questions", []).append(part)
    return figures
