"""Turns a BERT sentence encoder's checkpoint into a GGUF, with numpy alone."""

import base64
from pathlib import Path
from typing import Any

import gguf

from decision_lab.local.convert import finish, read_json, read_safetensors

FILES = ("config.json", "tokenizer.json", "1_Pooling/config.json", "model.safetensors")
# llama.cpp adds these to F32 activations, and so needs them in F32.
_ADDED = ("position_embd", "token_types")


def convert_bert(checkpoint: Path, target: Path) -> None:
    config, tokenizer, pooling = (read_json(checkpoint / name) for name in FILES[:3])
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    is_mean = pooling["pooling_mode_mean_tokens"]
    writer.add_pooling_type(gguf.PoolingType.MEAN if is_mean else gguf.PoolingType.CLS)
    writer.add_token_type_count(config["type_vocab_size"])
    _add_vocabulary(writer, tokenizer, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weights in read_safetensors(checkpoint / FILES[3]):
        stem, _, suffix = name.removeprefix("bert.").rpartition(".")
        if stem.startswith("pooler"):
            continue
        is_half = weights.ndim == 2 and names[stem] not in _ADDED
        writer.add_tensor(f"{names[stem]}.{suffix}", weights.astype("f2" if is_half else "f4"))
    finish(writer)


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Any, size: int) -> None:
    model = tokenizer["model"]
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    if "unk_id" in model:
        tokens, scores = (list(column) for column in zip(*model["vocab"], strict=True))
        writer.add_tokenizer_model("t5")
        writer.add_token_scores(scores + [-1e4] * (size - len(scores)))
        writer.add_add_space_prefix(True)
        writer.add_remove_extra_whitespaces(True)
        writer.add_precompiled_charsmap(
            base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"])
        )
        first, last, unknown, padding = (special[n] for n in ("<s>", "</s>", "<unk>", "<pad>"))
    else:
        tokens = [
            # llama.cpp marks the start of a word, where WordPiece marks its continuation.
            piece if piece in special else piece[2:] if piece.startswith("##") else f"\u2581{piece}"
            for piece in sorted(model["vocab"], key=model["vocab"].get)
        ]
        writer.add_tokenizer_model("bert")
        first, last, unknown, padding = (special[n] for n in ("[CLS]", "[SEP]", "[UNK]", "[PAD]"))
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    kinds[unknown] = gguf.TokenType.UNKNOWN
    writer.add_token_list(tokens + [f"[PAD{index}]" for index in range(len(tokens), size)])
    writer.add_token_types(kinds + [gguf.TokenType.UNUSED] * (size - len(kinds)))
    writer.add_bos_token_id(first)
    writer.add_eos_token_id(last)
    writer.add_sep_token_id(last)
    writer.add_unk_token_id(unknown)
    writer.add_pad_token_id(padding)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
