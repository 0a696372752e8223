"""How the lab reports on its work. It prints nothing unless its logger is set to INFO."""

import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger("decision_lab")


def bar_options() -> dict[str, Any]:
    """For tqdm. A log file gets a line now and then, where a terminal gets ten a second."""
    seconds = 0.1 if sys.stderr.isatty() else 30
    return {"disable": not log.isEnabledFor(logging.INFO), "mininterval": seconds, "miniters": 1}


def progress_bar(subject: str, total: int, unit: str, done: int = 0) -> "tqdm[Any]":
    """The unit "B" counts bytes."""
    scaled = unit == "B"
    unit = unit if scaled else f" {unit}"
    return tqdm(
        desc=subject, total=total, unit=unit, initial=done, unit_scale=scaled, **bar_options()
    )
