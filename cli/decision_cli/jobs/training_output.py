"""Fetches a finished job's model and report."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_lab.errors import BatchError
from decision_lab.files.io import sha256_of, whole_file, writing
from decision_lab.training.destination import Destination
from decision_lab.training.job.spec import REPORT, RESULT, JobResult

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


def find_result(s3: "S3Client", output: S3Path) -> tuple[S3Path, JobResult] | None:
    """The folder that SageMaker made of /opt/ml/model, if it is there and complete."""
    if not (found := next((file for file in output.files(s3) if file.name == RESULT), None)):
        return None
    stored = json.loads(found.read(s3))  # a newer image may add fields
    return found.parent, JobResult(**{name: stored[name] for name in JobResult.__annotations__})


def fetch(
    s3: "S3Client", folder: S3Path, result: JobResult, destination: Destination
) -> tuple[Path, Path]:
    """Returns where the model and its report went."""
    out = destination.output.path
    if not (out.exists() and sha256_of(out) == result.sha256):
        with destination.output.drafting() as draft, writing(out):
            _download(s3, model := folder / out.name, draft.path)
            if (found := sha256_of(draft.path)) != result.sha256:
                raise BatchError(f"{model} has SHA-256 {found}, but the job wrote {result.sha256}")
            draft.falls_short = not result.promises_proved
        out = draft.path
    report = destination.report_for(out)
    for file in (folder / REPORT).files(s3):
        parts = file.key.removeprefix((folder / REPORT / "").key).split("/")
        if not any(part in ("", "..") or "\\" in part for part in parts):
            with whole_file(report.joinpath(*parts), private=True) as part_of_report:
                _download(s3, file, part_of_report)
    return out, report


def _download(s3: "S3Client", source: S3Path, target: Path) -> None:
    with aws_errors(str(source)), target.open("wb") as file:
        s3.download_fileobj(source.bucket, source.key, file)
