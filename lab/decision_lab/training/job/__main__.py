"""The entry point of the training image: calls `train` with SageMaker's folders.

`prepare` runs while the image is built, which is the last time that there is a network.
"""

import logging
import os
import shutil
import sys
import tempfile
import traceback
from dataclasses import asdict, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from decision_client import ConfigurationError, DecisionError
from decision_core.names import Env
from decision_lab.files.io import sha256_of, write_json, write_whole
from decision_lab.local.cache import cache_dir
from decision_lab.local.llama_source import llama_source
from decision_lab.progress import log
from decision_lab.tables.options import TableOptions
from decision_lab.training.api import train
from decision_lab.training.job.spec import BASE, CASES, INPUT, REPORT, RESULT, JobResult, read_spec
from decision_runtime.engine.command import find_engine, find_gpus


def prepare() -> None:
    import_module("decision_lab.training.methods")
    if find_spec("torch"):  # an image for classifiers alone has none
        import_module("decision_lab.training.tuning.trainer")
        llama_source()


def run_job(root: Path) -> int:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _train(root, Path(scratch))
    except Exception as error:
        is_explained = isinstance(error, DecisionError)
        if not is_explained:
            traceback.print_exc()
        # SageMaker shows the start of this file as the reason.
        log.error(reason := str(error) if is_explained else f"{type(error).__name__}: {error}")
        write_whole(root / "output" / "failure", [reason])
        return 1
    return 0


def _train(root: Path, scratch: Path) -> None:
    given, results = root / "input" / "data", root / "model"
    spec = read_spec(given / INPUT)
    settings, checkpoint = spec.settings, None
    os.environ.update(spec.environment)
    _move_cache(scratch / "cache")
    if spec.encoder_file:
        # A pinned encoder goes by its name, and is then found in the cache.
        (encoder := cache_dir() / spec.encoder_file).symlink_to(given / INPUT / spec.encoder_file)
        settings = replace(settings, encoder=settings.encoder or str(encoder))
        os.environ.pop(Env.N_GPU_LAYERS, None)
    else:
        _require_the_gpu()
        settings, checkpoint = replace(settings, base=str(given / BASE)), root / "checkpoints/state"
    training = train(
        given / INPUT / CASES,
        out=scratch / "work" / Path(spec.model).name,
        table=TableOptions(field_type=spec.field_type),
        checkpoint=checkpoint,
        hide_cases=spec.hide_cases,
        **vars(settings),
    )
    result = JobResult(
        sha256=sha256_of(training.model),
        size_bytes=training.model.stat().st_size,
        promises_proved=training.promises_proved,
        summary=training.summary(with_paths=False),
        warnings=training.warnings,
    )
    results.mkdir(exist_ok=True)
    shutil.move(training.model, results / training.model.name)
    shutil.move(training.report, results / REPORT)
    write_json(results / RESULT, asdict(result))


def _move_cache(folder: Path) -> None:
    """The image's own disk is small, and the converted base model is not."""
    folder.mkdir()
    for source in cache_dir().glob("llama.cpp-*/"):
        (folder / source.name).symlink_to(source)
    os.environ["DECISIONS_CACHE"] = str(folder)


def _require_the_gpu() -> None:
    """Otherwise the job would crawl on the CPU until its time limit, at the price of a GPU."""
    if os.environ.get(Env.N_GPU_LAYERS, "0") != "0":
        if not import_module("torch").cuda.is_available():
            raise ConfigurationError(
                "PyTorch cannot use this instance's GPU; its driver may be too old for CUDA 13, so "
                "try another instance_type"
            )
        find_gpus(find_engine())


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    if sys.argv[1:] == ["prepare"]:
        prepare()
    else:
        sys.exit(run_job(Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"))))
