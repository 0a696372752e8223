import errno
import os
import sys
import tempfile
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

from .buckets import SourceBucket, Staged
from .checkpoint import Checkpoint
from .contents import verify
from .cross_encoder import CrossEncoder
from .hub import Hub
from .job import StagingError, StagingJob
from .staging import Source, Staging


def stage(job: StagingJob, folder: Path) -> None:
    if "hub" in job.origin:
        checkpoint = Checkpoint(job.files, **job.origin)
        job = replace(job, files=checkpoint.list_files(folder))
        Staging(job, checkpoint, folder, checkpoint.prepare).run()
    else:
        Staging(job, _source(job.origin), folder, partial(verify, job=job)).run()


def _source(origin: dict[str, str]) -> Source:
    if "weights_sha256" in origin:
        return CrossEncoder(**origin)
    if "url" in origin:
        return Hub(**origin)
    return SourceBucket(**origin) if "bucket" in origin else Staged()


def explain(error: Exception) -> str:
    if isinstance(error, StagingError):
        return str(error)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "the build's disk is full; split the GGUF, or choose a larger compute_type"
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    try:
        # CodeBuild promises the compute type's disk only under the working directory.
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as scratch:
            stage(StagingJob.parse(os.environ["JOB"]), Path(scratch))
    except Exception as error:
        # The handler passes this line on to CloudFormation.
        sys.exit(f"CAUSE: {' '.join(explain(error).split())}")
