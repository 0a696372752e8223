"""The flags that `predict` and `batch` share."""

import argparse

from decision_cli.flags.tables import (
    add_question_flags,
    add_table_flags,
    questions_from,
    state_columns,
)
from decision_client import ConfigurationError
from decision_lab.asking.verdicts import Asked
from decision_lab.files.outputs import add_overwrite_flag
from decision_lab.prediction.source import Reading

SOME_FAILED = 3
#: What the output of either command holds.
ANSWERS = ("answers",)


def add_labelling_flags(parser: argparse.ArgumentParser) -> None:
    add_question_flags(parser)
    add_table_flags(parser)
    parser.add_argument("--orders", type=int, metavar="N", help="average over N option orders")
    add_overwrite_flag(parser)


def asked_from(arguments: argparse.Namespace) -> Asked:
    if not (questions := questions_from(arguments)):
        raise ConfigurationError("give a --questions file, or a --question, to ask about each row")
    if arguments.orders is not None and arguments.orders < 1:
        raise ConfigurationError(f"--orders ({arguments.orders}) must be 1 or more")
    return Asked.of(questions, arguments.orders)


def reading_from(arguments: argparse.Namespace) -> Reading:
    columns = state_columns(arguments)
    return Reading(columns=columns, encoding=arguments.encoding, sheet=arguments.sheet)
