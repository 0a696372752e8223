"""A small hybrid of the default model's architecture, with random weights.

Like Qwen3.5 it has recurrent layers, a thinking chat template and user-defined `<think>` tokens.
Its answers mean nothing; it shows whether reuse is exact, and what reuse costs.
"""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from decision_core.sizing import QWEN_VOCABULARY
from decision_lab.local.cache import cache_entry
from decision_lab.local.engine import packaged_engine
from tools.random_weights import RandomModel, random_model

THINKING_TEMPLATE = (
    "{% for turn in messages %}"
    "{{ '<|im_start|>' + turn.role + '\\n' + (turn.content | trim) + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n' }}"
    "{% if enable_thinking is defined and not enable_thinking %}{{ '\\n</think>\\n\\n' }}"
    "{% endif %}{% endif %}"
)
HEAD_SIZE = 128


@dataclass(frozen=True, kw_only=True)
class Heads:
    """The sizes that decide how large a model's state is."""

    attention: int
    key_value: int
    attention_size: int
    recurrent: int

    @classmethod
    def in_proportion(cls, width: int) -> "Heads":
        heads = width // HEAD_SIZE
        return cls(attention=heads, key_value=heads // 2, attention_size=HEAD_SIZE, recurrent=heads)


QWEN_HEADS = Heads(attention=16, key_value=4, attention_size=256, recurrent=32)


def qwen_sized_model() -> Path:
    """Qwen3.5-4B's layers, state and vocabulary in Q4_K_M, at a tenth of its width."""

    def fill(model: RandomModel) -> None:
        add_hybrid(model, 256, 32, heads=QWEN_HEADS, hidden=1024, vocabulary_size=QWEN_VOCABULARY)

    with cache_entry("hybrid-qwen-sized-q4_k_m.gguf") as target:
        if not target.exists():
            whole = random_model("hybrid-qwen-sized-f32", "qwen35", fill)
            unfinished, tool = (
                target.with_suffix(".part"),
                packaged_engine().parent / "llama-quantize",
            )
            subprocess.run([tool, whole, unfinished, "Q4_K_M"], check=True, capture_output=True)
            unfinished.replace(target)
            whole.unlink()
    return target


def hybrid_model(*, width: int = 256, layers: int = 4, quantize: bool = False) -> Path:
    name = f"hybrid-{width}x{layers}-{'q8_0' if quantize else 'f32'}"
    return random_model(name, "qwen35", lambda m: add_hybrid(m, width, layers), quantize=quantize)


def add_hybrid(
    model: RandomModel,
    width: int,
    layers: int,
    markers: Sequence[str] = (),
    *,
    output_scale: float = 1,
    heads: Heads | None = None,
    hidden: int | None = None,
    vocabulary_size: int = 0,
) -> None:
    # Qwen3.5's proportions: one attention layer in four, and two value heads for each key head.
    heads = heads or Heads.in_proportion(width)
    inner, hidden = heads.recurrent * HEAD_SIZE, hidden or width * 7 // 2
    queries, keys = (count * heads.attention_size for count in (heads.attention, heads.key_value))
    writer = model.writer
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads.attention)
    writer.add_head_count_kv(heads.key_value)
    writer.add_key_length(heads.attention_size)
    writer.add_value_length(heads.attention_size)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e7)
    writer.add_rope_dimension_count(64)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_ssm_conv_kernel(4)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(HEAD_SIZE)
    writer.add_ssm_time_step_rank(heads.recurrent)
    writer.add_ssm_group_count(heads.recurrent // 2)
    writer.add_full_attention_interval(4)
    writer.add_chat_template(THINKING_TEMPLATE)
    vocabulary = model.vocabulary(["<think>", "</think>", *markers], vocabulary_size)
    model.matrix("token_embd.weight", vocabulary, width)
    model.matrix("output.weight", vocabulary, width)
    model.constant("output_norm.weight", width, output_scale)
    for layer in range(layers):
        block = f"blk.{layer}"
        model.norm(f"{block}.attn_norm", width)
        model.norm(f"{block}.post_attention_norm", width)
        if layer % 4 == 3:
            model.matrix(f"{block}.attn_q.weight", 2 * queries, width)
            model.matrix(f"{block}.attn_k.weight", keys, width)
            model.matrix(f"{block}.attn_v.weight", keys, width)
            model.matrix(f"{block}.attn_output.weight", width, queries)
            model.norm(f"{block}.attn_q_norm", heads.attention_size)
            model.norm(f"{block}.attn_k_norm", heads.attention_size)
        else:
            model.matrix(f"{block}.attn_qkv.weight", 2 * inner, width)
            model.matrix(f"{block}.attn_gate.weight", inner, width)
            model.matrix(f"{block}.ssm_conv1d.weight", 2 * inner, 4)
            model.matrix(f"{block}.ssm_alpha.weight", heads.recurrent, width)
            model.matrix(f"{block}.ssm_beta.weight", heads.recurrent, width)
            model.matrix(f"{block}.ssm_out.weight", width, inner)
            model.constant(f"{block}.ssm_dt.bias", heads.recurrent, 0)
            # A slow decay, so that a stale state changes the answer.
            model.constant(f"{block}.ssm_a", heads.recurrent, -0.01)
            model.norm(f"{block}.ssm_norm", HEAD_SIZE)
        model.matrix(f"{block}.ffn_gate.weight", hidden, width)
        model.matrix(f"{block}.ffn_up.weight", hidden, width)
        model.matrix(f"{block}.ffn_down.weight", width, hidden)
