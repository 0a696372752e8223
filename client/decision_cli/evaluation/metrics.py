"""metrics.json: a run's figures. Later releases must read it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from decision_cli.common.files import read_json_object
from decision_cli.common.grouping import grouped
from decision_cli.errors import BadInputError
from decision_cli.evaluation.predictions import METRICS, Prediction
from decision_cli.evaluation.scores import coverage, percentile, reliability, summary

FORMAT, VERSION = "decision-metrics", 1
Metrics = dict[str, Any]
_MOST_SLICES = 100


def measure(predictions: Sequence[Prediction], run: Mapping[str, Any]) -> Metrics:
    """`run` is what the predictions do not tell: `concurrency`, `hosting` and `unlabelled`."""
    answered = [prediction for prediction in predictions if not prediction.failed]
    requests = {(p.file, p.row, p.id): p.seconds for p in answered}
    seconds = sorted(requests.values())
    duration = math.fsum(prediction.run_seconds for prediction in answered)
    rate = len(answered) / duration if duration else None
    hourly = (run.get("hosting") or {}).get("hourly_usd")
    first = answered[0] if answered else predictions[0]
    return {
        "format": FORMAT,
        "version": VERSION,
        **summary(predictions),
        "majority_accuracy": _majority_accuracy(predictions),
        "latency_seconds": {
            name: percentile(seconds, share) if seconds else None
            for name, share in (("p50", 0.5), ("p95", 0.95))
        },
        "decisions_per_second": rate,
        "usd_per_1000": 1000 * hourly / 3600 / rate if rate and hourly else None,
        "calibrated": sum(bool(prediction.calibrated) for prediction in answered),
        "review": _review(predictions),
        "errors": dict(Counter(p.error_code for p in predictions if p.failed)),
        "target": first.target,
        "model": first.model,
        "scoring": first.scoring,
        "mixed_models": any((p.model, p.scoring) != (first.model, first.scoring) for p in answered),
        "files": list(dict.fromkeys(prediction.file for prediction in predictions)),
        "run": dict(run),
        "by_file": _slices(predictions, lambda prediction: prediction.file),
        "by_family": _slices(predictions, lambda prediction: prediction.family or "(none)"),
        "by_question": _slices(predictions, lambda prediction: prediction.question_text),
        "reliability": reliability(predictions),
        "coverage": coverage(predictions),
    }


def stored_run(place: Path) -> dict[str, Any]:
    """The `run` of a folder's metrics. An interrupted run has none."""
    path = (place if place.is_dir() else place.parent) / METRICS
    if not path.exists():
        return {"unfinished": True}
    stored = read_json_object(str(path))
    if (stored.get("format"), stored.get("version")) != (FORMAT, VERSION):
        raise BadInputError(
            f"{path} is not in format version {VERSION}, which this release reads; "
            "upgrade the library"
        )
    return dict(stored.get("run") or {})


def _majority_accuracy(predictions: Sequence[Prediction]) -> float | None:
    """Of always giving a question's commonest label. It says nothing if questions never recur."""
    questions = grouped(predictions, lambda prediction: prediction.question_text).values()
    if len(predictions) < 10 * len(questions):
        return None
    commonest = (max(Counter(p.expected for p in asked).values()) for asked in questions)
    return sum(commonest) / len(predictions)


def _review(predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    if not any(prediction.needs_review for prediction in predictions):
        return None
    automated = [p for p in predictions if not p.failed and not p.needs_review]
    accuracy = sum(p.correct for p in automated) / len(automated) if automated else None
    return {"automated_share": len(automated) / len(predictions), "automated_accuracy": accuracy}


def _slices(predictions: Sequence[Prediction], key: Callable[[Prediction], str]) -> Metrics:
    slices = grouped(predictions, key)
    if not 1 < len(slices) <= _MOST_SLICES:
        return {}
    return {name: summary(members) for name, members in slices.items()}
