"""metrics.json: a run's figures. Later releases must read it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from decision_lab.errors import BadInputError
from decision_lab.evaluation import stored
from decision_lab.evaluation.classes import class_figures, confusion, recurring_questions
from decision_lab.evaluation.evidence import clustered, representative
from decision_lab.evaluation.predictions import METRICS, Prediction, on_topic
from decision_lab.evaluation.scores import (
    coverage,
    percentile,
    reliability,
    share_interval,
    summary,
)
from decision_lab.files.io import read_json_object
from decision_lab.grouping import grouped

FORMAT, VERSION = "decision-metrics", 1
Metrics = dict[str, Any]
_MOST_SLICES = 100
_POINT = stored.Kind(
    "a point",
    lambda point: (
        isinstance(point, dict)
        and stored.COUNT.fits(point.get("labels"))
        and stored.AMOUNT.fits(point.get("accuracy"))
        and point["accuracy"] <= 1
    ),
)
_TEXTS = stored.list_of("a list of texts", stored.TEXT)
_PROMISE = {
    **dict.fromkeys(("measure", "model_sha256"), stored.TEXT),
    **dict.fromkeys(("share", "confidence"), stored.AMOUNT),
    **dict.fromkeys(("wordings", "question_hashes"), _TEXTS),
}
_PROMISE_OR_NULL = {"option": stored.TEXT, "option_name": stored.TEXT, "threshold": stored.AMOUNT}


def _is_promise(promise: object) -> bool:
    return isinstance(promise, dict) and all(
        name in promise
        and (kind.fits(promise[name]) or (promise[name] is None and name in _PROMISE_OR_NULL))
        for name, kind in (_PROMISE | _PROMISE_OR_NULL).items()
    )


PROMISES = stored.list_of("a list of promises", stored.Kind("a promise", _is_promise))
_RUN = {
    "concurrency": stored.COUNT,
    "unlabelled": stored.COUNT,
    "unfinished": stored.FLAG,
    "hosting": stored.OBJECT,
    "notes": _TEXTS,
    "promises": PROMISES,
    "learning_curve": stored.list_of('a list of objects with "labels" and "accuracy"', _POINT),
    "teacher": stored.FLAG,
}
_HOSTING = {
    "instances": stored.Kind(
        "an object of whole numbers",
        lambda counts: isinstance(counts, dict) and all(map(stored.COUNT.fits, counts.values())),
    ),
    "hourly_usd": stored.AMOUNT,
    "price": stored.TEXT,
}


def measure(predictions: Sequence[Prediction], run: Mapping[str, Any]) -> Metrics:
    """`run` is what the predictions do not tell. Each part of it is optional:

    - `concurrency`, `hosting` and `unlabelled` describe an evaluation.
    - `notes` are sentences for the reader. A shared report keeps them, so they quote no case.
    - `learning_curve` is a list such as `[{"labels": 100, "accuracy": 0.8}]`.
    - `promises` are what the answers are held to, from `report.promises`.
    - `teacher` is true if the labels are another model's answers.
    """
    picked = grouped((p for p in predictions if p.picked), lambda p: str(p.picked))
    predictions = clustered(representative(predictions))
    scored = on_topic(predictions)
    questions = recurring_questions(scored)
    answered = [prediction for prediction in predictions if not prediction.failed]
    requests = {(p.file, p.row, p.id): p.seconds for p in answered if p.seconds}
    seconds = sorted(requests.values())
    duration = math.fsum(prediction.run_seconds for prediction in answered)
    rate = len(answered) / duration if duration > 1e-9 else None
    hourly = (run.get("hosting") or {}).get("hourly_usd")
    first = answered[0] if answered else predictions[0]
    return {
        "format": FORMAT,
        "version": VERSION,
        **summary(scored),
        "distinct_cases": len({prediction.group for prediction in predictions}),
        "cases": len({(p.file, p.row, p.id) for p in predictions}),
        "majority_accuracy": _majority_accuracy(scored),
        "latency_seconds": {
            name: percentile(seconds, share) if seconds else None
            for name, share in (("p50", 0.5), ("p95", 0.95))
        },
        "decisions_per_second": rate,
        "usd_per_1000": 1000 * hourly / 3600 / rate if rate and hourly else None,
        "calibrated": sum(bool(prediction.calibrated) for prediction in answered),
        "review": _review(predictions),
        "off_topic": _off_topic([p for p in predictions if p.off_topic]),
        "errors": dict(Counter(p.error_code for p in predictions if p.failed)),
        "target": first.target,
        "model": first.model,
        "scoring": first.scoring,
        "mixed_models": any(
            (p.model, p.scoring) != (same[0].model, same[0].scoring)
            for same in grouped(answered, lambda p: p.answered_by == "fallback").values()
            for p in same
        ),
        "answered_by_fallback": sum(p.answered_by == "fallback" for p in answered),
        "files": list(dict.fromkeys(prediction.file for prediction in predictions)),
        "run": dict(run),
        "questions": [
            {"number": number, **class_figures(asked), **confusion(asked)}
            for number, asked in enumerate(questions, 1)
        ],
        "by_file": _slices(scored, lambda prediction: prediction.file),
        "by_family": _slices(scored, lambda p: p.family or "(none)", questions),
        "by_question": _slices(scored, lambda prediction: prediction.question_text),
        "reliability": reliability(scored),
        "coverage": coverage(predictions),
        **({"picked": _picked(picked), "only_picked": bool(first.picked)} if picked else {}),
    }


def stored_run(place: Path) -> dict[str, Any]:
    """The `run` of a folder's metrics. An interrupted run has none."""
    path = (place if place.is_dir() else place.parent) / METRICS
    if not path.exists():
        return {"unfinished": True}
    try:
        metrics = read_json_object(str(path))
        if metrics.get("format") != FORMAT:
            raise ValueError(f'"format" must be "{FORMAT}"')
        stored.check_version(metrics.get("version"), VERSION, path)
        run = stored.checked(stored.checked(metrics, {"run": stored.OBJECT}).get("run", {}), _RUN)
        stored.check_writable("run", run)
        if "hosting" in run:
            run["hosting"] |= {"instances": {}} | stored.checked(run["hosting"], _HOSTING)
    except ValueError as error:
        raise BadInputError(
            f"{path} is not as `decisions evaluate` wrote it ({error}); correct it or move it away"
        ) from error
    return run


def _picked(by_reason: Mapping[str, Sequence[Prediction]]) -> Metrics:
    return {
        reason: {"count": len(members), "accuracy": fmean(not p.is_mistake for p in members)}
        for reason, members in sorted(by_reason.items())
    }


def _majority_accuracy(predictions: Sequence[Prediction]) -> float | None:
    """Of always giving a question's commonest label. It says nothing if questions never recur."""
    questions = grouped(predictions, lambda prediction: prediction.question_text).values()
    if not questions or len(predictions) < 10 * len(questions):
        return None
    commonest = (max(Counter(p.expected for p in asked).values()) for asked in questions)
    return sum(commonest) / len(predictions)


def _off_topic(predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    """The share is of the answers, or an endpoint could lower it by failing."""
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
    """None where it would only repeat the accuracy."""
    if not any(p.needs_review or (p.off_topic and not p.failed) for p in predictions):
        return None
    automated = [p for p in predictions if not p.failed and not p.needs_review]
    accuracy = sum(p.correct for p in automated) / len(automated) if automated else None
    return {"automated_share": len(automated) / len(predictions), "automated_accuracy": accuracy}


def _slices(
    predictions: Sequence[Prediction],
    key: Callable[[Prediction], str],
    questions: Sequence[Sequence[Prediction]] = (),
) -> Metrics:
    """Each slice gets the figures of its part of the `questions`."""
    slices = grouped(predictions, key)
    if not 1 < len(slices) <= _MOST_SLICES:
        return {}
    figures = {name: summary(members) for name, members in slices.items()}
    for number, asked in enumerate(questions, 1):
        for name, members in grouped(asked, key).items():
            part = {"number": number, **class_figures(members)}
            figures[name].setdefault("questions", []).append(part)
    return figures
