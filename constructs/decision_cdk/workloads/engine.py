"""llama-server's settings, and how they travel as `SM_LLAMA_CPP_*` variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from decision_cdk._validation import Problems, matches
from decision_core.names import ENGINE_PREFIX


class CacheType(StrEnum):
    """Precision of the attention cache. Lower saves memory and moves probabilities."""

    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"
    Q8_0 = "q8_0"
    Q4_0 = "q4_0"


_FLAG_OF_FIELD = {
    "parallel": "parallel",
    "threads": "threads",
    "batch_size": "batch-size",
    "ubatch_size": "ubatch-size",
    "cache_ram_mib": "cache-ram",
    "ctx_checkpoints": "ctx-checkpoints",
    "cache_type_k": "cache-type-k",
    "cache_type_v": "cache-type-v",
    "flash_attn": "flash-attn",
    "reasoning": "reasoning",
    "n_predict": "n-predict",
    "temperature": "temp",
    "alias": "alias",
}
_REFUSED_FLAGS = {
    **{flag: f"use EngineSettings({name}=...)" for name, flag in _FLAG_OF_FIELD.items()},
    **dict.fromkeys(
        ("host", "port", "api-prefix", "api-key", "api-key-file", "ssl-key-file", "ssl-cert-file"),
        "SageMaker could no longer reach the server, so remove it",
    ),
    "slot-save-path": "the container manages its own slots, so remove it",
    **dict.fromkeys(
        ("model", "model-dir", "model-url", "hf-repo", "hf-file", "docker-repo", "mmproj"),
        "choose the weights with the endpoint's model prop",
    ),
}


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    """Options of llama-server, named after its flags."""

    parallel: int | None = None
    """The slots, or requests that an instance works on at once. Default: fitted to the instance."""
    threads: int | None = None
    """The threads that compute. Default: one for each physical core, which is fastest."""
    batch_size: int | None = None
    """The most tokens that the engine takes on in one step. Default: fitted to the instance."""
    ubatch_size: int | None = None
    """The most tokens that it computes at once. Default: fitted to the instance."""
    cache_ram_mib: int | None = None
    """Host memory for saved prompts. Default: fitted to the instance, or 0 for decisions."""
    ctx_checkpoints: int | None = None
    """A slot's checkpoints, for chats with a hybrid model. Default: fitted, or 0 for decisions."""
    cache_type_k: CacheType | None = None
    """The precision of the attention cache's keys. Default: llama.cpp's."""
    cache_type_v: CacheType | None = None
    """The precision of the attention cache's values. Default: llama.cpp's."""
    flash_attn: bool | None = None
    """Whether to use flash attention. Default: llama.cpp's."""
    reasoning: bool | None = None
    """Whether a thinking model thinks before a chat reply. Default: only if a request asks."""
    n_predict: int | None = None
    """The longest chat reply, in tokens. Default: llama.cpp's."""
    temperature: float | None = None
    """The temperature of chat requests that name none. Default: llama.cpp's."""
    alias: str | None = None
    """The model's name in chat replies. Default: llama.cpp's."""
    extra_flags: Mapping[str, str | int | float | bool] = field(default_factory=dict)
    """Other long flags without dashes, like `{"top-k": 20, "no-warmup": True}`. Default: none."""

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_count("parallel", self.parallel, high=256)
        for name in ("threads", "batch_size", "ubatch_size", "n_predict"):
            problems.check_count(name, getattr(self, name))
        for name in ("cache_ram_mib", "ctx_checkpoints"):
            problems.check_count(name, getattr(self, name), low=0)
        for name in ("cache_type_k", "cache_type_v"):
            if (value := getattr(self, name)) not in (None, *CacheType):
                problems.add(f"{name} ({value!r}) is not valid; use one of {', '.join(CacheType)}")
        for name in ("flash_attn", "reasoning"):
            if (value := getattr(self, name)) is not None:
                problems.check_flag(name, value)
        if self.temperature is not None and not (
            isinstance(self.temperature, int | float) and self.temperature >= 0
        ):
            problems.add(f"temperature ({self.temperature!r}) is not valid; use 0 or more")
        if self.alias is not None:
            _check_value(problems, "alias", self.alias)
        for flag, value in self.extra_flags.items():
            _check_extra_flag(problems, flag, value)
        problems.raise_if_any("EngineSettings")

    def flags(self) -> dict[str, str]:
        """The options that are set, as flag name without dashes -> value."""
        flags = {}
        for name, flag in _FLAG_OF_FIELD.items():
            value = getattr(self, name)
            if isinstance(value, bool):
                flags[flag] = "on" if value else "off"
            elif value is not None:
                flags[flag] = str(value)
        # The container turns "true" into a flag without a value.
        return flags | {
            flag: "true" if value is True else str(value)
            for flag, value in self.extra_flags.items()
        }


def as_environment(flags: Mapping[str, str]) -> dict[str, str]:
    return {ENGINE_PREFIX + flag.upper().replace("-", "_"): value for flag, value in flags.items()}


def _check_extra_flag(problems: Problems, flag: str, value: object) -> None:
    prop = f"extra_flags[{flag!r}]"
    if not matches(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", flag):
        problems.add(f"{prop} is not a flag's name; write the long form, like 'top-k' for --top-k")
    elif flag in _REFUSED_FLAGS:
        problems.add(f"{prop} ({value!r}) cannot be set here; {_REFUSED_FLAGS[flag]}")
    else:
        _check_value(problems, prop, value)


def _check_value(problems: Problems, prop: str, value: object) -> None:
    if str(value).lower() == "false":
        problems.add(
            f"{prop} ({value!r}) would do nothing, because the container drops false flags; "
            "remove it, or set the flag's 'no-' form to True"
        )
    elif not isinstance(value, str | int | float) or "\n" in str(value):
        # AWS's entry point reads the variables line by line.
        problems.add(f"{prop} ({value!r}) is not valid; use a number, True or one line of text")
