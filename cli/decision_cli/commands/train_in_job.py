"""The entry point of the training image: `decisions train`, in SageMaker's folders.

`prepare` runs while the image is built, which is the last time that there is a network.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import traceback
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import NoReturn

from decision_cli.commands import train
from decision_cli.terminal import say
from decision_client import ConfigurationError, DecisionError
from decision_core.names import Env
from decision_lab.files.io import sha256_of, write_json, write_whole
from decision_lab.local.cache import cache_dir
from decision_lab.local.llama_source import llama_source
from decision_lab.training.job import order
from decision_lab.training.job.order import Order, Result

_REDEPLOY = "the job's image is of another release than the command; run `cdk deploy`"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigurationError(f"{message}: {_REDEPLOY}")


def prepare() -> None:
    import_module("decision_lab.training.classifier")
    if find_spec("torch"):  # an image for classifiers alone has none
        import_module("decision_lab.training.tuning.trainer")
        import_module("decision_lab.training.tuning.report")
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
        say(reason := str(error) if is_explained else f"{type(error).__name__}: {error}")
        write_whole(root / "output" / "failure", [reason])
        return 1
    return 0


def _train(root: Path, scratch: Path) -> None:
    given, results = root / "input" / "data", root / "model"
    stored = json.loads((given / order.INPUT / order.ORDER).read_bytes())
    if stored["version"] != order.VERSION:
        raise ConfigurationError(_REDEPLOY)
    ordered = Order(**stored)
    os.environ.update(ordered.settings)
    _move_cache(scratch / "cache")
    out = scratch / "work" / Path(ordered.model).name
    flags = [*ordered.flags, f"--out={out}", f"--report={out.with_name(order.REPORT)}"]
    if ordered.encoder:
        # A pinned encoder is named by a later flag, and is then found in the cache.
        (encoder := cache_dir() / ordered.encoder).symlink_to(given / order.INPUT / ordered.encoder)
        flags.insert(0, f"--encoder={encoder}")
        os.environ.pop(Env.N_GPU_LAYERS, None)
    else:
        _require_the_gpu()
        flags += [f"--base={given / order.BASE}", f"--checkpoint={root / 'checkpoints/state'}"]
    train.configure(parser := _Parser())
    arguments = parser.parse_args([str(given / order.INPUT / order.CASES), *flags])
    with redirect_stdout(StringIO()) as printed:
        status = train.run(arguments)
    # The paths are the job's, so the command that fetches the files names them instead.
    lines = (line for line in printed.getvalue().splitlines() if str(scratch) not in line)
    result = Result(
        sha256=sha256_of(out),
        size_bytes=out.stat().st_size,
        status=status,
        summary="\n".join(lines).strip() + "\n",
    )
    results.mkdir(exist_ok=True)
    for name in (out.name, order.REPORT):
        shutil.move(out.with_name(name), results / name)
    write_json(results / order.RESULT, asdict(result))


def _move_cache(folder: Path) -> None:
    """The image's own disk is small, and the converted base model is not."""
    folder.mkdir()
    for source in cache_dir().glob("llama.cpp-*/"):
        (folder / source.name).symlink_to(source)
    os.environ["DECISIONS_CACHE"] = str(folder)


def _require_the_gpu() -> None:
    """Otherwise the job would crawl on the CPU until its time limit, at the price of a GPU."""
    if os.environ.get(Env.N_GPU_LAYERS, "0") != "0":
        from decision_runtime.engine.command import find_engine, find_gpus

        if not import_module("torch").cuda.is_available():
            raise ConfigurationError(
                "PyTorch cannot use this instance's GPU; its driver may be too old for CUDA 13, so "
                "try another instance_type"
            )
        find_gpus(find_engine())


if __name__ == "__main__":
    if sys.argv[1:] == ["prepare"]:
        prepare()
    else:
        sys.exit(run_job(Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"))))
