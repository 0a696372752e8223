"""What `decisions train --on` sends to a job, and what the job sends back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError
from decision_lab.calibration.targets import Target
from decision_lab.cases.case import Case
from decision_lab.training.settings import TrainingSettings

VERSION = 2
#: The job's input channels.
INPUT, BASE = "input", "base"
#: In the input channel. An image of any release looks for the version in the first.
SPEC, CASES = "order.json", "cases.jsonl"
#: In the output, beside the model.
RESULT, REPORT = "result.json", "report"
_REDEPLOY = "the job's image is of another release than the command; run `cdk deploy`"


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    model: str
    """The name of the GGUF to write."""
    settings: TrainingSettings
    """They name no path, since the job has its own."""
    field_type: Mapping[str, str] = field(default_factory=dict)
    hide_cases: bool = False
    encoder_file: str | None = None
    """The name of a classifier's encoder in the input channel."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """The `SEMIF_*` variables that shape a prompt."""


@dataclass(frozen=True, kw_only=True)
class JobResult:
    sha256: str
    size_bytes: int
    promises_proved: bool
    """The job succeeds either way, since SageMaker keeps no model of a job that fails."""
    summary: str
    warnings: Sequence[str]


def write_input(folder: Path, spec: JobSpec, cases: Iterable[Case]) -> None:
    """Only what training reads leaves this machine, and no other column of a table."""
    (folder / SPEC).write_text(json.dumps({"version": VERSION, **asdict(spec)}), encoding="utf-8")
    with (folder / CASES).open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(_record(case)) + "\n" for case in cases)


def read_spec(folder: Path) -> JobSpec:
    stored = json.loads((folder / SPEC).read_bytes())
    if stored.pop("version") != VERSION:
        raise ConfigurationError(_REDEPLOY)
    settings = stored.pop("settings")
    try:
        settings["target"] = settings["target"] and Target(**settings["target"])
        return JobSpec(**stored, settings=TrainingSettings(**settings))
    except TypeError as error:  # a setting that this release lacks
        raise ConfigurationError(f"{error}: {_REDEPLOY}") from error


def _record(case: Case) -> dict[str, Any]:
    """A line of JSON cases, which `read_cases` turns back into this case."""
    known = {"id": case.id, "group": case.group, "family": case.family, "picked": case.picked}
    if "decision" in case.request:
        return {**case.request["decision"], **known, "expected": case.labels[0].expected}
    return {**case.request, **known, "expected": {x.key: x.expected for x in case.labels}}
