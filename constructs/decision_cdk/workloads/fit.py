"""Refuses models that an instance surely cannot hold. Those that pass may still be too tight."""

from collections.abc import Sequence
from dataclasses import replace

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model
from decision_cdk.workloads.hardware import (
    DEFAULT_CPU_INSTANCE,
    INSTANCE_TYPES,
    Hardware,
    ServerlessWorker,
)
from decision_core.sizing import (
    MIB,
    EnginePlan,
    Footprint,
    context_for,
    plan_encoder,
    plan_engine,
    share_memory,
)

# A little more than the multilingual encoder.
_ASSUMED_TRAINED_BYTES = 300 * MIB
# That of BERT-base.
_ASSUMED_RANKER_BYTES = 420 * MIB
# Loading copies a ranker's F32 weights several times: BERT-base peaks at 1,850 MiB.
_RANKER_COPIES = 4


def usual_instance_type(models: Sequence[Model], otherwise: str = DEFAULT_CPU_INSTANCE) -> str:
    """The default instance type of the most demanding model."""

    def demand(instance_type: str) -> tuple[int, int]:
        each = INSTANCE_TYPES[instance_type]
        return each.gpu_memory_mib, each.memory_mib

    return max((model.default_instance_type or otherwise for model in models), key=demand)


def plans_for(
    models: Sequence[Model],
    hardware: Hardware,
    max_tokens: int,
    *,
    slots: int | None = None,
    ubatch_size: int | None = None,
) -> list[EnginePlan]:
    """How our runtime shares out the instance between a model and any fallback."""
    shares = [hardware]
    if len(models) > 1:
        first, fallback = (_footprint(each, hardware, max_tokens, ubatch_size) for each in models)
        room = hardware.gpu_memory_mib if hardware.gpus else hardware.memory_mib
        taken = share_memory(first, fallback, room)
        if hardware.gpus and not all(model.kind.is_language_model for model in models):
            taken = (0, 0)  # An encoder takes nothing of a GPU.
        shares = [
            replace(hardware, gpu_memory_mib=mib)
            if hardware.gpus
            else replace(hardware, memory_mib=mib)
            for mib in (max(1024, room - others) for others in taken)
        ]
    return [
        _plan(model, share, max_tokens, slots, ubatch_size)
        for model, share in zip(models, shares, strict=True)
    ]


def check_fit(
    problems: Problems,
    models: Sequence[Model],
    hardware: Hardware,
    max_tokens: int = 0,
    ubatch_size: int | None = None,
) -> None:
    for member in hardware.members:
        held = [model for model in models if model.kind.is_language_model or not member.gpus]
        needed = needed_mib(held, member, max_tokens, ubatch_size)
        if needed > _room(models[0], member):
            problems.add(_too_large(models, member, needed))


def has_room(
    models: Sequence[Model], hardware: Hardware, max_tokens: int, ubatch_size: int | None
) -> bool:
    """Whether they are known to fit with one slot each. A trained model is taken to be small."""
    models = [replace(m, size_bytes=_ranker_bytes(m)) if m.is_ranker else m for m in models]
    if any(model.size_bytes is None and not model.is_trained for model in models):
        return False
    if not (known := [model for model in models if model.size_bytes is not None]):
        return True
    plans = plans_for(known, hardware, max_tokens, slots=1, ubatch_size=ubatch_size)
    return needed_mib(known, hardware, max_tokens, ubatch_size) <= hardware.memory_mib and all(
        plan.cache_mib > 0  # planned from what the slots leave
        for plan, model in zip(plans, known, strict=True)
        if model.kind.is_language_model
    )


def needed_mib(
    models: Sequence[Model], hardware: Hardware, max_tokens: int = 0, ubatch_size: int | None = None
) -> int:
    """The least memory that the models run in. A model of unknown size counts as 0."""
    return sum(
        _footprint(model, hardware, max_tokens, ubatch_size).least_mib
        for model in models
        if model.size_bytes is not None
    )


def _plan(
    model: Model, hardware: Hardware, max_tokens: int, slots: int | None, ubatch_size: int | None
) -> EnginePlan:
    if not model.kind.is_language_model:
        return plan_encoder(hardware.cores)
    return plan_engine(
        cores=hardware.cores,
        memory_mib=hardware.memory_mib,
        gpu_memory_mib=hardware.gpu_memory_mib,
        model_bytes=model.size_bytes,
        context_tokens=context_for(max_tokens),
        slots=slots,
        decision_type=model.facts.decision_type if model.facts else None,
        ubatch_size=ubatch_size,
    )


def _footprint(
    model: Model, hardware: Hardware, max_tokens: int, ubatch_size: int | None
) -> Footprint:
    if model.is_ranker:
        return Footprint(model_bytes=_RANKER_COPIES * _ranker_bytes(model), trained=True)
    if not model.kind.is_language_model:
        return Footprint(model_bytes=model.size_bytes or _ASSUMED_TRAINED_BYTES, trained=True)
    working_mib = _plan(model, hardware, max_tokens, None, ubatch_size).working_mib
    return Footprint(model_bytes=model.size_bytes, working_mib=working_mib)


def _ranker_bytes(model: Model) -> int:
    return model.size_bytes or _ASSUMED_RANKER_BYTES


def _too_large(models: Sequence[Model], hardware: Hardware, needed: int) -> str:
    first, *fallback = models
    who = f"model ({first.source})" + "".join(f" with fallback ({m.source})" for m in fallback)
    if isinstance(hardware, ServerlessWorker):
        where = "serverless"
        fix = "raise its memory_mib, which can be 6144, or use an instance"
    else:
        where, fix = (
            f"instance_type ({hardware.instance_type!r})",
            _suggest_type(models, hardware, needed),
        )
    reads_at_once = any(m.facts and m.facts.decision_type in ("laya", "clef") for m in models)
    return (
        f"{who} needs at least {needed} MiB of {'GPU memory' if hardware.gpus else 'memory'}, "
        f"and {where} has {_room(first, hardware)}; "
        f"{fix}{', or lower max_tokens' if reads_at_once else ''}"
    )


def _suggest_type(models: Sequence[Model], hardware: Hardware, needed: int) -> str:
    fitting = [
        other.instance_type
        for other in INSTANCE_TYPES.values()
        if (other.accelerator, other.architecture) == (hardware.accelerator, hardware.architecture)
        and needed <= _room(models[0], other)
    ]
    usual = [m.default_instance_type for m in models if m.default_instance_type in fitting]
    fitting = [name for name in fitting if name in usual] or fitting
    return f"use {min(fitting, key=_size)}" if fitting else "use a smaller model"


def _room(model: Model, hardware: Hardware) -> int:
    if not hardware.gpus:
        return hardware.memory_mib
    return hardware.gpu_memory_mib // (1 if model.kind.uses_every_gpu else hardware.gpus)


def _size(instance_type: str) -> tuple[int, int, int]:
    each = INSTANCE_TYPES[instance_type]
    return each.memory_mib, -each.cores, each.gpu_memory_mib
