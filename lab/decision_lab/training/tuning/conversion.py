"""Turns a checkpoint into a GGUF, with llama.cpp's own converter and quantizer."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from decision_core.provisioning.engine_recipe import recipe_hash
from decision_lab.errors import LocalError
from decision_lab.local.cache import cache_entry
from decision_lab.local.engine import llama_server_for
from decision_lab.local.llama_source import llama_source
from decision_lab.progress import log
from decision_lab.training.tuning.base import TOKENIZER_FILES, BaseWeights

_HERE = Path(__file__).parent


def base_gguf(base: BaseWeights, quantization: str) -> Path:
    """Converts the untuned model as the tuned one will be, so that a failure comes early."""
    with cache_entry(f"base-{base.identity}-{recipe_hash()}-{quantization}.gguf") as target:
        if not target.exists():
            log.info(f"Converting the base model to {quantization}")
            convert(base.folder, unfinished := target.with_suffix(".part"), quantization, "base")
            unfinished.replace(target)
    return target


def copy_tokenizer(base: BaseWeights, merged: Path) -> None:
    """Copies the files unchanged, so that both GGUFs have one vocabulary and chat template."""
    for name in TOKENIZER_FILES:
        if (base.folder / name).is_file():
            shutil.copyfile(base.folder / name, merged / name)


def convert(checkpoint: Path, target: Path, quantization: str, name: str) -> None:
    converter = [sys.executable, "-P", _HERE / "run_converter.py", llama_source(), checkpoint]
    converter.append(f"--model-name={name}")
    if quantization != "Q4_K_M":
        _run("converter", *converter, f"--outtype={quantization.lower()}", f"--outfile={target}")
        return
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".converting-") as folder:
        halves = Path(folder, "f16.gguf")
        _run("converter", *converter, "--outtype=f16", f"--outfile={halves}")
        quantize(llama_server_for(halves), halves, target)


def quantize(engine: Path, source: Path, target: Path) -> None:
    """To Q4_K_M. The engine's recipe compiles no `llama-quantize`, but its library is the same."""
    folder = engine.resolve().parent
    if (tool := folder / "llama-quantize").exists():
        _run("quantizer", tool, source, target, "Q4_K_M")
    elif library := next(folder.glob("libllama.[sd][oy]*"), None):
        _run("quantizer", sys.executable, "-P", _HERE / "run_quantizer.py", library, source, target)
    else:
        raise LocalError(f"Q4_K_M needs llama-quantize beside {engine}; or use --quantize Q8_0")


def _run(tool: str, *command: object) -> None:
    result = subprocess.run(list(map(str, command)), capture_output=True)
    if result.returncode:
        lines = result.stderr.decode(errors="replace").strip().splitlines()
        cause = " | ".join(line.strip() for line in lines[-3:])
        raise LocalError(f"llama.cpp's {tool} ended with status {result.returncode}: {cause}")
