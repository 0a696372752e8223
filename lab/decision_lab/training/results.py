"""The result of a training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from decision_lab.evaluation.comparison import RunComparison
from decision_lab.evaluation.report.markup import tag
from decision_lab.evaluation.results import Evaluation
from decision_lab.text import printable_lines

if TYPE_CHECKING:  # it needs SciPy
    from decision_lab.calibration.results import CalibrationResult


@dataclass(frozen=True, kw_only=True)
class Training:
    """A trained model and how good it is. `print` gives a summary, and a notebook the report."""

    model: Path
    """It is beside `out` if it misses a promise, and so may not replace the model there."""
    report: Path
    """The folder of the report."""
    evaluation: Evaluation = field(repr=False)
    """On held-out cases: each answer is from a model that did not learn from its case."""
    promises_proved: bool = True
    """False if the cases could not prove the `target`."""
    warnings: Sequence[str] = ()
    """Reasons to doubt the model, such as too little data."""
    calibration: "CalibrationResult | None" = field(default=None, repr=False)
    """A classifier's thresholds, and the promises that they keep."""
    questions_file: Path | None = None
    """A classifier's questions, for `load_questions`."""
    comparisons: Mapping[str, RunComparison] = field(default_factory=dict, repr=False)
    """A fine-tuned model beside its base, on the "held-out" and the "general" cases."""

    @property
    def notes(self) -> Sequence[str]:
        """What was noticed in the data, such as rare classes and fields that were left out."""
        return list(self.evaluation.metrics["run"]["notes"])

    def summary(self, *, with_paths: bool = True) -> str:
        """The figures, without the warnings."""
        parts: list[Evaluation | RunComparison] = [*self.comparisons.values()] or [self.evaluation]
        blocks = [str(each if with_paths else replace(each, folder=None)) for each in parts]
        if self.calibration:
            blocks.append(self.calibration.summary)
        return "\n\n".join(blocks)

    def __str__(self) -> str:
        return f"{self.summary()}\n\n{self._remarks()}"

    def _repr_html_(self) -> str:
        promises = f"{self.calibration.summary}\n\n" if self.calibration else ""
        page = self.comparisons.get("held-out", self.evaluation)._repr_html_()
        return f"{tag('pre', promises + self._remarks())}{page}"

    def _remarks(self) -> str:
        lines = [*(f"Warning: {each}" for each in self.warnings), f"Wrote {self.model}."]
        return printable_lines("\n".join(lines))
