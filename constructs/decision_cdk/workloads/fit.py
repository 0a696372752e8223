"""Refuses a model that an instance surely cannot hold. One that passes may still be too tight."""

import math

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model
from decision_cdk.workloads.hardware import INSTANCE_TYPES, Hardware
from decision_core.sizing import MIB, RESERVED_MIB, EnginePlan, context_for


def plan_for(
    model: Model,
    hardware: Hardware,
    max_tokens: int,
    *,
    slots: int | None = None,
    ubatch_size: int | None = None,
) -> EnginePlan:
    """How our runtime shares out the instance."""
    return hardware.plan(
        model_bytes=model.size_bytes,
        context_tokens=context_for(max_tokens),
        slots=slots,
        decision_type=model.facts.decision_type if model.facts else None,
        ubatch_size=ubatch_size,
    )


def check_fit(
    problems: Problems,
    model: Model,
    hardware: Hardware,
    max_tokens: int = 0,
    ubatch_size: int | None = None,
) -> None:
    for member in hardware.members:
        _check_one(problems, model, member, needed_mib(model, member, max_tokens, ubatch_size))


def needed_mib(
    model: Model, hardware: Hardware, max_tokens: int = 0, ubatch_size: int | None = None
) -> int:
    """The least that the model runs in, or 0 if its size is unknown."""
    if model.size_bytes is None:
        return 0
    working_mib = plan_for(model, hardware, max_tokens, ubatch_size=ubatch_size).working_mib
    return math.ceil(model.size_bytes / MIB + working_mib + RESERVED_MIB)


def _check_one(problems: Problems, model: Model, hardware: Hardware, needed: int) -> None:
    reads_at_once = model.facts is not None and model.facts.decision_type in ("laya", "clef")
    if needed <= _room(model, hardware):
        return
    fitting = [
        other.instance_type
        for other in INSTANCE_TYPES.values()
        if (other.accelerator, other.architecture) == (hardware.accelerator, hardware.architecture)
        and needed <= _room(model, other)
    ]
    if model.default_instance_type in fitting:
        fitting = [model.default_instance_type]
    fix = f"use {min(fitting, key=_size)}" if fitting else "use a smaller model"
    problems.add(
        f"model ({model.source}) needs at least {needed} MiB of "
        f"{'GPU memory' if hardware.gpus else 'memory'}, and instance_type "
        f"({hardware.instance_type!r}) has {_room(model, hardware)}; "
        f"{fix}{', or lower max_tokens' if reads_at_once else ''}"
    )


def _room(model: Model, hardware: Hardware) -> int:
    if not hardware.gpus:
        return hardware.memory_mib
    return hardware.gpu_memory_mib // (1 if model.serving.uses_every_gpu else hardware.gpus)


def _size(instance_type: str) -> tuple[int, int, int]:
    each = INSTANCE_TYPES[instance_type]
    return each.memory_mib, -each.cores, each.gpu_memory_mib
