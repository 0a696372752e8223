"""What the command sends to a job, whose image may be of another release, and what it gets."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from decision_lab.cases.case import Case

VERSION = 1
#: The channels.
INPUT, BASE = "input", "base"
#: In the input channel, beside a classifier's encoder.
ORDER, CASES = "order.json", "cases.jsonl"
#: In the output, beside the model.
RESULT, REPORT = "result.json", "report"


@dataclass(frozen=True, kw_only=True)
class Order:
    version: int = VERSION
    model: str
    """The name of the GGUF to write."""
    flags: Sequence[str]
    """Of `decisions train`, apart from those that name files."""
    encoder: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """The `SEMIF_*` variables that shape a prompt."""


@dataclass(frozen=True, kw_only=True)
class Result:
    sha256: str
    size_bytes: int
    status: int
    """That of `decisions train`. A job that failed would keep no model, so it is stored."""
    summary: str
    """What the command printed."""


def write_order(folder: Path, order: Order, cases: Iterable[Case]) -> None:
    """Only what training reads leaves this machine, and no other column of a table."""
    (folder / ORDER).write_text(json.dumps(asdict(order)), encoding="utf-8")
    with (folder / CASES).open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(_record(case)) + "\n" for case in cases)


def _record(case: Case) -> dict[str, Any]:
    """As `read_cases` reads it."""
    known = {"id": case.id, "group": case.group, "family": case.family, "picked": case.picked}
    if "decision" in case.request:
        return {**case.request["decision"], **known, "expected": case.labels[0].expected}
    return {**case.request, **known, "expected": {x.key: x.expected for x in case.labels}}
