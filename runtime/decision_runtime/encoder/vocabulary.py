"""Makes the encoder's own Hugging Face tokenizer again, from the vocabulary in its GGUF."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import tokenizers

from decision_core.model_file import ModelFile, read_tokenizer

_WORD_START = "\u2581"
_NORMAL_TYPE = 1


class Vocabulary:
    def __init__(self, file: ModelFile) -> None:
        stored = read_tokenizer(file.path)
        is_word_piece = stored["model"] == "bert"
        last = stored["seperator_token_id" if is_word_piece else "eos_token_id"]
        self.ends = (stored["bos_token_id"], last)
        described = _word_piece(stored) if is_word_piece else _unigram(stored)
        self._tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(described))
        # transformers holds its users to `tokenizers` 0.x, which has no such step.
        if hasattr(self._tokenizer, "compile"):
            self._tokenizer = self._tokenizer.compile()

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)


def _pieces(stored: Mapping[str, Any]) -> list[str | None]:
    """None for a control token, which no text may become."""
    kinds = stored.get("token_type") or [_NORMAL_TYPE] * len(stored["tokens"])
    pairs = zip(stored["tokens"], kinds, strict=True)
    return [text if kind == _NORMAL_TYPE else None for text, kind in pairs]


def _unmatchable(token: int) -> str:
    # Texts are split at spaces before pieces are looked up.
    return f"control {token}"


def _word_piece(stored: Mapping[str, Any]) -> dict[str, Any]:
    def spelling(token: int, piece: str | None) -> str:
        if piece is None:
            return _unmatchable(token)
        # llama.cpp marks the start of a word, where WordPiece marks its continuation.
        return piece[1:] if piece.startswith(_WORD_START) else f"##{piece}"

    names = [spelling(*pair) for pair in enumerate(_pieces(stored))]
    lowercase = stored.get("normalizer.lowercase", True)
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "lowercase": lowercase,
            "strip_accents": stored.get("normalizer.strip_accents", lowercase),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": {name: token for token, name in enumerate(names)},
            "unk_token": names[stored["unknown_token_id"]],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


def _unigram(stored: Mapping[str, Any]) -> dict[str, Any]:
    # llama.cpp's converter stores these bytes as signed or as unsigned numbers.
    characters = base64.b64encode(bytes(each & 255 for each in stored["precompiled_charsmap"]))
    scored = enumerate(zip(_pieces(stored), stored["scores"], strict=True))
    metaspace = {"type": "Metaspace", "replacement": _WORD_START, "prepend_scheme": "always"}
    return {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": characters.decode()},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace],
        },
        "model": {
            "type": "Unigram",
            "unk_id": stored["unknown_token_id"],
            # The lowest score sets that of an unknown character, so padding must not have it.
            "vocab": [
                (piece, score) if piece else (_unmatchable(token), 0.0)
                for token, (piece, score) in scored
            ],
        },
    }
