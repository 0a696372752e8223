import errno
import os
import sys
import tempfile
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

from .checkpoint import Checkpoint
from .contents import verify
from .hub import Hub
from .job import Job, StagingError
from .source_bucket import SourceBucket
from .staged import Staged
from .staging import Source, Staging


def stage(job: Job, folder: Path) -> None:
    if "hub" in job.origin:
        checkpoint = Checkpoint(job.files, **job.origin)
        job = replace(job, files=checkpoint.list_files(folder))
        Staging(job, checkpoint, folder, checkpoint.prepare).run()
    else:
        Staging(job, _source(job.origin), folder, partial(verify, job=job)).run()


def _source(origin: dict[str, str]) -> Source:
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
            stage(Job.parse(os.environ["JOB"]), Path(scratch))
    except Exception as error:
        # The handler passes this line on to CloudFormation.
        sys.exit(f"CAUSE: {' '.join(explain(error).split())}")
