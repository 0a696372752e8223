"""Reads the file that `decisions calibrate` wrote, and holds it against the endpoint."""

import os
from dataclasses import replace
from pathlib import Path

from decision_cdk._validation import Problems
from decision_core.calibration import Calibration, Scoring


def read_calibration(problems: Problems, prop: str, path: object) -> Calibration | None:
    """None if the file cannot be used, and `problems` then says why."""
    if not isinstance(path, str | os.PathLike):
        problems.add(f"{prop} ({path!r}) is not valid; pass the path of the file")
        return None
    try:
        return Calibration.read(Path(path).expanduser())
    except ValueError as error:
        problems.add(f"{prop} ({os.fspath(path)!r}) {error}")
        return None


def check_applies(problems: Problems, prop: str, calibration: Calibration, served: Scoring) -> None:
    if not served.model_sha256:
        # Only the container can know this model's checksum. It compares before it takes traffic.
        served = replace(served, model_sha256=calibration.scoring.model_sha256)
    if differences := calibration.scoring.differences(served):
        problems.add(
            f"{prop} does not apply here: {'; '.join(differences)}. Use the model, layout, "
            "instruction and orders that it was fitted with, or run `decisions calibrate` again"
        )
