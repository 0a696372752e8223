"""Everyday questions, written and labelled by a language model for this project.

One half is mixed into the training, so that the model keeps its other skills. The other half is
never learned from, and shows what was forgotten.
"""

import random
from pathlib import Path

from decision_lab.cases.case import Case, Label

_FILE = Path(__file__).with_name("general.txt")
_KEY = "general"


def general_cases() -> tuple[list[Case], list[Case]]:
    """The training cases and the held-out ones."""
    cases, family = [], ""
    for number, line in enumerate(_FILE.read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith("#"):
            family = line.strip("# ")
        elif line:
            cases.append(_case(number, family, *line.split(" | ")))
    return cases[::2], cases[1::2]


def _case(number: int, family: str, state: str, asked: str, *options: str) -> Case:
    """The right option comes first in the file."""
    if options in (("yes",), ("no",)):
        names, expected = ["true", "false"], str(options[0] == "yes").lower()
        question: dict[str, object] = {"type": "noul", "instructions": asked}
    else:
        names, expected = random.Random(number).sample(options, len(options)), options[0]
        question = {"type": "choice", "instructions": asked, "criteria": dict.fromkeys(names)}
    return Case(
        id=str(number),
        file=_FILE.name,
        row=number,
        request={"state": state, "questions": {_KEY: question}},
        labels=[Label(key=_KEY, question=question, options=names, expected=expected)],
        family=family,
    )
