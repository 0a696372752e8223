"""The tokens of the model's chat template, with a hole for the user's turn."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase

from decision_core.errors import StartupError
from decision_core.limits import MAX_OPTIONS
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.instruct.template import SYSTEM, USER, Rendering
from decision_runtime.job import Tokens
from decision_runtime.logs import log

_LABELS = [
    *ascii_uppercase,
    *(first + second for first in ascii_uppercase for second in ascii_uppercase),
    *(first + second for first in ascii_uppercase for second in ascii_lowercase),
]


@dataclass(frozen=True, kw_only=True)
class Frame:
    """A prompt is `head`, then the tokens of `lead + turn + trail`, then `tail`.

    `head` ends and `tail` starts with a special token, where tokenizers always break, so this
    gives the same tokens as the whole text would.
    """

    before: str
    after: str
    head: Tokens
    lead: str
    trail: str
    tail: Tokens
    labels: Mapping[str, int]
    adjusted: bool
    """See `Rendering.adjusted`."""


async def make_frame(rendering: Rendering, tokenizer: Tokenizer, instruction: str) -> Frame:
    start, ending = rendering.text.split(USER)
    ending, labels = await _find_labels(tokenizer, ending)
    rendered = start + USER + ending
    [whole] = await tokenizer.trusted([rendered])
    [with_special] = await tokenizer.trusted([rendered], add_special=True)
    opening = with_special[:1] if with_special[: len(whole)] != whole else ()
    markers = {
        text: token for token in whole if (text := tokenizer.special_tokens.get(token, "")).strip()
    }
    longest_first = sorted(map(re.escape, markers), key=len, reverse=True)
    parts = re.split(f"({'|'.join(longest_first)})", rendered) if markers else [rendered]

    async def encode(chosen: list[str], system: str) -> Tokens:
        texts = await tokenizer.untrusted([part.replace(SYSTEM, system) for part in chosen])
        pieces = zip(chosen, texts, strict=True)
        return tuple(
            t for part, text in pieces for t in ([markers[part]] if part in markers else text)
        )

    if await encode(parts, SYSTEM) != whole:
        # Some vocabularies, such as Phi-3's, swallow the white space after a special token.
        stripped = [parts[0], *(part.lstrip() for part in parts[1:])]
        if await encode(stripped, SYSTEM) == whole:
            parts = stripped
        else:
            log("template_tokens_differ", level="warning")

    hole = next(index for index, part in enumerate(parts) if USER in part)
    before, after = (text.replace(SYSTEM, instruction) for text in rendered.split(USER))
    lead, trail = (text.replace(SYSTEM, instruction) for text in parts[hole].split(USER))
    return Frame(
        before=before,
        after=after,
        head=opening + await encode(parts[:hole], instruction),
        lead=lead,
        trail=trail,
        tail=await encode(parts[hole + 1 :], instruction),
        labels=labels,
        adjusted=rendering.adjusted or rendered != rendering.text,
    )


async def _find_labels(tokenizer: Tokenizer, ending: str) -> tuple[str, dict[str, int]]:
    """A to Z, then pairs of letters: those that are one token when they follow the prompt.

    Most vocabularies join a space to the letter after it. The prompt then stops short of the
    space, so its ending is returned as well.
    """
    bare = ending.removesuffix(" ")
    # Without the space, for the vocabularies that put one after a special token by themselves.
    for end, space in dict.fromkeys([(ending, ""), (bare, ending[len(bare) :]), (bare, "")]):
        start, first = await tokenizer.trusted([end, f"{end}{space}A"])
        if first[:-1] == start:
            lead = end + space
            break
    else:  # the letter would join the prompt's last token, so it is taken by itself
        end, lead, start = ending, "", ()
    labels: dict[int, str] = {}
    continued = await tokenizer.trusted([lead + label for label in _LABELS])
    for label, tokens in zip(_LABELS, continued, strict=True):
        if tokens and tokens[:-1] == start and len(labels) < MAX_OPTIONS:
            labels.setdefault(tokens[-1], label)
    if len(labels) < 2:
        raise StartupError("this model's vocabulary has no single tokens for option letters")
    return end, {label: token for token, label in labels.items()}
