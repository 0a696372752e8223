"""Tokenizes with the GGUF's own vocabulary, keeping users' text as text."""

import itertools
import re
from collections.abc import Mapping, Sequence

from decision_runtime.engine.client import EngineClient
from decision_runtime.job import Tokens

# The engine passes numbers through untouched, so one call can tokenize many texts.
_SEPARATOR = -1


class Tokenizer:
    def __init__(self, engine: EngineClient, special_tokens: Mapping[int, str]) -> None:
        self._engine = engine
        self.special_tokens = special_tokens
        # Some vocabularies list runs of white space as special, but those are plain text.
        self.markers = {
            token: text
            for token, text in special_tokens.items()
            if len(text) > 1 and text.replace("\u2581", " ").strip()
        }

    async def trusted(self, texts: Sequence[str], *, add_special: bool = False) -> list[Tokens]:
        """Trusted texts, in which control tokens count as such."""
        content = [piece for text in texts for piece in (text, _SEPARATOR)]
        body = {"content": content, "add_special": add_special}
        return _split((await self._engine.call("/tokenize", body))["tokens"])

    async def untrusted(self, texts: Sequence[str]) -> list[Tokens]:
        """Untrusted texts, in which nothing becomes a special token."""
        markers: set[str] = set()
        while True:
            content = [
                piece for text in texts for piece in (*_break_markers(text, markers), _SEPARATOR)
            ]
            body = {"content": content, "parse_special": False}
            tokens = (await self._engine.call("/tokenize", body))["tokens"]
            # User-defined tokens such as <think> match in spite of parse_special.
            found = {self.markers[token] for token in self.markers.keys() & set(tokens)}
            if found <= markers:
                return _split(tokens)
            markers |= found


def _break_markers(text: str, markers: set[str]) -> list[str]:
    cuts = {0, len(text)}
    for marker in markers:
        # Tokenizers break between letters and closing punctuation anyway.
        closing = re.search(r"(?<=[^\W_])[\W_]+$", marker)
        offset = closing.start() if closing else len(marker) // 2
        cuts.update(at.start() + offset for at in re.finditer(f"(?={re.escape(marker)})", text))
    ordered = sorted(cuts)
    return [text[start:end] for start, end in itertools.pairwise(ordered)]


def _split(tokens: list[int]) -> list[Tokens]:
    texts, start = [], 0
    while start < len(tokens):
        end = tokens.index(_SEPARATOR, start)
        texts.append(tuple(tokens[start:end]))
        start = end + 1
    return texts


def common_length(first: Tokens, second: Tokens) -> int:
    """How many tokens both start with."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low
