"""A table whose rows are asked about, with the columns that its answers go in."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import count
from typing import IO, Any

from decision_client.questions import ONLY_QUESTION
from decision_lab.asking.answers import NO_TEXT, Failure, QuestionSet, Result
from decision_lab.errors import BadInputError
from decision_lab.files.io import open_bytes
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import column_key
from decision_lab.tables.opening import open_table
from decision_lab.tables.options import Data, TableOptions
from decision_lab.tables.states import StateReader
from decision_lab.tables.table import Row, Table
from decision_lab.tables.writers import check_fits
from decision_lab.tables.writers.extended import ExtendedTable, Rows
from decision_lab.text import printable

_FOR_EACH_QUESTION = {"answer": str, "probability": float, "needs_review": bool, "actionable": bool}
_LONGEST_ERROR = 500


class AnsweredTable(ExtendedTable):
    """Adds these columns and `error`, and counts the rows that got them."""

    def __init__(self, table: Table, added: Mapping[str, type], original: IO[bytes]) -> None:
        super().__init__(table, _unused_names({**added, "error": str}, table.columns), original)
        self.answered = self.to_review = 0
        self.errors: Counter[str] = Counter()
        """By code."""
        self._examples: dict[str, str] = {}

    def summary(self, out: str | None) -> str:
        return "\n".join(map(printable, self._summary_lines(out)))

    def _summary_lines(self, out: str | None) -> Iterator[str]:
        where = f", in {out}" if out else ""
        yield (
            f"{self.answered + self.errors.total():,} rows: {self._answered_in_words()} "
            f"and {self.errors.total():,} not{where}"
        )
        yield f"  Added columns: {', '.join(self.added)}"
        for code, number in self.errors.most_common():
            yield f"  {number:,} {code}, {self._examples[code]}"

    def _answered_in_words(self) -> str:
        return f"{self.answered:,} answered ({self.to_review:,} to review)"

    def _gets_cells(self, row: Row) -> bool:
        """A file's blank line is no row, but each row of a data frame needs its result."""
        return self.table.is_data(row) or self.table.kind == "python"

    def _error_cell(self, row: Row, failure: Failure) -> str:
        self.errors[failure.code] += 1
        example = f"first at {self.table.place(row)}: {failure.message}"
        self._examples.setdefault(failure.code, example)
        return printable(f"{failure.code}: {failure.message}")[:_LONGEST_ERROR]


class LabelledTable(AnsweredTable):
    def __init__(
        self, table: Table, options: TableOptions, asked: QuestionSet, original: IO[bytes]
    ) -> None:
        super().__init__(table, _added_columns(list(asked.questions)), original)
        # The options may be those of a training, whose labels and groups are no part of a state.
        labels = [name for each in options.label_columns for name in (each, each.partition("=")[2])]
        without = [*asked.questions, *labels, options.group_column or ""]
        self._reader, self._asked = StateReader(table, options, without), asked
        self._unbacked: Counter[str] = Counter()
        """By question: the unflagged answers that no promise backs."""

    def states(self, out: str | None) -> Iterator[tuple[Row, Any]]:
        """Each row that has a state, with it. Reading them all also checks that they fit `out`."""
        found = False
        for row in self.table.rows():
            self.measure(row)
            if self.table.is_data(row) and (state := self._reader.state(row)) is not None:
                found = True
                yield row, state
        if not found:
            raise BadInputError(f"{self.table.name} has no row with anything to ask about")
        if out:
            check_fits(out, self)

    def rows(self, result_of: Callable[[Row, Any], Result]) -> Rows:
        """Every row with its added cells. Reading them all also counts the answers."""
        for row in self.table.rows():
            if not self._gets_cells(row):
                yield row, []
                continue
            state = self._reader.state(row) if self.table.is_data(row) else None
            yield row, self._cells(row, NO_TEXT if state is None else result_of(row, state))

    def _summary_lines(self, out: str | None) -> Iterator[str]:
        yield from super()._summary_lines(out)
        if self._unbacked:
            which = f" to {', '.join(self._unbacked)}" if len(self._asked.questions) > 1 else ""
            yield (
                f"  No promise backs {self._unbacked.total():,} of the unflagged answers{which}, "
                "so they are not actionable. Calibrate or train with --target-accuracy."
            )

    def _cells(self, row: Row, result: Result) -> list[Any]:
        if isinstance(result, Failure):
            error = self._error_cell(row, result)
            return [*[None, None, True, False] * len(self._asked.questions), error]
        self.answered += 1
        self.to_review += any(answer.needs_review for answer in result.values())
        cells: list[Any] = []
        for name, answer in result.items():
            probability = round(float(max(answer.probabilities.values())), 6)
            flags = [answer.needs_review, answer.actionable]
            cells += [self._asked.answer(name, answer), probability, *flags]
            if not any(flags):
                self._unbacked[name] += 1
        return [*cells, None]


@contextmanager
def open_labelled(
    data: Data, options: TableOptions, asked: QuestionSet, stream: IO[bytes] | None = None
) -> Iterator[LabelledTable]:
    with open_copy(data, options, Wanted(options.text_columns), stream) as (table, copy):
        yield LabelledTable(table, options, asked, copy)


@contextmanager
def open_copy(
    data: Data,
    options: TableOptions,
    wanted: Wanted,
    stream: IO[bytes] | None = None,
    max_mb: int | None = None,
) -> Iterator[tuple[Table, IO[bytes]]]:
    """A file is copied first, since a run takes hours and the file may be saved again meanwhile.

    With `stream`, the bytes come from there, and `data` is only their name.
    """
    with ExitStack() as stack:
        copy = stack.enter_context(tempfile.TemporaryFile())
        if isinstance(data, str | os.PathLike):
            try:
                with nullcontext(stream) if stream else open_bytes(os.fspath(data)) as source:
                    shutil.copyfileobj(source, copy)
                copy.seek(0)
            except OSError as error:
                raise BadInputError(f"cannot copy {data} to a temporary file: {error}") from error
        opened = open_table(
            data, wanted, encoding=options.encoding, sheet=options.sheet, stream=copy, max_mb=max_mb
        )
        yield stack.enter_context(opened), copy


def _added_columns(questions: Sequence[str]) -> dict[str, type]:
    prefixes = [""] if questions == [ONLY_QUESTION] else [f"{name}_" for name in questions]
    return {p + name: kind for p in prefixes for name, kind in _FOR_EACH_QUESTION.items()}


def _unused_names(added: Mapping[str, type], own: Sequence[str]) -> dict[str, type]:
    """If the table has one of the names already, all of them get the same number."""
    taken, suffix, numbers = {column_key(name) for name in own}, "", count(2)
    while any(column_key(name + suffix) in taken for name in added):
        suffix = f"_{next(numbers)}"
    return {name + suffix: kind for name, kind in added.items()}
