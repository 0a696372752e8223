"""Turns questions into the tokens that are scored."""

import itertools
from collections.abc import Sequence

from decision_core.names import Layout
from decision_runtime.engine.tokenizer import Tokenizer, common_length
from decision_runtime.instruct.frame import Frame
from decision_runtime.job import Prompt, Tokens
from decision_runtime.wording import user_turn

_REMEMBERED_TEXTS, _LONGEST_REMEMBERED = 32, 16_384


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, frame: Frame) -> None:
        self._tokenizer = tokenizer
        self._frame = frame
        self._recent: dict[str, Tokens] = {}

    async def build(
        self, state: str, menus: Sequence[tuple[str, Sequence[str]]], layout: Layout
    ) -> list[Prompt]:
        """A prompt for each question and its options' texts."""
        frame, answer_tokens = self._frame, tuple(self._frame.labels.values())
        turns = [
            user_turn(state, question, list(zip(frame.labels, options, strict=False)), layout)
            for question, options in menus
        ]
        # The two halves meet at a space, where tokenizers break, so each is tokenized only once.
        # Both include the heading: alone, the second would be tokenized as the start of a text.
        halves = [
            (frame.lead + shared + heading, heading, heading + rest + frame.trail)
            for shared, heading, rest in turns
        ]
        texts = list(dict.fromkeys(itertools.chain.from_iterable(halves)))
        tokens = {text: self._recent[text] for text in texts if text in self._recent}
        if new := [text for text in texts if text not in tokens]:
            tokens |= dict(zip(new, await self._tokenizer.untrusted(new), strict=True))
        self._remember(tokens)
        prompts = []
        for (_, options), turn, (first, heading, second) in zip(menus, turns, halves, strict=True):
            prefix = frame.head + tokens[first]
            rest = tokens[second][common_length(tokens[heading], tokens[second]) :]
            prompts.append(
                Prompt(
                    text=frame.before + "".join(turn) + frame.after,
                    tokens=prefix + rest + frame.tail,
                    prefix=prefix,
                    answer_tokens=answer_tokens[: len(options)],
                )
            )
        return prompts

    def _remember(self, tokens: dict[str, Tokens]) -> None:
        """Caches the latest texts' tokens, since a question or a shared state soon comes again."""
        for text, each in tokens.items():
            self._recent.pop(text, None)
            if len(text) <= _LONGEST_REMEMBERED:
                self._recent[text] = each
        for text in list(self._recent)[:-_REMEMBERED_TEXTS]:
            del self._recent[text]
