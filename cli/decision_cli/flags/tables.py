"""The flags for tables and questions, so that every command builds the same request for a row.

questions, columns = questions_from(arguments), state_columns(arguments)
with open_table(file, columns.wanted, encoding=arguments.encoding, sheet=arguments.sheet) as t:
    reader = StateReader(t, columns, without=questions)
    states = (reader.state(row) for row in t.rows() if t.is_data(row))
"""

import argparse
from collections.abc import Sequence
from typing import Any

from decision_client import ConfigurationError, load_questions
from decision_client.questions import ONLY_QUESTION, Choice, Question, Score, YesNo
from decision_core.classifier import FIELD_TYPES
from decision_core.limits import MAX_OPTIONS
from decision_lab.errors import BadInputError
from decision_lab.files.encodings import add_encoding_flag
from decision_lab.tables.names import column_key, listed
from decision_lab.tables.states import StateColumns

Questions = dict[str, Question[Any]]


class Once(argparse.Action):
    """For a flag with no default. Left to itself, argparse keeps the last of a repeated flag."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            advice = "; put several in a --questions file" * (self.dest == "question")
            raise argparse.ArgumentError(self, f"it can be given only once{advice}")
        setattr(namespace, self.dest, values)


class Several(argparse.Action):
    """Like "append", for a flag whose default may be one text. `given` lists its values."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        setattr(namespace, self.dest, [*given(getattr(namespace, self.dest)), values])


def given(value: str | list[str] | None) -> list[str]:
    return value if isinstance(value, list) else []


def add_question_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("questions")
    add = group.add_mutually_exclusive_group().add_argument
    add("--question", action=Once, metavar="TEXT", help="what to ask about each state")
    add("--questions", action=Once, metavar="FILE", help="a question file, with one or several")
    add = group.add_mutually_exclusive_group().add_argument
    add("--option", action="append", metavar="NAME[=TEXT]", help="one option; repeat it")
    add("--level", action="append", metavar="TEXT", help="one level of a score; lowest first")
    add("--yes-no", action="store_true", help="ask it as a yes-or-no question")


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--text-column",
        action=Several,
        metavar="NAME",
        help="default: text; may be repeated",
    )
    add("--other-columns", action="store_true", help="send all columns but the labels as an object")
    add = group.add_argument
    add("--ignore-column", action="append", metavar="NAME", help="leave it out; may be repeated")
    add(
        "--field-type",
        action="append",
        type=_field_type,
        metavar="NAME=TYPE",
        help=f"what a field holds: {', '.join(FIELD_TYPES)}; may be repeated",
    )
    add("--sheet", action=Once, metavar="NAME", help="if several sheets have those columns")
    add_encoding_flag(group)


def _field_type(flag: str) -> tuple[str, str]:
    name, _, kind = (part.strip() for part in flag.rpartition("="))
    if not name or kind not in FIELD_TYPES:
        raise argparse.ArgumentTypeError(
            f"{flag} must be NAME=TYPE, with one of {', '.join(FIELD_TYPES)}"
        )
    return name, kind


def state_columns(arguments: argparse.Namespace) -> StateColumns:
    text = [] if arguments.other_columns else given(arguments.text_column) or ["text"]
    if len({column_key(name) for name in text}) < len(text):
        raise ConfigurationError(f"--text-column names a column twice: {listed(text)}")
    types = dict(arguments.field_type or ())
    return StateColumns(text=text, ignored=arguments.ignore_column or (), types=types)


def asks_questions(arguments: argparse.Namespace) -> bool:
    if not arguments.question and has_options(arguments):
        raise ConfigurationError("--option, --level and --yes-no go with a table's --question")
    return bool(arguments.question or arguments.questions)


def has_options(arguments: argparse.Namespace) -> bool:
    return bool(arguments.option or arguments.level or arguments.yes_no)


def questions_from(arguments: argparse.Namespace, found: Sequence[str] | None = None) -> Questions:
    """Empty if the flags ask nothing. `found` are the options to use if the flags name none."""
    if not asks_questions(arguments):
        return {}
    if arguments.questions:
        return dict(load_questions(arguments.questions))
    if arguments.yes_no:
        return {ONLY_QUESTION: YesNo(arguments.question)}
    if arguments.level:
        return {ONLY_QUESTION: Score(arguments.question, arguments.level)}
    if not arguments.option and found is None:
        raise ConfigurationError("--question needs its --option flags, --level flags or --yes-no")
    options = described_options(arguments.option or ())
    names = list(options or found or ())
    if not 2 <= len(names) <= MAX_OPTIONS:
        fix = "name each with --option"
        raise BadInputError(
            f"a question needs 2 to {MAX_OPTIONS} options, and this has {len(names)} "
            f"({listed(names, 4)}); {fix if options else f'check --label-column, or {fix}'}"
        )
    return {ONLY_QUESTION: Choice(arguments.question, options or names)}


def described_options(flags: Sequence[str]) -> dict[str, str | None]:
    """From each --option, which is NAME or NAME=DESCRIPTION."""
    options: dict[str, str | None] = {}
    for flag in flags:
        name, _, description = (part.strip() for part in flag.partition("="))
        if not name or name in options:
            raise BadInputError(f"--option {flag!r} needs a name of its own")
        options[name] = description or None
    return options
