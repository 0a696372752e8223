"""The llama-server command line."""

import dataclasses
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from decision_core.errors import StartupError
from decision_core.model_file import ModelFile
from decision_core.names import Env
from decision_core.sizing import IMAGE_TOKENS, EnginePlan, context_for, plan_encoder, plan_engine
from decision_runtime.engine.hardware import usable_cores, usable_memory_mib
from decision_runtime.settings import ModelSettings

_DEVICE = re.compile(r"^\s+(?!BLAS)(\w+): .*\((\d+) MiB, \d+ MiB free\)", re.MULTILINE)
_ALL_LAYERS = 999


def find_engine() -> str:
    if found := shutil.which("llama-server"):
        return found
    raise StartupError("llama-server is not on PATH")


def find_gpus(engine: str) -> dict[str, int]:
    """Each GPU that the engine can use, with its memory in MiB."""
    listing = _run([engine, "--list-devices"])
    gpus = {name: int(memory) for name, memory in _DEVICE.findall(listing.stdout) if int(memory)}
    if not gpus:
        raise StartupError(
            f"{Env.N_GPU_LAYERS} asks for a GPU, but llama-server finds none. Check that the image "
            "is a CUDA one and that the inference AMI's driver supports its CUDA version. "
            f"llama-server --list-devices said: {listing.stdout.strip()[-600:]}"
        )
    return gpus


def plan_for(
    settings: ModelSettings, model: ModelFile, gpus: Mapping[str, int], taken_mib: int = 0
) -> EnginePlan:
    """`taken_mib` is another model's part of the memory that holds the weights."""
    if model.is_encoder:
        return plan_encoder(settings.threads or usable_cores())
    context_tokens = context_for(settings.max_tokens)
    ubatch = settings.engine_flags.get("ubatch-size", "")
    plan = plan_engine(
        cores=settings.threads or usable_cores(),
        memory_mib=usable_memory_mib() - (0 if gpus else taken_mib),
        gpu_memory_mib=max(1, sum(gpus.values()) - taken_mib) if gpus else 0,
        model_bytes=model.size_bytes,
        context_tokens=context_tokens,
        slots=1 if settings.repeatable else settings.slots,
        slot_bytes=model.sequence_bytes(context_tokens),
        decision_type=model.decision_type,
        vocabulary=model.vocab_size,
        ubatch_size=int(ubatch) if ubatch.isdecimal() else None,
    )
    if settings.cache_mib is None:
        return plan
    return dataclasses.replace(plan, cache_mib=settings.cache_mib)


def engine_arguments(
    settings: ModelSettings, model: ModelFile, plan: EnginePlan, snapshot_dir: Path
) -> list[str]:
    flags = plan.flags() | {
        "model": str(model.path),
        "alias": model.name,
        "n-gpu-layers": str(_ALL_LAYERS if settings.gpu_layers < 0 else settings.gpu_layers),
        # Otherwise the engine moves layers that do not fit to the CPU, and crawls.
        "fit": "off",
        # The runtime's snapshots replace both caches, which do little for a hybrid model.
        # Turning flash attention off was slower, and no-repack and kv-unified gained nothing.
        "slot-save-path": str(snapshot_dir),
        "cache-ram": "0",
        "ctx-checkpoints": "0",
        # Warnings and errors. Each further line would wake the runtime in the middle of a pass.
        "log-verbosity": "2",
    }
    if model.classifier:
        # The user's flags are for a language model, such as its fallback.
        kept = {name: flags[name] for name in ("n-gpu-layers", "fit", "log-verbosity")}
        return as_arguments(kept | encoder_flags(model, plan))
    if settings.mmproj_path:
        flags |= {"mmproj": str(settings.mmproj_path), "image-max-tokens": str(IMAGE_TOKENS)}
    if settings.repeatable:
        flags["no-cache-prompt"] = "true"
    if model.full_precision:
        # Half-precision attention would throw away what F32 weights are chosen for.
        # With an F16 cache, reusing a prefix moved a probability by 0.0015.
        flags |= {"cache-type-k": "f32", "cache-type-v": "f32", "flash-attn": "off"}
    flags |= settings.engine_flags
    return as_arguments(flags | {"parallel": str(plan.slots)})


def encoder_flags(model: ModelFile, plan: EnginePlan) -> dict[str, str]:
    """The flags for a trained model's encoder, which are the same in training and in serving."""
    return plan.flags() | {"model": str(model.path), "embeddings": "true"}


def as_arguments(flags: Mapping[str, str]) -> list[str]:
    arguments = []
    for name, value in flags.items():
        if value.lower() != "false":
            arguments += [f"--{name}"] if value.lower() in ("true", "") else [f"--{name}", value]
    return arguments


def has_tiled_attention(settings: ModelSettings, model: ModelFile) -> bool:
    """Whether the flags above leave the engine on the CPU kernel that `Tiles` describes."""
    changed = {"flash-attn", "cache-type-k", "cache-type-v"} & settings.engine_flags.keys()
    return not (settings.gpu_layers or model.full_precision or changed)


def check_engine(settings: ModelSettings) -> str:
    """Fail unless the engine accepts every flag that we may give it. Returns its version."""
    model = ModelFile(
        path=Path("model.gguf"),
        size_bytes=0,
        metadata={"general.file_type": 0},
        vocab_size=0,
        special_tokens={},
    )
    settings = dataclasses.replace(settings, repeatable=True, mmproj_path=Path("projector.gguf"))
    plan = plan_for(settings, model, {})
    _version_after(as_arguments(encoder_flags(model, plan_encoder(1))))
    return _version_after(engine_arguments(settings, model, plan, Path(tempfile.gettempdir())))


def _version_after(arguments: list[str]) -> str:
    # Flags are parsed in order, so --version is reached only if all before it are accepted.
    result = _run([find_engine(), *arguments, *listen_arguments(1), "--version"])
    version = re.search(r"^version: .*", result.stdout, re.MULTILINE)
    if result.returncode or not version:
        raise StartupError(f"llama-server rejects our flags: {result.stdout.strip()[-600:]}")
    return version[0]


def listen_arguments(port: int) -> list[str]:
    return ["--host", "127.0.0.1", "--port", str(port)]


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise StartupError(f"cannot run llama-server: {error}") from error
