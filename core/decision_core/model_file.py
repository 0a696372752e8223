"""Reads the header of a GGUF. The `gguf` package needs NumPy, which the constructs lack."""

import hashlib
import math
import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from decision_core.classifier import ENCODER_KEY, Arithmetic, Classifier
from decision_core.errors import StartupError
from decision_core.shown import LETTERED

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY, _UINT64 = 8, 9, 10
_SPECIAL_TOKEN_TYPES = {2, 3, 4}  # unknown, control, user-defined
_RANK_POOLING = 4
_RANKER_HEAD = {"cls.weight", "cls.output.weight"}
_TOKENIZER = "tokenizer.ggml."
#: A ranker that is known to do as well in int8 has this key, with that value.
ARITHMETIC_KEY = "decisions.arithmetic"
_FIRST_PART = re.compile(r"-00001(-of-\d{5}\.gguf)$", re.IGNORECASE)


class Tensor(NamedTuple):
    kind: int
    shape: tuple[int, ...]
    """In NumPy's order."""
    offset: int
    """From the start of the file."""


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    path: Path
    size_bytes: int
    """The total, if the model is split into several files."""
    metadata: Mapping[str, Any]
    """Without the tokenizer's long lists."""
    vocab_size: int
    special_tokens: Mapping[int, str]
    classifier: Classifier | None = None
    """Set for a model that `decisions train` made."""
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    """Only a BERT's, which the runtime may run itself."""

    @property
    def name(self) -> str:
        return model_name(self.path)

    @property
    def full_precision(self) -> bool:
        return self.metadata.get("general.file_type") == 0

    @property
    def decision_type(self) -> str | None:
        """Set for a native decision model."""
        return self.get("decision.type") or None

    @property
    def is_ranker(self) -> bool:
        """Whether it is a cross-encoder, which scores a query and a candidate together."""
        return self.get("pooling_type") == _RANK_POOLING and not self.decision_type

    @property
    def lacks_pooler(self) -> bool:
        """Whether it is a ranker that is not BERT, or whose converter dropped a layer."""
        return self.is_ranker and not self.tensors.keys() >= _RANKER_HEAD

    @property
    def is_encoder(self) -> bool:
        """Whether it is a trained model or a ranker, and so has no prompts."""
        return self.classifier is not None or self.is_ranker

    @property
    def arithmetic(self) -> Arithmetic:
        """What an encoder's products are computed in."""
        if self.classifier:
            return self.classifier.encoder.arithmetic
        return "int8" if self.metadata.get(ARITHMETIC_KEY) == "int8" else "float32"

    @property
    def shares_state(self) -> bool:
        """Whether the engine reads a native model's state once for several questions."""
        return self.decision_type in ("openjev", "lev", "kev")

    @property
    def letters_its_options(self) -> bool:
        """Whether a native model's prompt gives each option a line that starts with a letter."""
        return self.decision_type in LETTERED

    @property
    def answers_jointly(self) -> bool:
        """Whether all of a request's questions go into one prompt."""
        return self.decision_type == "clef"

    def get(self, key: str, default: Any = None) -> Any:
        """A key of the model's own architecture."""
        return self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}", default)

    @cached_property
    def _attention(self) -> tuple[int, int, int]:
        """The layers that attend, their heads, and each head's size."""
        heads = _largest(self.get("attention.head_count", 1)) or 1
        head_size = _largest(self.get("attention.key_length", 0)) or (
            self.get("embedding_length", 0) // heads
        )
        return (
            self.get("block_count", 0) // self.get("full_attention_interval", 1),
            heads,
            head_size,
        )

    @property
    def attention_width(self) -> int:
        """The size of a token's queries, over all layers."""
        return math.prod(self._attention)

    def sequence_bytes(self, tokens: int) -> int:
        """About how much memory the engine needs to remember this many tokens."""
        layers, (attention_layers, heads, head_size) = self.get("block_count", 0), self._attention
        kv_heads = _largest(self.get("attention.head_count_kv", heads))
        per_token = 2 * attention_layers * kv_heads * head_size * (4 if self.full_precision else 2)
        state_size = self.get("ssm.state_size", 0) + 2 * self.get("ssm.conv_kernel", 0)
        recurrent_layers = layers - attention_layers or layers
        return int(
            tokens * per_token + 4 * recurrent_layers * self.get("ssm.inner_size", 0) * state_size
        )


def read_model_file(path: Path) -> ModelFile:
    try:
        with path.open("rb") as file:
            metadata, tensors = _read_header(file, path.stat().st_size)
            classifier = Classifier.from_metadata(metadata)
            if ENCODER_KEY in metadata and not _ends_with(file, str(metadata[ENCODER_KEY])):
                raise StartupError(
                    f"{path} is damaged: its encoder is corrupted or incomplete; copy it again"
                )
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from error
    except (struct.error, KeyError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "its header is cut short or damaged"
        raise StartupError(f"{path} is not a usable GGUF: {cause}") from error
    tokens = metadata.pop("tokenizer.ggml.tokens", [])
    types = metadata.pop("tokenizer.ggml.token_type", [])
    metadata.pop("tokenizer.ggml.scores", None)
    return ModelFile(
        path=path,
        size_bytes=sum(part.stat().st_size for part in shards_of(path)),
        metadata=metadata,
        classifier=classifier,
        tensors=tensors,
        vocab_size=len(tokens),
        special_tokens={
            index: text
            for index, (text, kind) in enumerate(zip(tokens, types, strict=False))
            if kind in _SPECIAL_TOKEN_TYPES
        },
    )


def read_tokenizer(path: Path) -> dict[str, Any]:
    """The tokenizer's keys without their prefix, long lists included."""
    with path.open("rb") as file:
        metadata, _ = _read_header(file, path.stat().st_size)
    return {k.removeprefix(_TOKENIZER): v for k, v in metadata.items() if k.startswith(_TOKENIZER)}


def seal_of_rest(file: BinaryIO) -> str:
    """The length and SHA-256 of all that is still to be read."""
    start, digest = file.tell(), hashlib.sha256()
    while block := file.read(1 << 20):
        digest.update(block)
    return f"{file.tell() - start} {digest.hexdigest()}"


def _ends_with(file: BinaryIO, seal: str) -> bool:
    length = seal.partition(" ")[0]
    if not length.isdecimal():
        return False
    file.seek(max(0, file.seek(0, os.SEEK_END) - int(length)))
    return seal_of_rest(file) == seal


def model_name(path: Path) -> str:
    return _FIRST_PART.sub(".gguf", path.name).rsplit(".", 1)[0]


def shards_of(path: Path) -> list[Path]:
    if not (split := _FIRST_PART.search(path.name)):
        return [path]
    stem, count = path.name[: split.start()], int(split[1][4:9])
    parts = [path.with_name(f"{stem}-{number:05}{split[1]}") for number in range(1, count + 1)]
    if missing := [part.name for part in parts if not part.is_file()]:
        raise StartupError(f"{path} is the first of {count} parts, and {missing[0]} is missing")
    return parts


def _read_header(file: BinaryIO, file_size: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    def take(size: int) -> bytes:
        if size > file_size or len(data := file.read(size)) < size:
            raise struct.error
        return data

    def text() -> str:
        return take(int.from_bytes(take(8), "little")).decode(errors="replace")

    def numbers(kind: int, count: int) -> tuple[Any, ...]:
        code = _SCALARS[kind]
        return struct.unpack(f"<{count}{code}", take(count * struct.calcsize(f"<{code}")))

    def value(kind: int, keep: bool) -> Any:
        if kind == _STRING:
            return text()
        if kind != _ARRAY:
            return numbers(kind, 1)[0]
        item_kind, count = struct.unpack("<IQ", take(12))
        if item_kind in _SCALARS:
            return numbers(item_kind, count)
        items = (value(item_kind, keep) for _ in range(count))
        return [item for item in items if keep]

    start = file.read(24)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; download the file that it points to")
    if not start.startswith(b"GGUF"):
        raise ValueError("it does not start with the letters GGUF")
    version, tensor_count, entries = struct.unpack("<IQQ", start[4:])
    if version not in (2, 3):
        raise ValueError(f"its format version is {version}, not 2 or 3")
    metadata = {}
    for _ in range(entries):
        key = text()
        metadata[key] = value(int.from_bytes(take(4), "little"), not key.endswith(".merges"))
    tensors = {}
    for _ in range(tensor_count if metadata.get("general.architecture") == "bert" else 0):
        name, shape = text(), numbers(_UINT64, int.from_bytes(take(4), "little"))
        kind, offset = struct.unpack("<IQ", take(12))
        tensors[name] = Tensor(kind, shape[::-1], offset)
    data = file.tell() + -file.tell() % (metadata.get("general.alignment") or 32)
    return metadata, {name: t._replace(offset=data + t.offset) for name, t in tensors.items()}


def _largest(value: int | tuple[int, ...]) -> int:
    return max(value) if isinstance(value, tuple) else value
