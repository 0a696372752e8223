"""Turns texts and labels into the very requests that `DecisionClient.decide` sends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from decision_cli.errors import BadInputError
from decision_cli.evaluation.cases import YES_NO, Case, Label
from decision_cli.evaluation.inputs.labels import labels_found, listed, option_for
from decision_client.questions import ONLY_QUESTION, Choice, Score, YesNo
from decision_core.limits import MAX_OPTIONS

Entry = tuple[str, int, str, str]
"""A file, a row's number, its text and its label."""


@dataclass(frozen=True, kw_only=True)
class TableQuestion:
    text: str
    options: Sequence[str] = ()
    levels: Sequence[str] = ()
    yes_no: bool = False


def table_cases(entries: Sequence[Entry], asked: TableQuestion) -> Iterator[Case]:
    question, names, keys = _question(asked, [label for *_, label in entries if label])
    sent = question.to_json()
    questions = {ONLY_QUESTION: sent}
    labels: dict[str, list[Label]] = {"": []}
    for number, (file, row, text, label) in enumerate(entries, 1):
        try:
            if not text:
                raise ValueError(f"it has the label {label[:80]!r} but no text")
            if label not in labels:
                key = keys[names.index(option_for(label, names))]
                labels[label] = [
                    Label(key=ONLY_QUESTION, question=sent, options=keys, expected=key)
                ]
        except ValueError as error:
            raise BadInputError(f"{file}, row {row}: {error}") from error
        request = {"state": text, "questions": questions}
        yield Case(id=str(number), file=file, row=row, request=request, labels=labels[label])


def described_options(flags: Sequence[str]) -> dict[str, str | None]:
    """From each --option, which is NAME or NAME=DESCRIPTION."""
    options: dict[str, str | None] = {}
    for flag in flags:
        name, _, description = (part.strip() for part in flag.partition("="))
        if not name or name in options:
            raise BadInputError(f"--option {flag!r} needs a name of its own")
        options[name] = description or None
    return options


def _question(
    asked: TableQuestion, labels: Sequence[str]
) -> tuple[Choice | Score | YesNo, Sequence[str], Sequence[str]]:
    """With what the labels call its options, and what the answers call them."""
    if asked.yes_no:
        return YesNo(asked.text), YES_NO, YES_NO
    if asked.levels:
        keys = [str(level) for level in range(len(asked.levels))]
        return Score(asked.text, asked.levels), asked.levels, keys
    options = described_options(asked.options)
    names = list(options) or labels_found(labels)
    if not 2 <= len(names) <= MAX_OPTIONS:
        raise BadInputError(
            f"a question needs 2 to {MAX_OPTIONS} options, and this has {len(names)} "
            f"({listed(names, 4)}); check --label-column, or name each with --option"
        )
    return Choice(asked.text, options or names), names, names
