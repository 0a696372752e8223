"""The limits that a pipeline sets on a run, and which of them it missed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decision_client import ConfigurationError
from decision_lab.cases.case import YES_NO, Label
from decision_lab.evaluation.classes import by_question, key_and_wording
from decision_lab.evaluation.evidence import representative
from decision_lab.evaluation.metrics import Metrics
from decision_lab.evaluation.predictions import Prediction, on_topic
from decision_lab.evaluation.wording import quoted, terms_of, title, unknown_option
from decision_lab.grouping import grouped

_YES_NO_NAMES = dict(zip(YES_NO, ("yes", "no"), strict=True))


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a run must reach. `Evaluation.missed_limits` says where it did not."""

    min_accuracy: float | None = None
    min_recall: float | Mapping[Any, float] | None = None
    """For every option, or by `OPTION` or `QUESTION:OPTION`, where None is each other option."""
    max_ece: float | None = None
    """The largest expected calibration error: the mean gap between probability and accuracy."""
    min_ndcg: float | None = None
    """The least nDCG@10 of a ranking, which has none of the other figures."""

    def __post_init__(self) -> None:
        for share in self._shares:
            if not 0 <= share <= 1:
                raise ConfigurationError(f"a limit ({share}) must be between 0 and 1, such as 0.95")

    def check(self, labels: Iterable[Label | Prediction]) -> None:
        """Refuses a limit that could never be met. It needs no answers, so call it before a run."""
        if self.min_ndcg is not None:
            raise ConfigurationError("--min-ndcg is for a ranking; use --min-accuracy")
        if not (named := [name for name in self._recalls if name is not None]):
            return
        classes = {(label.key, tuple(label.options), label.expected) for label in labels}
        offered = {(key, options, option) for key, options, _ in classes for option in options}
        for name in named:
            if not (meant := {each for each in offered if name in _names(*each)}):
                raise unknown_option("--min-recall", name, {option for *_, option in offered})
            if not meant & classes:
                raise ConfigurationError(f"--min-recall names {name!r}, and no case has that label")

    def missed(self, predictions: Sequence[Prediction], metrics: Metrics) -> list[str]:
        """A sentence for each. A run in which every request failed is listed even with no limit."""
        self.check(predictions := representative(predictions))
        missed = list(self._missed_overall(metrics))
        if self._shares and metrics.get("only_picked"):
            missed.append("no case was drawn at random, so no limit can be met")
        if self._shares and not metrics["count"]:
            missed.append("every case is off topic, so no limit can be met")
        return [*missed, *self._missed_recalls(predictions)] if self._recalls else missed

    def check_for_ranking(self) -> None:
        if len(self._shares) > (self.min_ndcg is not None):
            raise ConfigurationError(
                "a ranking has no --min-accuracy, --min-recall or --max-ece; use --min-ndcg"
            )

    def missed_by_ranking(self, metrics: Metrics) -> list[str]:
        if metrics["failed"] == metrics["count"]:
            return ["every request failed"]
        if self.min_ndcg is not None and metrics["ndcg"] < self.min_ndcg:
            return [f"nDCG@10 {metrics['ndcg']:.4f} is below --min-ndcg {self.min_ndcg}"]
        return []

    @property
    def _recalls(self) -> Mapping[str | None, float]:
        if isinstance(self.min_recall, Mapping):
            return self.min_recall
        return {} if self.min_recall is None else {None: self.min_recall}

    @property
    def _shares(self) -> list[float]:
        shares = (self.min_accuracy, self.max_ece, self.min_ndcg, *self._recalls.values())
        return [share for share in shares if share is not None]

    def _missed_overall(self, metrics: Metrics) -> Iterator[str]:
        scored = metrics if metrics["count"] else metrics["off_topic"]
        if scored["failed"] == scored["count"]:
            yield "every request failed"
        elif metrics["count"]:
            if self.min_accuracy is not None and metrics["accuracy"] < self.min_accuracy:
                figure = f"{terms_of(metrics).accuracy} {metrics['accuracy']:.4f}"
                yield f"{figure} is below --min-accuracy {self.min_accuracy}"
            # Failures count, or an endpoint could pass by failing on the hard cases.
            failed = metrics["failed"] / metrics["count"]
            ece = metrics["ece"] * (1 - failed) + failed
            if self.max_ece is not None and ece > self.max_ece:
                counted = ", with each failure as a certain mistake," if failed else ""
                yield f"ECE {ece:.4f}{counted} is above --max-ece {self.max_ece}"

    def _missed_recalls(self, predictions: Sequence[Prediction]) -> Iterator[str]:
        limits = self._recalls

        def limit_for(p: Prediction) -> tuple[str, float]:
            names = [*_names(p.key, p.options, p.expected), None]
            return p.expected, next((limits[name] for name in names if name in limits), 0)

        questions = by_question(on_topic(predictions))
        for asked in questions:
            where = f" in “{title(key_and_wording(asked), 60)}”" if questions[1:] else ""
            for (option, least), labelled in grouped(asked, limit_for).items():
                caught = sum(prediction.correct for prediction in labelled)
                if (recall := caught / len(labelled)) < least:
                    yield (
                        f"recall {recall:.4f} of {quoted(option)}{where} "
                        f"({caught:,} of {len(labelled):,}) is below --min-recall {least}"
                    )


def _names(key: str, options: Sequence[str], option: str) -> list[str]:
    """What a limit may call this class, the most exact first."""
    plain = [option, _YES_NO_NAMES[option]] if tuple(options) == YES_NO else [option]
    return [*(f"{key}:{name}" for name in plain), *plain]
