"""Ask about each row of a table, or rank the rows, and write the table back with the answers."""

import argparse

from decision_cli.flags import count
from decision_cli.flags.endpoint import add_target, client_for
from decision_cli.flags.prediction import SOME_FAILED, add_labelling_flags, row_questions
from decision_cli.flags.tables import add_ranking_flags, asks_questions, table_options
from decision_cli.terminal import say
from decision_lab.prediction.api import predict


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines; - for stdin")
    add_target(parser)
    add("--out", required=True, metavar="FILE", help="its extension says what kind to write")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add_labelling_flags(parser)
    add_ranking_flags(parser, graded=False)
    parser.epilog = (
        "Exit status: 0 if every row with a text has an answer, 3 if some failed, "
        "1 if the endpoint failed, 2 if the input or a flag must change."
    )


def run(arguments: argparse.Namespace) -> int:
    questions = row_questions(arguments) if asks_questions(arguments) else None
    table = table_options(arguments)
    try:
        with client_for(arguments) as client:
            result = predict(
                arguments.file,
                questions,
                client=client,
                out=arguments.out,
                table=table,
                concurrency=arguments.concurrency,
                orders=arguments.orders,
                criterion=arguments.criterion,
                overwrite=arguments.overwrite,
                keep_rows=False,
            )
    except KeyboardInterrupt:
        say("Stopped. The same command resumes the run.")
        raise
    print(result)
    if result.failed:
        say("The same command asks again about the rows that failed, and about no others.")
    return SOME_FAILED if result.failed else 0
