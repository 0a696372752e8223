"""The wording of a decision. Changing it changes probabilities, so see `Layout.prompt_version`."""

from collections.abc import Sequence

from decision_core.names import Layout
from decision_core.shown import INDENT, shown_option, shown_question


def user_turn(
    state: str, question: str, menu: Sequence[tuple[str, str]], layout: Layout
) -> tuple[str, str, str]:
    """The user's turn in three parts: what other decisions may share, a heading, and the rest."""
    lines = "".join(
        f"{label}. " + shown_option(text, len(menu)).replace("\n", "\n" + INDENT) + "\n"
        for label, text in menu
    )
    situation, asked = f" {state}\n\n", f" {shown_question(question, len(menu))}\n{lines}\n"
    request = "Answer with the letter."
    if layout is Layout.QUESTION_FIRST:
        return "Question:" + asked, "Situation:", situation + request
    return "Situation:" + situation, "Question:", asked + request
