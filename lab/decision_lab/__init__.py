"""Train, load, evaluate and calibrate decision models, and label tables with them, from Python.

The commands of the same names call these functions. They print nothing: set the logger
`decision_lab` to INFO to see their progress.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decision_lab.calibration.api import calibrate
    from decision_lab.calibration.results import CalibrationResult
    from decision_lab.calibration.targets import Target
    from decision_lab.evaluation.api import evaluate
    from decision_lab.evaluation.hosting import Hosting
    from decision_lab.evaluation.limits import Limits
    from decision_lab.evaluation.results import Evaluation
    from decision_lab.local.in_process import load
    from decision_lab.prediction.api import Predictions, predict
    from decision_lab.tables.options import TableOptions
    from decision_lab.training.api import Training, train

__all__ = [
    "CalibrationResult",
    "Evaluation",
    "Hosting",
    "Limits",
    "Predictions",
    "TableOptions",
    "Target",
    "Training",
    "calibrate",
    "evaluate",
    "load",
    "predict",
    "train",
]

_MODULES = {
    "calibration.api": ("calibrate",),
    "calibration.results": ("CalibrationResult",),
    "calibration.targets": ("Target",),
    "evaluation.api": ("evaluate",),
    "evaluation.hosting": ("Hosting",),
    "evaluation.limits": ("Limits",),
    "evaluation.results": ("Evaluation",),
    "local.in_process": ("load",),
    "prediction.api": ("Predictions", "predict"),
    "tables.options": ("TableOptions",),
    "training.api": ("Training", "train"),
}

if not TYPE_CHECKING:  # or mypy would accept any misspelt name

    def __getattr__(name: str) -> Any:
        # On first use, since the training image holds only a part of the lab.
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
