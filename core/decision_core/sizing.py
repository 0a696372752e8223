"""How much of a machine llama-server gets. The constructs and the runtime share this plan."""

import math
from dataclasses import dataclass

MIB = 1024 * 1024
#: The engine scales an image down until it takes at most this many tokens.
IMAGE_TOKENS = 1024

_CPU_SLOTS = 4
_GPU_SLOTS = 8
# For a model whose file is not at hand: half as much again as an 8B Llama needs.
_ASSUMED_BYTES_PER_TOKEN = 192 * 1024
_ASSUMED_MODEL_BYTES = 5 * 1024 * MIB
#: The operating system, the runtime and the engine's compute buffers.
RESERVED_MIB = 1024
#: Of that, what the bodies in flight may take: as bytes, and as parsed values of 100 bytes each.
BODIES_MIB, PARSED_VALUES = 192, 1_000_000
_MAX_CACHE_MIB = 4096
#: That of Qwen3.5, from which Kev is made.
QWEN_VOCABULARY = 248_320
# An encoder holds the whole prompt's activations. Julia-1 is reported to peak at 1.4 GiB with
# 1,024 tokens of context, and at 3.7 GiB with 4,096.
_ENCODER_MIB_PER_TOKEN = 0.77
_CLEF_BYTES_PER_TOKEN_PAIR = 75
#: The most texts that an encoder on the engine takes at once, and the longest of them.
ENCODER_SLOTS, ENCODER_TOKENS = 16, 512
#: The runtime, NumPy, the heads and the engine's buffers, beside a trained model's weights.
TRAINED_RESERVED_MIB = 640


@dataclass(frozen=True, kw_only=True)
class EnginePlan:
    slots: int
    threads: int
    context_tokens: int
    """For each slot."""
    batch_size: int
    ubatch_size: int
    cache_mib: int
    """Host memory for saved prefixes."""
    checkpoints: int
    """For each slot. A hybrid model needs them to continue a chat without rereading it."""
    working_mib: int = 0
    """See `working_bytes`."""

    def flags(self) -> dict[str, str]:
        return {
            "parallel": str(self.slots),
            "threads": str(self.threads),
            "ctx-size": str(self.slots * self.context_tokens),
            "batch-size": str(self.batch_size),
            "ubatch-size": str(self.ubatch_size),
            "cache-ram": str(self.cache_mib),
            "ctx-checkpoints": str(self.checkpoints),
        }


def plan_encoder(cores: int) -> EnginePlan:
    """For a trained model. An encoder remembers nothing, so its slots cost no memory."""
    return EnginePlan(
        slots=ENCODER_SLOTS,
        threads=cores,
        context_tokens=ENCODER_TOKENS,
        batch_size=ENCODER_TOKENS,
        ubatch_size=ENCODER_TOKENS,
        cache_mib=0,
        checkpoints=0,
    )


def context_for(max_tokens: int) -> int:
    """A prompt must be shorter than the context, which the engine pads to a multiple of 256."""
    return (max_tokens // 256 + 1) * 256


def native_batch_tokens(decision_type: str | None, context_tokens: int) -> int | None:
    """For the kinds of native model that read a whole prompt in one step, its length."""
    return None if decision_type in (None, "openjev", "lev", "kev") else context_tokens


def working_bytes(
    decision_type: str | None, batch_tokens: int, vocabulary: int = QWEN_VOCABULARY
) -> int:
    """What a native model needs while it works, beyond its weights and its slots."""
    if decision_type == "kev":
        # Every token's logits are computed, though only its embedding is read, and then copied.
        return 2 * 4 * vocabulary * batch_tokens
    if decision_type == "clef":
        return _CLEF_BYTES_PER_TOKEN_PAIR * batch_tokens**2
    return int(_ENCODER_MIB_PER_TOKEN * MIB * batch_tokens) if decision_type == "laya" else 0


def plan_engine(
    *,
    cores: int,
    memory_mib: int,
    gpu_memory_mib: int,
    model_bytes: int | None,
    context_tokens: int,
    slots: int | None = None,
    slot_bytes: int | None = None,
    decision_type: str | None = None,
    vocabulary: int = QWEN_VOCABULARY,
    ubatch_size: int | None = None,
) -> EnginePlan:
    """Fit slots and cache beside the weights. `slot_bytes` is what one full slot holds."""
    on_gpu = gpu_memory_mib > 0
    whole_prompt = native_batch_tokens(decision_type, context_tokens)
    ubatch_size = ubatch_size or whole_prompt or (1024 if on_gpu else 512)
    working_mib = working_bytes(decision_type, ubatch_size, vocabulary) // MIB
    model_mib = (_ASSUMED_MODEL_BYTES if model_bytes is None else model_bytes) / MIB + working_mib
    slot_mib = (slot_bytes or context_tokens * _ASSUMED_BYTES_PER_TOKEN) / MIB
    spare_mib = (gpu_memory_mib if on_gpu else memory_mib) - model_mib - RESERVED_MIB
    if slots is None:
        slots = max(1, min(_GPU_SLOTS if on_gpu else _CPU_SLOTS, int(spare_mib * 0.6 / slot_mib)))
    spare_host_mib = memory_mib - RESERVED_MIB if on_gpu else spare_mib - slots * slot_mib
    # The engine drops cancelled work only between batches, and a CPU batch takes seconds.
    batch_size = whole_prompt or (2048 if on_gpu else 512)
    return EnginePlan(
        slots=slots,
        threads=cores,
        context_tokens=context_tokens,
        # The engine holds Kev to one micro-batch at a time.
        batch_size=ubatch_size if decision_type == "kev" else batch_size,
        ubatch_size=ubatch_size,
        cache_mib=max(0, min(_MAX_CACHE_MIB, int(spare_host_mib / 4))),
        checkpoints=4,
        working_mib=working_mib,
    )


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What a model needs of a machine that it shares with another."""

    model_bytes: int | None
    working_mib: int = 0
    """The `working_mib` of its `EnginePlan`."""
    trained: bool = False

    @property
    def least_mib(self) -> int:
        """The memory that it needs before any slot or cache."""
        weights = _ASSUMED_MODEL_BYTES if self.model_bytes is None else self.model_bytes
        reserved = TRAINED_RESERVED_MIB if self.trained else RESERVED_MIB
        return math.ceil(weights / MIB) + self.working_mib + reserved


def share_memory(first: Footprint, fallback: Footprint, memory_mib: int) -> tuple[int, int]:
    """For a model and for its fallback: the MiB that it must leave to the other one.

    Language models halve what is spare, and a trained model has no use for any. On a GPU,
    `memory_mib` is the GPU's. Cores are not divided, since the fallback takes only idle time.
    """
    spare_mib = max(0, memory_mib - first.least_mib - fallback.least_mib)

    def taken_by(other: Footprint, own: Footprint) -> int:
        others_spare = 0 if other.trained else spare_mib if own.trained else spare_mib // 2
        return other.least_mib + others_spare

    return taken_by(fallback, first), taken_by(first, fallback)
