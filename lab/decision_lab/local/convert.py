"""Turns a SmolLM2 checkpoint into a GGUF, with numpy alone."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from decision_lab.progress import progress_bar

Weights = NDArray[np.float32]


def convert_smollm2(
    checkpoint: Path, target: Path, *, quantize: bool, metadata: Mapping[str, str] | None = None
) -> None:
    """Write Q8_0 weights if `quantize`, else F32. `metadata` holds further keys."""
    config = read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0 if quantize else gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    for key, value in (metadata or {}).items():
        writer.add_string(key, value)
    add_smollm2_vocabulary(writer, checkpoint)
    writer.add_chat_template(read_json(checkpoint / "tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = read_safetensors(checkpoint / "model.safetensors")
    progress = progress_bar("Converting to GGUF", 9 * config["num_hidden_layers"] + 2, "tensors")
    for name, weights in tensors:
        if rotated := re.search("[qk]_proj", name):
            weights = _interleave_rotary_halves(weights, heads[rotated[0]])
        stem = name.removesuffix(".weight")
        add_weights(writer, f"{names[stem]}.weight", weights, quantize=quantize)
        progress.update()
    progress.close()
    finish(writer)


def add_smollm2_vocabulary(
    writer: gguf.GGUFWriter, checkpoint: Path, user_defined: Sequence[str] = (), size: int = 0
) -> int:
    """Add the tokenizer, any further whole tokens and padding up to `size`. Returns the size."""
    tokenizer = read_json(checkpoint / "tokenizer.json")
    config = read_json(checkpoint / "config.json")
    ids = tokenizer["model"]["vocab"]
    control = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    kinds = [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens]
    tokens += user_defined
    kinds += [gguf.TokenType.USER_DEFINED] * len(user_defined)
    tokens += [f"[PAD{index}]" for index in range(len(tokens), size)]
    kinds += [gguf.TokenType.UNUSED] * (len(tokens) - len(kinds))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    return len(tokens)


def add_weights(writer: gguf.GGUFWriter, name: str, weights: Weights, *, quantize: bool) -> None:
    if quantize and weights.ndim == 2:
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
    else:
        writer.add_tensor(name, weights)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_safetensors(path: Path) -> Iterator[tuple[str, Weights]]:
    """Each tensor of weights as float32. The safetensors package cannot give numpy bfloat16."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            file.seek(8 + header_size + start)
            data, shape = file.read(end - start), entry["shape"]
            if entry["dtype"] == "BF16":
                upper_halves = np.frombuffer(data, dtype="<u2").astype(np.uint32)
                yield name, (upper_halves << 16).view(np.float32).reshape(shape)
            elif entry["dtype"] == "F32":
                yield name, np.frombuffer(data, dtype="<f4").reshape(shape)


def _interleave_rotary_halves(weights: Weights, heads: int) -> Weights:
    # llama.cpp rotates adjacent pairs; the checkpoint pairs each head's two halves.
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).transpose(0, 2, 1, 3).reshape(rows, columns)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
