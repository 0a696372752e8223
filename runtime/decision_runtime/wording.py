"""The wording of a decision. Changing it changes probabilities, so see `Layout.prompt_version`."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from decision_core.names import Layout

_INDENT = "   "
_OTHER_BREAKS = "\r\v\f\x1c-\x1e\x85\u2028\u2029"
_INVISIBLE = "[\u200b-\u200f\u2060\ufeff]{0,8}"


def shown_question(text: str, options: int) -> str:
    return indent_labels(text, label_pattern(options))


def shown_option(text: str, options: int) -> str:
    """An option's text, before `user_turn` indents the lines that follow a line feed."""
    return indent_labels(text, label_pattern(options), _OTHER_BREAKS)


def user_turn(
    state: str, question: str, menu: Sequence[tuple[str, str]], layout: Layout
) -> tuple[str, str, str]:
    """The user's turn in three parts: what other decisions may share, a heading, and the rest."""
    lines = "".join(
        f"{label}. " + shown_option(text, len(menu)).replace("\n", "\n" + _INDENT) + "\n"
        for label, text in menu
    )
    situation, asked = f" {state}\n\n", f" {shown_question(question, len(menu))}\n{lines}\n"
    request = "Answer with the letter."
    if layout is Layout.QUESTION_FIRST:
        return "Question:" + asked, "Situation:", situation + request
    return "Situation:" + situation, "Question:", asked + request


def label_pattern(options: int) -> str:
    """Matches the label of any option, or of the one after the last. "U.S." is no label."""
    short = options < len(ascii_uppercase)
    letters = f"[A-{ascii_uppercase[options]}]" if short else "[A-Z][A-Za-z]?"
    return rf"{letters}\.(?![A-Za-z]\.)"


def indent_labels(text: str, label: str, breaks: str = "\n" + _OTHER_BREAKS) -> str:
    """Indents each line that starts like a label, so that it cannot pass for an option."""
    if text.isprintable():
        return text
    return re.sub(f"(?<=[{breaks}])(?={_INVISIBLE}(?:{label}))", _INDENT, text)
