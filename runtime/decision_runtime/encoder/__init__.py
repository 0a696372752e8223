"""Runs a small BERT in this process, on ONNX Runtime, from its GGUF's own tensors.

This file imports nothing heavy, so that a language model does without NumPy's memory and threads.
"""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from decision_core.model_file import ModelFile
from decision_runtime.usage import Usage

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Otherwise ONNX Runtime reports to Microsoft. It reads this once, when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

#: NumPy's names for the types of tensor that can be read, by their numbers in a GGUF.
FLOAT_TYPES = {0: "<f4", 1: "<f2"}
MEAN_POOLING, FIRST_TOKEN_POOLING = 1, 2
_LAYER = "attn_q attn_k attn_v attn_output attn_output_norm ffn_up ffn_down layer_output_norm"


class Input(NamedTuple):
    """As much as an encoder reads at once, with its first and last token."""

    tokens: Sequence[int]
    second_from: int | None = None
    """For a pair of texts, the position at which the second begins."""


class Encoder(Protocol):
    """All that a model knows of its encoder, wherever that runs."""

    ends: Sequence[int]
    """The token that starts a text, and the one that ends it."""

    async def tokenize(self, text: str) -> Sequence[int]:
        """Without the ends. Nothing in the text becomes a control token."""

    async def encode(
        self, inputs: Sequence[Input], usage: Usage, seconds: float, field: str
    ) -> list["NDArray[Any]"]:
        """For each input, within `seconds`: its vector at unit length, or a ranker's logit.

        No result depends on another input. `field` names them all in a refusal.
        """


def equal_parts(tokens: Sequence[int], room: int) -> list[Sequence[int]]:
    """As few parts as fit, so that none of a long text is left out. No tokens give no parts."""
    if (count := math.ceil(len(tokens) / room)) <= 1:
        return [tokens] if count else []
    cuts = pairwise(at * len(tokens) // count for at in range(count + 1))
    return [tokens[start:end] for start, end in cuts]


def runs_in_process(file: ModelFile) -> bool:
    """Whether it is a plain BERT with unquantized weights. Any other model needs the engine."""
    if not file.tensors or not _has_known_tokenizer(file):
        return False
    layers = (f"blk.{at}.{n}" for at in range(file.get("block_count", 0)) for n in _LAYER.split())
    stems = ["token_embd_norm", *layers, *(("cls", "cls.output") if file.is_ranker else ())]
    names = {f"{stem}.{part}" for stem in stems for part in ("weight", "bias")}
    names |= {"token_embd.weight", "position_embd.weight", "token_types.weight"}
    return (
        file.tensors.keys() == names
        and all(tensor.kind in FLOAT_TYPES for tensor in file.tensors.values())
        and (file.is_ranker or file.get("pooling_type") in (MEAN_POOLING, FIRST_TOKEN_POOLING))
    )


def _has_known_tokenizer(file: ModelFile) -> bool:
    needed = {
        "bert": ["bos_token_id", "seperator_token_id"],  # as GGUF spells it
        "t5": ["bos_token_id", "eos_token_id", "precompiled_charsmap"],
    }.get(kind := file.metadata.get("tokenizer.ggml.model", ""))
    flags = ("add_bos_token", "add_eos_token", "add_space_prefix", "remove_extra_whitespaces")
    return (
        needed is not None
        and all(f"tokenizer.ggml.{key}" in file.metadata for key in [*needed, "unknown_token_id"])
        and (kind == "bert" or all(file.metadata.get(f"tokenizer.ggml.{key}") for key in flags))
    )
