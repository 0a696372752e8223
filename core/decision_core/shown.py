"""What each kind of model is shown of a question, which `question_hash` is made of.

A change here changes probabilities and voids calibrations, so see `Layout.prompt_version`.
"""

import re
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from decision_core.questions import Question, as_text

#: The native models whose prompt gives each option a line that starts with a letter.
LETTERED = ("openjev", "lev")
INDENT = "   "
_OTHER_BREAKS = "\r\v\f\x1c-\x1e\x85\u2028\u2029"
_INVISIBLE = "[\u200b-\u200f\u2060\ufeff]{0,8}"


def instruct_identity(question: Question) -> list[Any]:
    text, count = as_text(question.instructions), len(question.options)
    return [
        question.kind == "score",
        shown_question(text, count),
        *(shown_option(o.text, count) for o in question.options),
    ]


def native_identity(shown: Question) -> list[Any]:
    return [shown.kind, shown.instructions, [[o.key, o.description] for o in shown.options]]


def trained_identity(match: tuple[int, list[int]] | None) -> list[Any]:
    # With the order, since a calibration file names options by their position.
    return ["trained", match]


def shown_question(text: str, options: int) -> str:
    return indent_labels(text, label_pattern(options))


def shown_option(text: str, options: int) -> str:
    """An option's text, before `user_turn` indents the lines that follow a line feed."""
    return indent_labels(text, label_pattern(options), _OTHER_BREAKS)


def label_pattern(options: int) -> str:
    """Matches the label of any option, or of the one after the last. "U.S." is no label."""
    short = options < len(ascii_uppercase)
    letters = f"[A-{ascii_uppercase[options]}]" if short else "[A-Z][A-Za-z]?"
    return rf"{letters}\.(?![A-Za-z]\.)"


def indent_labels(text: str, label: str, breaks: str = "\n" + _OTHER_BREAKS) -> str:
    """Indents each line that starts like a label, so that it cannot pass for an option."""
    if text.isprintable():
        return text
    return re.sub(f"(?<=[{breaks}])(?={_INVISIBLE}(?:{label}))", INDENT, text)


def with_labels_indented(question: Question) -> Question:
    """lev starts an option's line with "A.", and OpenJev with "[A]"."""
    label = rf"{label_pattern(len(question.options))}|\[[A-Za-z]\]"

    def shown(value: Any) -> Any:
        return indent_labels(value, label) if isinstance(value, str) else value

    options = [
        replace(option, key=shown(option.key), description=shown(option.description))
        for option in question.options
    ]
    return replace(question, instructions=shown(question.instructions), options=options)
