"""Reads the file that `decisions calibrate` wrote, and holds it against the endpoint."""

import json
import os
from dataclasses import replace
from pathlib import Path

from decision_cdk._validation import Problems
from decision_core.calibration import Calibration, Scoring

# Far more than the environment holds, but the file also has figures for its readers.
_MAX_FILE_BYTES = 16 * 1024 * 1024


def read_calibration(problems: Problems, path: object) -> Calibration | None:
    """None if the file cannot be used, and `problems` then says why."""
    if not isinstance(path, str | os.PathLike):
        problems.add(f"calibration ({path!r}) is not valid; pass the path of the file")
        return None
    prop, file = f"calibration ({os.fspath(path)!r})", Path(path).expanduser()
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError("it is too large to be a file that `decisions calibrate` wrote")
        # Given bytes, json finds out UTF-8, UTF-16 and their byte order marks by itself.
        return Calibration.from_json(json.loads(data))
    except OSError as error:
        problems.add(f"{prop} cannot be read at {file.absolute()}: {error.strerror}")
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        problems.add(f"{prop} is not JSON ({error}); write it again with `decisions calibrate`")
    except ValueError as error:
        problems.add(f"{prop} cannot be used: {error}")
    return None


def check_applies(problems: Problems, calibration: Calibration, served: Scoring) -> None:
    if not served.model_sha256:
        # Only the container can know this model's checksum. It compares before it takes traffic.
        served = replace(served, model_sha256=calibration.scoring.model_sha256)
    if differences := calibration.scoring.differences(served):
        problems.add(
            f"calibration does not apply here: {'; '.join(differences)}. Use the model, layout, "
            "instruction and orders that it was fitted with, or run `decisions calibrate` again"
        )
