"""Turns a BERT checkpoint into a GGUF. The same files always give the same bytes.

llama.cpp's converter drops a cross-encoder's pooler, so published GGUFs of one score wrongly.
The staging build gets this file without the rest of the core, so it imports nothing from there.
"""

import base64
import hashlib
import json
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

WEIGHTS = "model.safetensors"
#: Gives a checkpoint's file by its name, or None if there is no such file.
Fetch = Callable[[str], Path | None]

_SIZES = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "attention.head_count": "num_attention_heads",
}
_ARITHMETIC = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_WORDPIECE_CLASSES = ("BertTokenizer", "PreTrainedTokenizer", "TokenizersBackend")
_WORDPIECE_MARKERS = ("[CLS]", "[SEP]", "[UNK]", "[PAD]")
_WIDTHS = {"F32": 4, "F16": 2, "BF16": 2}
# llama.cpp adds these to F32 activations, and so needs them in F32.
_ADDED = ("position_embd.weight", "token_types.weight")
_MEAN, _FIRST_TOKEN, _RANK = 1, 2, 4
_NORMAL, _UNKNOWN, _CONTROL, _UNUSED = 1, 2, 3, 5
_ALIGNMENT = 32
# The weights of MINILM_RANKER, which rank as well in int8. That is not known of any others.
_MEASURED_IN_INT8 = "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"


class CheckpointError(Exception):
    """Its message is worded to follow the checkpoint's name."""


class _Tensor(NamedTuple):
    name: str
    shape: list[int]
    dtype: str
    start: int
    is_half: bool

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * (2 if self.is_half else 4)


@dataclass(frozen=True)
class Gguf:
    """A conversion that has passed its checks. Iterating over it gives the file's bytes."""

    header: bytes
    weights: Path
    tensors: Sequence[_Tensor]
    halve: Callable[[bytes], bytes] | None

    @property
    def size_bytes(self) -> int:
        return len(self.header) + sum(_aligned(tensor.size_bytes) for tensor in self.tensors)

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for part in self:
            digest.update(part)
        return digest.hexdigest()

    def __iter__(self) -> Iterator[bytes]:
        yield self.header
        with self.weights.open("rb") as file:
            for tensor in self.tensors:
                file.seek(tensor.start)
                data = file.read(math.prod(tensor.shape) * _WIDTHS[tensor.dtype])
                if not (tensor.is_half and tensor.dtype == "F16"):
                    data = _as_f32(data, tensor.dtype)
                    data = self.halve(data) if self.halve and tensor.is_half else data
                yield _padded(data)

    def write(self, target: Path) -> None:
        unfinished = target.with_suffix(".part")
        with unfinished.open("wb") as file:
            file.writelines(self)
        unfinished.replace(target)


def in_folder(folder: Path) -> Fetch:
    return lambda name: folder / name if (folder / name).is_file() else None


def cross_encoder(fetch: Fetch) -> Gguf:
    """The weights are fetched last, so that most refusals come before the long download."""
    with _reading("config.json"):
        config = _read_json(fetch, "config.json")
        _check_cross_encoder(config)
        metadata = _describe(config, _RANK)
        size = config["vocab_size"]
    with _reading("tokenizer"):
        metadata |= _pair_vocabulary(fetch, size)
    return _convert(fetch, metadata, None)


def sentence_encoder(fetch: Fetch, halve: Callable[[bytes], bytes]) -> Gguf:
    """For a pinned checkpoint. `halve` turns F32 into F16, which is slow without NumPy."""
    config, tokenizer = _read_json(fetch, "config.json"), _read_json(fetch, "tokenizer.json")
    is_mean = _read_json(fetch, "1_Pooling/config.json")["pooling_mode_mean_tokens"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    if "unk_id" in tokenizer["model"]:
        vocabulary = _unigram(tokenizer, special, config["vocab_size"])
    else:
        vocabulary = _wordpiece(tokenizer["model"]["vocab"], special, config["vocab_size"])
    metadata = _describe(config, _MEAN if is_mean else _FIRST_TOKEN) | vocabulary
    return _convert(fetch, metadata, halve)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise CheckpointError(f"lacks {error} in its {what}; save the model again") from error
    except (ValueError, TypeError, AttributeError, RecursionError, struct.error) as error:
        raise CheckpointError(f"has a damaged {what} ({error}); copy it again") from error


def _read_json(fetch: Fetch, name: str, *, optional: bool = False) -> Any:
    if (path := fetch(name)) is None:
        if optional:
            return {}
        raise CheckpointError(
            f"has no {name}; name a BERT cross-encoder's original files, or a GGUF"
        )
    with _reading(name):
        return json.loads(path.read_bytes())


def _check_cross_encoder(config: Mapping[str, Any]) -> None:
    if (kind := config.get("model_type")) != "bert":
        raise CheckpointError(
            f"has the architecture {kind!r}, and only a BERT cross-encoder is converted; "
            "choose one whose config.json has the model_type 'bert', or give a GGUF"
        )
    if (classes := config.get("architectures")) not in (None, ["BertForSequenceClassification"]):
        raise CheckpointError(
            f"is a {', '.join(classes)}, which gives no score to a pair of texts; "
            "choose a cross-encoder, which is a BertForSequenceClassification"
        )
    # Transformers leaves its default of two labels out of the file.
    if (labels := len(config.get("id2label") or ()) or config.get("num_labels", 2)) != 1:
        raise CheckpointError(
            f"has {labels} labels, and a ranker gives one score; choose a model with one label"
        )
    for key, wanted in _ARITHMETIC.items():
        if (value := config.get(key, wanted)) != wanted:
            raise CheckpointError(f"has the {key} {value!r}, and only {wanted!r} is supported")
    if (heads := config["num_attention_heads"]) < 1 or config["hidden_size"] % heads:
        raise CheckpointError(f"has {heads} attention heads, which do not divide its hidden_size")
    if config["type_vocab_size"] < 2:
        raise CheckpointError("has one segment type, and a query and a candidate need one each")


def _describe(config: Mapping[str, Any], pooling: int) -> dict[str, Any]:
    return {
        **{f"bert.{key}": int(config[name]) for key, name in _SIZES.items()},
        "bert.attention.layer_norm_epsilon": float(config.get("layer_norm_eps", 1e-12)),
        "bert.attention.causal": False,
        "bert.pooling_type": pooling,
        "tokenizer.ggml.token_type_count": int(config["type_vocab_size"]),
    }


def _pair_vocabulary(fetch: Fetch, size: int) -> dict[str, Any]:
    """As in Transformers, tokenizer_config.json overrides tokenizer.json."""
    settings = _read_json(fetch, "tokenizer_config.json", optional=True)
    tokenizer = _read_json(fetch, "tokenizer.json", optional=True) or _from_vocab_txt(fetch)
    model, normalizer = tokenizer["model"], tokenizer["normalizer"] or {}
    splitter = tokenizer["pre_tokenizer"] or {}
    lowercase = bool(settings.get("do_lower_case", normalizer.get("lowercase", True)))
    strip_accents = settings.get("strip_accents", normalizer.get("strip_accents"))
    name = settings.get("tokenizer_class") or _WORDPIECE_CLASSES[0]
    if not (
        name.removesuffix("Fast") in _WORDPIECE_CLASSES
        and model.get("continuing_subword_prefix") == "##"
        and (normalizer.get("type"), splitter.get("type")) == ("BertNormalizer", "BertPreTokenizer")
        and settings.get("tokenize_chinese_chars", normalizer.get("handle_chinese_chars", True))
    ):
        raise CheckpointError(
            f"has a tokenizer ({name}) that splits text in another way than BERT's WordPiece, "
            "which is the only one supported"
        )
    if added := [token["content"] for token in tokenizer["added_tokens"] if not token["special"]]:
        raise CheckpointError(
            f"has words added to its tokenizer, such as {added[0]!r}, which is not supported"
        )
    special = {*_WORDPIECE_MARKERS, "[MASK]", *(t["content"] for t in tokenizer["added_tokens"])}
    return _wordpiece(model["vocab"], special, size) | {
        # The query's closing [SEP] is the only one between the two texts.
        "tokenizer.ggml.add_sep_token": False,
        "tokenizer.ggml.normalizer.lowercase": lowercase,
        "tokenizer.ggml.normalizer.strip_accents": (
            lowercase if strip_accents is None else bool(strip_accents)
        ),
    }


def _from_vocab_txt(fetch: Fetch) -> dict[str, Any]:
    """An older checkpoint's tokenizer, in the form of tokenizer.json."""
    if (path := fetch("vocab.txt")) is None:
        raise CheckpointError("has neither tokenizer.json nor vocab.txt; save its tokenizer too")
    # Not splitlines(), since some vocabularies hold Unicode's other line breaks.
    pieces = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    ids = {piece: index for index, piece in enumerate(pieces)}
    added = _read_json(fetch, "added_tokens.json", optional=True)
    return {
        "model": {"vocab": ids, "continuing_subword_prefix": "##"},
        "normalizer": {"type": "BertNormalizer"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "added_tokens": [{"content": word, "special": False} for word in added if word not in ids],
    }


def _wordpiece(ids: Mapping[str, int], special: set[str], size: int) -> dict[str, Any]:
    # llama.cpp marks the start of a word, where WordPiece marks its continuation.
    tokens = {
        index: piece if piece in special else piece[2:] if piece[:2] == "##" else f"\u2581{piece}"
        for piece, index in ids.items()
    }
    markers = [ids[marker] for marker in _WORDPIECE_MARKERS]
    return {"tokenizer.ggml.model": "bert"} | _token_list(tokens, special, markers, size)


def _unigram(tokenizer: Mapping[str, Any], special: set[str], size: int) -> dict[str, Any]:
    pieces, scores = zip(*tokenizer["model"]["vocab"], strict=True)
    markers = [pieces.index(marker) for marker in ("<s>", "</s>", "<unk>", "<pad>")]
    charsmap = base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"])
    return {
        "tokenizer.ggml.model": "t5",
        "tokenizer.ggml.scores": [*map(float, scores), *[-1e4] * (size - len(scores))],
        "tokenizer.ggml.add_space_prefix": True,
        "tokenizer.ggml.remove_extra_whitespaces": True,
        "tokenizer.ggml.precompiled_charsmap": charsmap,
    } | _token_list(dict(enumerate(pieces)), special, markers, size)


def _token_list(
    tokens: Mapping[int, str], special: set[str], markers: Sequence[int], size: int
) -> dict[str, Any]:
    if max(tokens) >= size:
        raise CheckpointError(
            f"has {max(tokens) + 1} tokens and weights for {size}; its tokenizer is another model's"
        )
    first, last, unknown, padding = markers
    kinds = {index: _CONTROL if token in special else _NORMAL for index, token in tokens.items()}
    kinds[unknown] = _UNKNOWN
    values = {
        "tokens": [tokens.get(index, f"[PAD{index}]") for index in range(size)],
        "token_type": [kinds.get(index, _UNUSED) for index in range(size)],
        "bos_token_id": first,
        "eos_token_id": last,
        "seperator_token_id": last,  # llama.cpp's spelling
        "unknown_token_id": unknown,
        "padding_token_id": padding,
        "add_bos_token": True,
        "add_eos_token": True,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in values.items()}


def _layout(metadata: Mapping[str, Any]) -> dict[str, tuple[str, list[int]]]:
    """Each tensor's name in llama.cpp and its shape, by its name in the checkpoint."""
    width, inner = metadata["bert.embedding_length"], metadata["bert.feed_forward_length"]
    tables = {
        "word": ("token_embd", len(metadata["tokenizer.ggml.tokens"])),
        "position": ("position_embd", metadata["bert.context_length"]),
        "token_type": ("token_types", metadata["tokenizer.ggml.token_type_count"]),
    }
    block = {
        "attention.self.query": ("attn_q", [width, width]),
        "attention.self.key": ("attn_k", [width, width]),
        "attention.self.value": ("attn_v", [width, width]),
        "attention.output.dense": ("attn_output", [width, width]),
        "attention.output.LayerNorm": ("attn_output_norm", [width]),
        "intermediate.dense": ("ffn_up", [inner, width]),
        "output.dense": ("ffn_down", [width, inner]),
        "output.LayerNorm": ("layer_output_norm", [width]),
    }
    layers = {"embeddings.LayerNorm": ("token_embd_norm", [width])} | {
        f"encoder.layer.{number}.{theirs}": (f"blk.{number}.{ours}", shape)
        for number in range(metadata["bert.block_count"])
        for theirs, (ours, shape) in block.items()
    }
    if metadata["bert.pooling_type"] == _RANK:
        layers |= {
            "pooler.dense": ("cls", [width, width]),
            "classifier": ("cls.output", [1, width]),
        }
    layout = {
        f"embeddings.{theirs}_embeddings.weight": (f"{ours}.weight", [rows, width])
        for theirs, (ours, rows) in tables.items()
    }
    for theirs, (ours, shape) in layers.items():
        layout[f"{theirs}.weight"] = (f"{ours}.weight", shape)
        layout[f"{theirs}.bias"] = (f"{ours}.bias", shape[:1])
    return layout


def _convert(
    fetch: Fetch, metadata: Mapping[str, Any], halve: Callable[[bytes], bytes] | None
) -> Gguf:
    if (weights := fetch(WEIGHTS)) is None:
        raise CheckpointError(
            f"has no {WEIGHTS}, and pickled or split weights are not read; load the model with "
            "Transformers, and save it to a folder with save_pretrained"
        )
    with _reading(WEIGHTS):
        tensors = _find_tensors(weights, _layout(metadata), halves=halve is not None)
    with weights.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == _MEASURED_IN_INT8:
            metadata = {**metadata, "decisions.arithmetic": "int8"}
    file_type = int(any(tensor.is_half for tensor in tensors))
    metadata = {"general.architecture": "bert", "general.file_type": file_type, **metadata}
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(metadata))]
    parts += (_text(key) + _value(value) for key, value in metadata.items())
    offset = 0
    for tensor in tensors:
        rank = len(tensor.shape)
        place = struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], tensor.is_half, offset)
        parts.append(_text(tensor.name) + place)
        offset += _aligned(tensor.size_bytes)
    return Gguf(_padded(b"".join(parts)), weights, tensors, halve)


def _find_tensors(
    weights: Path, layout: Mapping[str, tuple[str, list[int]]], *, halves: bool
) -> list[_Tensor]:
    size = weights.stat().st_size
    with weights.open("rb") as file:
        if (start := file.read(8)) == b"version ":
            raise CheckpointError(f"has a Git LFS pointer for {WEIGHTS}; run `git lfs pull`")
        if (data_start := 8 + int.from_bytes(start, "little")) > size:
            raise ValueError("it is cut short, or in another format")
        entries = json.loads(file.read(data_start - 8))
    missing, tensors = dict(layout), []
    for stored, entry in entries.items():
        # The first checkpoints had other names for a LayerNorm's weights.
        theirs = stored.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        if theirs not in missing:
            continue
        (name, shape), dtype = missing.pop(theirs), entry["dtype"]
        if dtype not in _WIDTHS:
            raise CheckpointError(f"has {stored} in {dtype}; save it in {' or '.join(_WIDTHS)}")
        if entry["shape"] != shape:
            raise CheckpointError(
                f"has {stored} of the shape {entry['shape']}, where config.json gives {shape}"
            )
        first, end = (data_start + offset for offset in entry["data_offsets"])
        if end > size or end - first != math.prod(shape) * _WIDTHS[dtype]:
            raise ValueError(f"it is cut short at {stored}")
        is_half = (halves or dtype == "F16") and len(shape) == 2 and name not in _ADDED
        tensors.append(_Tensor(name, shape, dtype, first, is_half))
    if missing:
        raise CheckpointError(f"lacks {next(iter(missing))} in {WEIGHTS}; save the whole model")
    return tensors


def _as_f32(data: bytes, dtype: str) -> bytes:
    if dtype == "F16":
        count = len(data) // 2
        return struct.pack(f"<{count}f", *struct.unpack(f"<{count}e", data))
    if dtype == "BF16":  # the upper half of an F32
        wide = bytearray(2 * len(data))
        wide[2::4], wide[3::4] = data[0::2], data[1::2]
        return bytes(wide)
    return data


def _value(value: Any) -> bytes:
    """GGUF's number for the value's type, and then the value."""
    if isinstance(value, str):
        return struct.pack("<I", 8) + _text(value)
    if isinstance(value, bytes):
        return struct.pack("<IIQ", 9, 0, len(value)) + value
    if not isinstance(value, list):
        kind, code = {int: (4, "I"), float: (6, "f"), bool: (7, "?")}[type(value)]
        return struct.pack(f"<I{code}", kind, value)
    if isinstance(value[0], str):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(_text, value))
    kind, code = (6, "f") if isinstance(value[0], float) else (5, "i")
    return struct.pack(f"<IIQ{len(value)}{code}", 9, kind, len(value), *value)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(encoded := text.encode())) + encoded


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _padded(data: bytes) -> bytes:
    return data.ljust(_aligned(len(data)), b"\0")
