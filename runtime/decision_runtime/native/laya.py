"""Laya and Julia: the engine cuts long questions and options without a word. We refuse them."""

from collections.abc import Mapping, Sequence
from typing import Any

from decision_core.model_file import ModelFile
from decision_core.questions import as_text
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.errors import TooLong

# From fill_task_laya in llama.cpp's server-decision.cpp. Each option also has a marker token.
_OPTION_TOKENS = 48
_KEPT_FOR_QUESTION = 16
_MIN_OPTION_TOKENS, _MIN_QUESTION_TOKENS = 4, 8
# What Laya's template shows for a noul's options when the request describes neither.
_NOUL_DEFAULTS = {"true": "yes, the statement holds", "false": "no, the statement does not hold"}


class HeadBudget:
    def __init__(self, model: ModelFile, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._budget: int = model.get("decision.max_head_tokens")
        # Laya's template shows each option's name and description, Julia's one or the other.
        self._named = "level " in model.metadata["tokenizer.chat_template.systemone"]

    async def require_fit(self, field: str, question: Mapping[str, Any]) -> None:
        """`question` is as the engine will get it."""
        head = f"{question['type']} question: {as_text(question['instructions'])}"
        asked, *options = await self._tokenizer.trusted([head, *self._options(question)])
        sizes = [1 + len(option) for option in options]
        each = _OPTION_TOKENS + 1
        if sum(min(size, each) for size in sizes) + _KEPT_FOR_QUESTION > self._budget:
            share = max(0, self._budget - _KEPT_FOR_QUESTION) // len(sizes)
            each = min(each, max(_MIN_OPTION_TOKENS, share))
        if max(sizes) > each:
            raise TooLong(
                f"{field}: option {sizes.index(max(sizes)) + 1} has {max(sizes) - 1} tokens, and "
                f"with these {len(sizes)} options this model reads {each - 1} of each; "
                "shorten it, or offer fewer"
            )
        room = max(_MIN_QUESTION_TOKENS, self._budget - sum(sizes))
        if len(asked) > room:
            raise TooLong(
                f"{field}: the question has {len(asked)} tokens, and beside these options this "
                f"model reads {room}; shorten it or them"
            )

    def _options(self, question: Mapping[str, Any]) -> Sequence[str]:
        kind, criteria = question["type"], question["criteria"]
        if kind == "score":
            criteria = {str(level): text for level, text in enumerate(criteria)}
        texts = []
        for key, description in criteria.items():
            text = as_text(description) if description else ""
            if not self._named:
                texts.append(f" {text or key}")
            elif kind == "score":
                texts.append(f" level {key}: {as_text(description)}")
            elif kind == "noul":
                texts.append(f" {key}: {text or _NOUL_DEFAULTS[key]}")
            else:
                texts.append(f" {key}: {text}" if text else f" {key}")
        return texts
