"""The settings that decide what is trained, here or in a job."""

from dataclasses import dataclass
from typing import Literal

from decision_client import ConfigurationError
from decision_lab.calibration.targets import Target, promises_in

Method = Literal["classifier", "lora"]
DEFAULT_BASE, DEFAULT_EPOCHS = "smollm2-360m", 3
QUANTIZATIONS = ("Q4_K_M", "Q8_0", "F32")
#: The settings that only one method reads.
METHODS = {"classifier": ("encoder",), "lora": ("base", "epochs", "learning_rate", "quantize")}


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Each field is the argument of `train` that has its name."""

    method: Method = "classifier"
    target: Target | None = None
    encoder: str | None = None
    base: str | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    quantize: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ConfigurationError(f"--method ({self.method!r}) must be {' or '.join(METHODS)}")
        for method, names in METHODS.items():
            for name in names:
                self.require_method(method, name, getattr(self, name))
        if self.target and self.method != "classifier":
            raise ConfigurationError(
                f"{promises_in(self.target)[0]} goes with --method classifier; "
                "`decisions calibrate` sets a tuned model's thresholds"
            )
        if self.epochs is not None and self.epochs < 1:
            raise ConfigurationError(f"--epochs ({self.epochs}) must be 1 or more")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise ConfigurationError(
                f"--learning-rate ({self.learning_rate}) must be between 0 and 1, such as 0.0002"
            )
        if self.quantize not in (None, *QUANTIZATIONS):
            raise ConfigurationError(
                f"--quantize ({self.quantize!r}) must be one of {', '.join(QUANTIZATIONS)}"
            )

    def require_method(self, method: str, name: str, value: object) -> None:
        """Refuses a setting that this method would ignore."""
        if value is not None and method != self.method:
            raise ConfigurationError(f"--{name.replace('_', '-')} goes with --method {method}")
