"""`predict`: asks about each row of a table, and gives the rows back with their answers."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from decision_client import ConfigurationError, DecisionClient
from decision_lab.arguments import explains_arguments
from decision_lab.asking.answers import NO_TEXT, QuestionSet
from decision_lab.asking.journal import predates_receipts
from decision_lab.asking.labeller import Labeller, progress_file
from decision_lab.asking.ranking import check_settings, score_queries
from decision_lab.files.outputs import Output
from decision_lab.prediction.labelled import AnsweredTable, open_labelled
from decision_lab.prediction.ranked import open_ranked
from decision_lab.tables.options import Data, Questions, TableOptions, named_questions
from decision_lab.tables.writers import check_writable, extension_of, write_table
from decision_lab.tables.writers.values import as_text

#: What the output's receipt says that it holds.
ANSWERS = ("answers",)
_ROWS_SHOWN, _CHARACTERS_SHOWN = 10, 200


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """What `predict` gives. `str()` is the summary that the command prints."""

    rows: list[dict[str, Any]] = field(repr=False)
    """Every row in order, blank ones too, with its own columns and then the added ones."""
    added_columns: Sequence[str]
    answered: int
    to_review: int
    """How many of the answered rows are flagged for review."""
    failed: int
    """How many rows were asked about and got no answer. Their `error` says why."""
    errors: Mapping[str, int]
    """The rows with no answer, by the error's code. A row with no text counts as `empty`."""
    out: Path | None
    summary: str = field(repr=False)

    def __str__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        shown = self.rows[:_ROWS_SHOWN]
        lines = [("th", row.keys()) for row in shown[:1]] + [("td", row.values()) for row in shown]
        table = "".join(
            f"<tr>{''.join(_html_cell(tag, cell) for cell in cells)}</tr>" for tag, cells in lines
        )
        return f"<pre>{escape(self.summary)}</pre><table>{table}</table>"


@explains_arguments
def predict(
    data: Data,
    questions: Questions | None = None,
    *,
    client: DecisionClient,
    out: str | os.PathLike[str] | None = None,
    table: TableOptions = TableOptions(),
    concurrency: int = 4,
    orders: int | None = None,
    criterion: str | None = None,
    overwrite: bool = False,
    keep_rows: bool = True,
) -> Predictions:
    """Asks `client` about each row, and adds the answers to the rows as new columns.

        result = predict(tickets, Choice("Which team?", ["billing", "sales"]), client=client)
        pandas.DataFrame(result.rows)

    With no question, it ranks a table with the columns `query` and `candidate`.

    Args:
        data: A file, rows or a data frame, with the column `text`. It is not changed.
        questions: One question, or several by name.
        out: A file to write the table to. Its extension says what kind. The answers are kept beside
            it as they arrive, so the same call resumes a run that stopped. Without it nothing is
            kept, and an interrupted run starts again.
        table: Other columns to ask about, and how to read them.
        concurrency: How many requests are sent at once.
        orders: Average each answer over this many orders of the options.
        criterion: What a language model ranks by, such as "Would this shopper buy it?".
        overwrite: Replace `out` even if it was edited, or written by something else.
        keep_rows: False leaves the result's `rows` empty, for a file too large for memory.
    """
    if questions is None or criterion is not None or table.names_ranking_columns:
        check_settings(criterion, question=questions, orders=orders)
    asked = None if questions is None else asked_about_rows(questions, orders)
    if concurrency < 1:
        raise ConfigurationError(f"--concurrency ({concurrency}) must be 1 or more")
    name = None if out is None else os.fspath(out)
    if name is None and not keep_rows:
        raise ConfigurationError("keep_rows=False needs an out, or the answers would be lost")
    output = None if name is None else _checked_output(name, data, overwrite)
    with ExitStack() as stack:
        if output:
            path = output.path
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "answers")
        labelled: AnsweredTable
        if asked:
            labelled = stack.enter_context(open_labelled(data, table, asked))
            labeller = Labeller(client=client, asked=asked, out=path, concurrency=concurrency)
            states = (state for _, state in labelled.states(name))
            result_of = stack.enter_context(labeller.label(states))
            rows = labelled.rows(lambda _, state: result_of(state))
        else:
            labelled = stack.enter_context(open_ranked(data, table))
            queries = labelled.queries(name)
            scoring = score_queries(client, queries, criterion, out=path, concurrency=concurrency)
            rows = labelled.rows(stack.enter_context(scoring))
        kept = list(rows) if keep_rows else []
        if output:
            with output.drafting() as draft:
                write_table(draft.path, labelled, iter(kept) if keep_rows else rows)
    names, blank = labelled.field_names(), [None] * len(labelled.added)
    return Predictions(
        rows=[
            dict(zip(names, [*labelled.own_cells(row), *(added or blank)], strict=True))
            for row, added in kept
        ],
        added_columns=list(labelled.added),
        answered=labelled.answered,
        to_review=labelled.to_review,
        failed=labelled.errors.total() - labelled.errors[NO_TEXT.code],
        errors=dict(labelled.errors),
        out=output.path if output else None,
        summary=labelled.summary(name),
    )


def asked_about_rows(questions: Questions, orders: int | None) -> QuestionSet:
    if orders is not None and orders < 1:
        raise ConfigurationError(f"--orders ({orders}) must be 1 or more")
    return QuestionSet.of(named_questions(questions), orders)


def _checked_output(out: str, data: Data, overwrite: bool) -> Output:
    extension_of(out)
    check_writable(out, [os.fspath(data)] if isinstance(data, str | os.PathLike) else [])
    # Version 0.1.0 wrote no receipt, so only its journal shows that the file is ours.
    resumed = ANSWERS if predates_receipts(progress_file(Path(out))) else ()
    output = Output(Path(out), ANSWERS, overwrite, private=True, recognise=lambda _: resumed)
    output.check()
    return output


def _html_cell(tag: str, cell: Any) -> str:
    return f"<{tag}>{escape(as_text(cell)[:_CHARACTERS_SHOWN])}</{tag}>"
