"""Ask about each row of a table, and write the table back with the answers."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

from decision_cli.flags import count
from decision_cli.flags.endpoint import add_target, own_client, target_name
from decision_cli.flags.prediction import (
    ANSWERS,
    SOME_FAILED,
    add_labelling_flags,
    asked_from,
)
from decision_cli.flags.tables import table_options
from decision_cli.terminal import say
from decision_lab.asking.journal import predates_receipts
from decision_lab.asking.labeller import Labeller, progress_file
from decision_lab.errors import BadInputError
from decision_lab.files.io import STDIN
from decision_lab.files.outputs import Output
from decision_lab.prediction.labelled import LabelledTable
from decision_lab.prediction.source import open_source
from decision_lab.tables.writers import check_fits, check_writable, extension_of, write_table


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines; - for stdin")
    add_target(parser)
    add("--out", required=True, metavar="FILE", help="its extension says what kind to write")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    add_labelling_flags(parser)
    parser.epilog = (
        "Exit status: 0 if every row with a text has an answer, 3 if some failed, "
        "1 if the endpoint failed, 2 if the input or a flag must change."
    )


def run(arguments: argparse.Namespace) -> int:
    asked, reading, out = asked_from(arguments), table_options(arguments), arguments.out
    extension_of(out)
    check_writable(out, [arguments.file])
    resumed = ANSWERS if predates_receipts(progress_file(Path(out))) else ()
    output = Output(
        Path(out), ANSWERS, arguments.overwrite, private=True, recognise=lambda _: resumed
    )
    output.check()
    with (
        own_client(arguments) as client,
        _opened(arguments.file) as stream,
        open_source(arguments.file, stream, reading, asked) as source,
    ):
        labelled = LabelledTable(source, asked)
        labeller = Labeller(
            client=client,
            target=target_name(arguments),
            asked=asked,
            out=Path(out),
            concurrency=arguments.concurrency,
        )
        try:
            with labeller.label(_states(labelled, out)) as result_of, output.drafting() as draft:
                write_table(draft.path, labelled, labelled.rows(lambda _, state: result_of(state)))
        except KeyboardInterrupt:
            say("Stopped. The same command resumes the run.")
            raise
    print(labelled.summary(out))
    if labelled.tally.failed:
        say("The same command asks again about the rows that failed, and about no others.")
    return SOME_FAILED if labelled.tally.failed else 0


def _states(labelled: LabelledTable, out: str) -> Iterator[Any]:
    yield from (state for _, state in labelled.source.states())
    check_fits(out, labelled)


def _opened(file: str) -> AbstractContextManager[IO[bytes]]:
    try:
        return nullcontext(sys.stdin.buffer) if file == STDIN else Path(file).open("rb")
    except OSError as error:
        raise BadInputError(f"cannot read {file}: {error.strerror}") from error
