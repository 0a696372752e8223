"""The flags that `predict` and `batch` share."""

import argparse

from decision_cli.flags import add_overwrite_flag
from decision_cli.flags.tables import add_question_flags, add_table_flags, questions_from
from decision_client import ConfigurationError
from decision_lab.tables.options import Questions

#: The exit status when some rows got no answer.
SOME_FAILED = 3


def add_labelling_flags(parser: argparse.ArgumentParser) -> None:
    add_question_flags(parser)
    add_table_flags(parser)
    parser.add_argument("--orders", type=int, metavar="N", help="average over N option orders")
    add_overwrite_flag(parser)


def row_questions(arguments: argparse.Namespace) -> Questions:
    if (questions := questions_from(arguments)) is None:
        raise ConfigurationError("give a --questions file, or a --question, to ask about each row")
    if isinstance(questions, str):
        raise ConfigurationError("--question needs its --option flags, --level flags or --yes-no")
    return questions
