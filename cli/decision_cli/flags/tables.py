"""The flags for tables, labels and questions, which several commands share."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from decision_client import ConfigurationError, load_questions
from decision_client.questions import Choice, Score, YesNo
from decision_core.classifier import FIELD_TYPES
from decision_core.limits import MAX_OPTIONS
from decision_lab.cases.case import OFF_TOPIC
from decision_lab.errors import BadInputError
from decision_lab.tables.names import listed
from decision_lab.tables.options import JEVBENCH_FORMATS, Questions, TableOptions


class Once(argparse.Action):
    """Refuses a second value for a flag with no default, where argparse would keep the last."""

    def __call__(self, _parser: Any, namespace: Any, value: Any, _option: Any = None) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            advice = "; put several in a --questions file" if self.dest == "question" else ""
            raise argparse.ArgumentError(self, f"it can be given only once{advice}")
        setattr(namespace, self.dest, value)


class Several(argparse.Action):
    """Like "append", for a flag whose default is one name."""

    def __call__(self, _parser: Any, namespace: Any, value: Any, _option: Any = None) -> None:
        given = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*given, value] if isinstance(given, list) else [value])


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
    add("--text-column", action=Several, metavar="NAME", help="default: text; may be repeated")
    add("--other-columns", action="store_true", help="send all columns but the labels as an object")
    add = group.add_argument
    add("--ignore-column", action="append", metavar="NAME", help="a column to leave out; repeat it")
    add(
        "--field-type",
        action="append",
        type=_field_type,
        metavar="NAME=TYPE",
        help=f"what a field holds: {', '.join(FIELD_TYPES)}; may be repeated",
    )
    add("--sheet", action=Once, metavar="NAME", help="the sheet to read, if several would fit")
    add_encoding_flag(group)


def add_encoding_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--encoding",
        type=_encoding,
        metavar="NAME",
        help="the file's encoding, such as gbk or cp1251 (default: detected)",
    )


def add_case_flags(parser: argparse.ArgumentParser) -> None:
    """The files of labelled cases, and every flag that says how to read them."""
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines"
    )
    add_question_flags(parser)
    add_table_flags(parser)
    parser.set_defaults(text_column="text")
    add = parser.add_argument_group("labels").add_argument
    add(
        "--label-column",
        action=Several,
        default="label",
        metavar="[QUESTION=]NAME",
        help="one for each question (default: the question's name, or label)",
    )
    add(
        "--map-label",
        action="append",
        metavar="LABEL=OPTION",
        help=f"the option that a label stands for, such as hateful=yes or 'other={OFF_TOPIC}'; "
        "repeat it",
    )
    add("--skip-unlabelled", action="store_true", help="leave out cases that have no label")
    add("--slice-column", action=Once, metavar="NAME", help="figures by value (default: family)")
    add("--group-column", action=Once, metavar="NAME", help="marks related rows (default: group)")
    add(
        "--jevbench-as",
        choices=JEVBENCH_FORMATS,
        default="semif",
        help="the format in which JevBench's tasks are sent (default: semif)",
    )


def add_ranking_flags(parser: argparse.ArgumentParser, *, graded: bool) -> None:
    """With `graded`, the command has the flags of `add_case_flags` too."""
    about = "With no question, each row is a candidate for its query."
    if graded:
        about += (
            " Its grade is in the column grade or label, or in --label-column, and --group-column "
            "tells apart queries with the same text (default: group, query_id or qid)."
        )
    add = parser.add_argument_group("ranking", about).add_argument
    add("--query-column", action=Several, metavar="NAME", help="default: query; may be repeated")
    add(
        "--candidate-column",
        action=Several,
        metavar="NAME",
        help="default: candidate; may be repeated",
    )
    if not graded:
        add(
            "--group-column",
            action=Once,
            metavar="NAME",
            help="tells apart queries with the same text (default: group, query_id or qid)",
        )
    add("--criterion", action=Once, metavar="TEXT", help="what a language model ranks by")


def _encoding(name: str) -> str:
    try:
        TableOptions(encoding=name)
    except ConfigurationError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known text encoding") from None
    return name


def _field_type(flag: str) -> tuple[str, str]:
    name, _, kind = (part.strip() for part in flag.rpartition("="))
    if not name or kind not in FIELD_TYPES:
        raise argparse.ArgumentTypeError(
            f"{flag} must be NAME=TYPE, with one of {', '.join(FIELD_TYPES)}"
        )
    return name, kind


def table_options(arguments: argparse.Namespace) -> TableOptions:
    """From the flags of `add_table_flags`, and those for cases or rankings if there are any."""
    given = {each.name: getattr(arguments, each.name, None) for each in fields(TableOptions)}
    given["field_type"] = dict(arguments.field_type or ())
    for name in ("text_column", "label_column"):  # a default, and not a list that was given
        given[name] = None if isinstance(given[name], str) else given[name]
    return TableOptions(**{name: value for name, value in given.items() if value})


def asks_questions(arguments: argparse.Namespace) -> bool:
    if not arguments.question and has_options(arguments):
        raise ConfigurationError("--option, --level and --yes-no go with a table's --question")
    return bool(arguments.question or arguments.questions)


def has_options(arguments: argparse.Namespace) -> bool:
    return bool(arguments.option or arguments.level or arguments.yes_no)


def questions_from(arguments: argparse.Namespace) -> Questions | None:
    """None if the flags ask nothing, and just the wording for a --question with no options."""
    if not asks_questions(arguments):
        return None
    if arguments.questions:
        return dict(load_questions(arguments.questions))
    if arguments.yes_no:
        return YesNo(arguments.question)
    if arguments.level:
        return Score(arguments.question, arguments.level)
    if not arguments.option:
        return str(arguments.question)
    options = described_options(arguments.option)
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise BadInputError(
            f"a question needs 2 to {MAX_OPTIONS} options, and this has {len(options)} "
            f"({listed(list(options), 4)}); name each with --option"
        )
    return Choice(arguments.question, options)


def described_options(flags: Sequence[str]) -> dict[str, str | None]:
    """From each --option, which is NAME or NAME=DESCRIPTION."""
    options: dict[str, str | None] = {}
    for flag in flags:
        name, _, description = (part.strip() for part in flag.partition("="))
        if not name or name in options:
            raise BadInputError(f"--option {flag!r} needs a name of its own")
        options[name] = description or None
    return options
