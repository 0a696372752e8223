"""Keeps users' text from becoming control tokens in a prompt that the engine builds."""

import re
from collections.abc import Iterable
from typing import Any

_ZERO_WIDTH_SPACE = "\u200b"


class Quoter:
    """The engine tokenizes such a prompt whole, so a marker is broken by an invisible character."""

    def __init__(self, markers: Iterable[str]) -> None:
        spellings = "|".join(map(re.escape, markers)) or "(?!)"
        self._first_character = re.compile(f"(?={spellings}).", re.DOTALL)

    def text(self, text: str) -> str:
        return self._first_character.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
