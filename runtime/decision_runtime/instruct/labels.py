"""The letters that name the options, and the token with which the model would say each."""

from string import ascii_lowercase, ascii_uppercase

from decision_core.errors import StartupError
from decision_core.limits import MAX_OPTIONS
from decision_runtime.engine.tokenizer import Tokenizer

_CANDIDATES = [
    *ascii_uppercase,
    *(first + second for first in ascii_uppercase for second in ascii_uppercase),
    *(first + second for first in ascii_uppercase for second in ascii_lowercase),
]


async def find_labels(tokenizer: Tokenizer, ending: str) -> tuple[str, dict[str, int]]:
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
    continued = await tokenizer.trusted([lead + label for label in _CANDIDATES])
    for label, tokens in zip(_CANDIDATES, continued, strict=True):
        if tokens and tokens[:-1] == start and len(labels) < MAX_OPTIONS:
            labels.setdefault(tokens[-1], label)
    if len(labels) < 2:
        raise StartupError("this model's vocabulary has no single tokens for option letters")
    return end, {label: token for token, label in labels.items()}
